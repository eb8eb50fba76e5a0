"""What dfc leaves as it was: the user's files, their modes, and the system's headers. And what it
does not leave behind after a signal."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from compiling import SCALE, renamed
from graphs import GRAPHS
from harness import DFC, EXAMPLES, FEATURES, ROOT

LEVELS = ["schedule", "index", "tile", "thread", "llvm", "ptx"]
EVERYTHING = ["--embed", *(f"--emit={level}" for level in LEVELS)]


def test_no_output_replaces_a_file_that_dfc_did_not_write(compiler, scale):
    outputs = compiler("compile", scale, *EVERYTHING, "-o", "out", "--list-outputs").stdout.split()
    assert len(outputs) == len(LEVELS) + 4
    for path in outputs:
        own = compiler.write('{"name": "scale", "N": 5}', path)
        message = compiler.compile(scale, *EVERYTHING, "-o", "out", status=1).stderr
        assert f"'{path}' would replace a file that dfc did not write" in message
        assert compiler.files("out") == {own.name: b'{"name": "scale", "N": 5}'}
        own.unlink()


def test_a_cubin_of_another_compiler_stays(compiler, scale):
    source = compiler.write(".version 8.0\n.target sm_80\n.entry scale() { ret; }\n", "mine.ptx")
    cubin = compiler.folder / "scale.cubin"
    subprocess.run([compiler.ptxas(), "-arch=sm_80", source, "-o", cubin], check=True)
    before = cubin.read_bytes()
    assert "did not write" in compiler.compile(scale, status=1).stderr
    assert cubin.read_bytes() == before


@pytest.mark.parametrize(
    "words",
    [
        [EXAMPLES / "rmsnorm.yaml"],
        [FEATURES / "resharing.yaml"],
        [GRAPHS / "relay.yaml"],
        ["scale.yaml", "-DD=8,16", "--unit=all"],
    ],
    ids=["kernel", "stage_graph", "graph", "unit"],
)
def test_every_output_of_its_own_is_replaced(compiler, scale, words):
    compiler.compile(*words, *EVERYTHING, "-o", "out", "--target=sm_80")
    compiler.compile(*words, *EVERYTHING, "-o", "out")
    compiler.compile(*words, *EVERYTHING, "-o", "fresh")
    assert compiler.files("out") == compiler.files("fresh")


def test_a_replaced_output_keeps_its_mode(compiler, scale):
    def modes():
        return {path.name: path.stat().st_mode & 0o777 for path in out.iterdir()}

    def write(*options):
        compiler.compile(scale, "-o", "out", *options, umask=0o027)
        compiler("run", scale, "--outputs=out/y.npz", *options, umask=0o027)

    out = compiler.folder / "out"
    write()
    assert set(modes().values()) == {0o640}
    wanted = {"scale.cubin": 0o600, "scale.h": 0o664, "scale.json": 0o444, "y.npz": 0o600}
    for name, mode in wanted.items():
        (out / name).chmod(mode)
    before = compiler.files("out")
    write("-DD=8")
    assert modes() == wanted and not before.items() & compiler.files("out").items()


# Headers


def refused_names(compiler, names):
    programs = [compiler.write(renamed(name), f"{name}.yaml") for name in names]
    message = compiler("compile", *programs, "--list-outputs", status=(0, 1)).stderr
    return set(re.findall(r"'(\w+)\.h' would hide", message))


def test_no_kernel_hides_a_header_that_the_usual_ones_include(compiler):
    usual = "assert math pthread signal stdatomic stdio stdlib string time unistd sys/stat dfcrt"
    source = compiler.write("".join(f"#include <{name}.h>\n" for name in usual.split()), "all.c")
    command = ["cc", f"-I{ROOT / 'runtime'}", "-M", "-D_GNU_SOURCE", source]
    rule = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    names = set(re.findall(r"/include/(\w+)\.h", rule)) | {"dfcrt", "dfcrt_graph"}
    assert {"features", "time", "assert"} < names
    names |= {"cuda", "cuda_runtime", "cuda_bf16", "vector_types", "mma", "nccl", "immintrin"}
    assert refused_names(compiler, names) == names
    assert not refused_names(compiler, ["features2", "cuda_add", "Time", "norm", "device_sum"])


def test_a_name_counts_only_where_it_names_a_header(compiler):
    program = compiler.write(renamed("features"))
    graph = compiler.write(renamed("time", (GRAPHS / "chain.yaml").read_text()), "graph.yaml")
    for used in ("times.yaml", "add.yaml"):
        compiler.write((GRAPHS / used).read_text(), used)
    for words in [program], [graph], [program, "--unit=assert"]:
        assert "would hide a header" in compiler.compile(*words, "-o", "out", status=1).stderr
    assert not (compiler.folder / "out").exists()
    compiler.compile(program, "--unit=all")
    compiler.compile(program, "-DD=8,16")
    compiler.run(program)


# Signals


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    "words", ["compile -DD=8,16,32 -j2 -o out", "sweep --over=warps=2,4 -j2 --device=emu"]
)
def test_a_signal_ends_ptxas_and_removes_its_folder(compiler, scale, words, number):
    compiler.wrap_ptxas('[[ $1 == --version ]] && exec "$real" "$@"\n: >started/$$\nexec sleep 600')
    started, temporary = compiler.folder / "started", compiler.folder / "temporary"
    started.mkdir()
    temporary.mkdir()
    with subprocess.Popen(
        [DFC, *words.split(), scale],
        cwd=compiler.folder,
        env=os.environ | compiler.environment | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(os.listdir(started)) == 2 or process.poll() is not None)
        assert len(os.listdir(temporary)) == 2
        process.send_signal(number)
        assert process.communicate(timeout=120)[1] == b""  # its jobs have ended too
    assert process.returncode == -number
    assert not os.listdir(temporary) and not any(map(is_running, os.listdir(started)))
    assert not (compiler.folder / "out").exists()


def test_an_ignored_signal_stays_ignored(compiler, scale):
    compiler.wrap_ptxas('kill -HUP $PPID\nexec "$real" "$@"')
    compiler.compile(scale, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert compiler.artifact("scale.json")["name"] == "scale"


# Sizes


def test_a_large_artifact_is_read(compiler):
    compiler.compile(compiler.write(SCALE), "--unit=all")
    unit = compiler.artifact("all.json")
    kernel = unit["kernels"]["scale"]
    unit["kernels"] = {f"k{i}": kernel | {"name": f"k{i}"} for i in range(1000)}
    assert compiler.write(json.dumps(unit, indent=2), "old.json").stat().st_size > 4 << 20
    unit["kernels"]["k999"]["resources"] = kernel["resources"] | {"spill_bytes": 8}
    compiler.write(json.dumps(unit, indent=2), "all.json")
    report = compiler("diff", "old.json", "all.json", status=1).stdout
    assert report == "all/k999: spill_bytes 0 -> 8\n"
    assert "k999" in compiler("explain", "all.json").stdout


@pytest.mark.usefixtures("mock_gpu")
def test_large_records_are_read_and_added_to(compiler, scale):
    tune = ["tune", scale, "-DFACTOR=0.0", "--schedule=policy=cyclic", "-o", "records.json"]
    compiler(*tune)
    records = compiler.artifact("records.json")
    (record,) = records["records"]
    records["records"] = [
        record | {"id": f"r{i}", "workload_fingerprint": f"{i:064x}"} for i in range(10000)
    ]
    assert compiler.write(json.dumps(records, indent=2), "records.json").stat().st_size > 4 << 20
    compiler(*tune)
    assert len(compiler.artifact("records.json")["records"]) == 10001
    compiler.compile(*tune[1:4], "--records=records.json")
    assert compiler.artifact("scale.json")["scheduler"]["record"]["status"] == "hit"
