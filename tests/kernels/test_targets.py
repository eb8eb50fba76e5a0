"""The code of each target: what it may contain, and that it is right."""

import re
import shlex
import sys

import pytest
from harness import EXAMPLES, ROOT, has_gpu
from programs import ALL_CASES

OLDER = ["sm_80", "sm_86", "sm_89"]
NEWER = ["sm_100", "sm_120"]
HOPPER_ONLY = r"wgmma|setmaxnreg"
FROM_HOPPER_ON = r"cp\.async\.bulk|cluster|griddepcontrol|stmatrix"
# Between them: both kinds of copy, narrow contractions, 8-bit floats, merges, and plain streaming.
CASES = ["decode_head_80", "mla_decode", "quantized_decode", "gemm", "rmsnorm"]


@pytest.mark.parametrize("target", OLDER + NEWER)
def test_a_target_gets_only_its_own_instructions(compiler, target):
    names = ["gqa_decode", "gemm"]
    programs = [EXAMPLES / f"{name}.yaml" for name in names]
    compiler.compile(*programs, "--target", target, "--emit=ptx", "--schedule=pdl=true", "-DHKV=2")
    for name in names:
        ptx = (compiler.folder / f"{name}.ptx").read_text()
        assert f".target {target}\n" in ptx
        assert "mma.sync" in ptx and "cp.async" in ptx
        assert not re.search(HOPPER_ONLY, ptx)
        assert target in NEWER or not re.search(FROM_HOPPER_ON, ptx)
        artifact = compiler.artifact(f"{name}.json")
        assert artifact["target"]["name"] == target
        limit = artifact["target"]["capabilities"]["shared_bytes"]
        assert artifact["resources"]["shared_bytes"] <= limit


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("target", OLDER + NEWER)
def test_its_code_is_right_on_the_emulator(dfc, target, name):
    case = ALL_CASES[name]
    dfc.check(dfc.write(case.text), *case.options, "--target", target, device="emu")


def assemble_for_the_gpu(compiler, scale, target):
    compiler.compile(scale, "--target", "native")
    capability = compiler.artifact("scale.json")["target"]["compute_capability"]
    if capability < int(target[3:]):
        pytest.skip(f"this GPU is older than {target}")
    command = [sys.executable, str(ROOT / "tests/support/retarget.py"), target, str(capability)]
    compiler.wrap_ptxas(f'exec {shlex.join(command)} "$real" "$@"')


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("target", OLDER)
def test_its_ptx_is_right_on_this_gpu(compiler, scale, target, name):
    assemble_for_the_gpu(compiler, scale, target)
    case = ALL_CASES[name]
    compiler.check(compiler.write(case.text), *case.options, "--target", target, device="cuda")


def test_a_newer_gpu_takes_an_older_target_only_once_it_is_reassembled(compiler, scale, mock_gpu):
    words = ["run", scale, "--device", "cuda", "--target", "sm_86", "--no-cache"]
    assert "compiled for sm_86" in compiler(*words, status=3).stderr
    assemble_for_the_gpu(compiler, scale, "sm_86")
    compiler(*words)


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_native_without_a_gpu(compiler, scale):
    assert re.search("driver|GPU", compiler.compile(scale, "--target", "native", status=3).stderr)


def test_native_asks_the_driver(compiler, scale, mock_gpu):
    compiler.compile(scale, "--target", "native")
    assert compiler.artifact("scale.json")["target"]["name"] == "sm_90a"


@pytest.mark.parametrize("pins", [["stages=32"], ["tile.t=64"], ["stages=32", "copy=cp.async"]])
@pytest.mark.parametrize(("target", "limit"), [("sm_86", 99 << 10), ("sm_90a", 227 << 10)])
def test_too_much_shared_memory_is_never_left_to_the_launch(compiler, target, limit, pins):
    """Either another is chosen, or the error gives both figures."""
    words = [EXAMPLES / "gqa_decode.yaml", "--target", target, *(f"--schedule={p}" for p in pins)]
    result = compiler.compile(*words, status=(0, 1))
    if result.returncode == 0:
        assert compiler.artifact("gqa_decode.json")["resources"]["shared_bytes"] <= limit
    else:
        figures = [int(figure) for figure in re.findall(r"\d{5,}", result.stderr)]
        assert limit in figures and max(figures) > limit
