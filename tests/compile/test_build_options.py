"""What `dfc compile` does for a build system."""

import json
import os
import pty
import subprocess

import pytest
from calling import STRICT
from compiling import SCALE, renamed
from harness import DFC, ROOT


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_success_is_silent_unless_on_a_terminal(compiler, scale):
    result = compiler("compile", scale)
    assert result.stdout + result.stderr == ""
    ours, theirs = pty.openpty()
    for words in (["-q", "-DD=8"], []):
        command = [DFC, "compile", scale, "--no-cache", *words]
        subprocess.run(command, stdout=theirs, cwd=compiler.folder, check=True)
    lines = os.read(ours, 1000).decode().splitlines()
    assert len(lines) == 1 and compiler.artifact("scale.json")["fingerprint"][:12] in lines[0]
    os.close(ours)
    os.close(theirs)


def test_unchanged_outputs_keep_their_times(compiler, scale):
    words = [scale, "-o", "out", "--embed", "--emit=ptx", "--depfile=out/scale.d"]
    compiler.compile(*words)
    out = compiler.folder / "out"
    for path in out.iterdir():
        os.utime(path, (0, 0))
    (out / "scale.cubin").write_bytes((out / "scale.cubin").read_bytes()[:-100])
    compiler.compile(*words, "--no-cache")
    assert [name for name, time in times(out).items() if time] == ["scale.cubin"]
    compiler.compile(*words, "-DD=8")
    assert [name for name, time in times(out).items() if not time] == ["scale.d"]


@pytest.mark.parametrize("name", ["plain", "a b", "c#d", "e$f", "g:h", "i\\ j", "é"])
def test_make_reads_the_depfile(compiler, name):
    inputs = [compiler.write(SCALE, f"{name}.yaml"), compiler.write("N: 9", f"{name}.json")]
    compiler.compile(inputs[0], "--workload", inputs[1], "-o", name, "--depfile", "rule.d")
    target = f"{name}/scale.cubin"
    assert compiler.ptxas() in (compiler.folder / "rule.d").read_text()

    def is_stale(*words):
        command = ["make", "-qf", "rule.d", "--eval=%.cubin: ; @false", target, *words]
        status = subprocess.run(command, cwd=compiler.folder).returncode
        assert status in (0, 1)
        return status == 1

    assert not is_stale()
    assert all(is_stale(f"--what-if={path}") for path in inputs)
    inputs[1].unlink()
    assert is_stale()


def test_a_depfile_is_written_only_if_it_is_true(compiler, scale):
    compiler.compile(scale, "absent.yaml", "--depfile=rule.d", status=1)
    assert "replace an input" in compiler.compile(scale, "--depfile", scale, status=1).stderr
    assert not (compiler.folder / "rule.d").exists()


@pytest.mark.parametrize(
    "words", ["", "--embed --target=sm_80,sm_90a -DD=8,16", "--unit=all --emit=ptx,tile --embed"]
)
def test_list_outputs_names_what_a_compile_writes(compiler, scale, words):
    words = [scale, compiler.write(renamed("other")), "-o", "out", *words.split()]
    listed = compiler.compile(*words, "--list-outputs").stdout.split()
    assert not (compiler.folder / "out").exists()
    compiler.compile(*words)
    assert sorted(listed) == sorted(f"out/{name}" for name in compiler.files("out"))


def test_several_targets_give_each_ones_files_and_one_header(compiler, scale):
    compiler.compile(scale, "-o", "both", "--target=sm_80", "--target=sm_90a,sm_80", "--embed")
    both = compiler.files("both")
    for target in ("sm_80", "sm_90a"):
        compiler.compile(scale, "-o", target, "--target", target, "--no-cache")
        alone = compiler.files(target)
        assert both[f"scale.{target}.cubin"] == alone["scale.cubin"]
        assert both[f"scale.{target}.json"] == alone["scale.json"]
        assert set(alone["scale.h"].splitlines()) < set(both["scale.h"].splitlines())
    compiler.check_header("both/scale.h")


def test_the_embedded_cubins_are_the_files(compiler, scale):
    compiler.compile(scale, "--target=sm_80,sm_90a", "--embed")
    printer = """\
        #include "scale.c"
        #include <stdio.h>
        DfcStatus dfc_image_pick(const DfcImage **, const DfcImage *all, size_t count, DfcError *) {
            for (size_t i = 0; i < count; i++)
                fwrite(all[i].cubin, 1, all[i].bytes, stdout);
            return DFC_ERROR_TARGET;
        }
        DfcStatus dfc_kernel_load(DfcKernel **, const void *, size_t, const DfcLoadOptions *,
                                  DfcError *) { return DFC_OK; }
        int main() { scale_load_embedded(nullptr, nullptr); }
        """
    command = ["c++", *STRICT, f"-I{ROOT / 'runtime'}", compiler.write(printer, "printer.cpp")]
    subprocess.run(command, cwd=compiler.folder, check=True)
    cubins = b"".join(path.read_bytes() for path in sorted(compiler.folder.glob("*.cubin")))
    assert subprocess.check_output(compiler.folder / "a.out") == cubins


def test_a_failure_for_one_target_writes_for_none(compiler, scale):
    compiler.wrap_ptxas('[[ $2 != sm_90a ]] && exec "$real" "$@"')
    result = compiler.compile(scale, "-o", "out", "--target=sm_80,sm_90a", status=1)
    assert "scale was not built, since it failed for sm_90a" in result.stderr
    assert not (compiler.folder / "out").exists()


def test_outputs_depend_on_no_environment(compiler, scale):
    words = ["compile", "scale.yaml", "--no-cache", "--embed", "-o"]
    compiler(*words, "usual")
    bare = {"DFC_PTXAS": compiler.ptxas(), "LC_ALL": "de_DE.UTF-8", "TMPDIR": str(compiler.folder)}
    subprocess.run([DFC, *words, "bare"], cwd=compiler.folder, env=bare, check=True)
    assert compiler.files("usual") == compiler.files("bare")


def test_diagnostics_as_json(compiler):
    program = compiler.write(SCALE.replace("* FACTOR", "* FACTR"), 'a "b".yaml')
    result = compiler.compile(
        program.name, b"\xff".decode(errors="surrogateescape"), "--diagnostics=json", status=1
    )
    first, *others = map(json.loads, result.stderr.splitlines())
    assert "FACTR" in first.pop("message") and "FACTOR" in first.pop("hint")
    assert first == {"severity": "error", "file": program.name, "line": 16, "column": 27}
    assert [entry["file"] for entry in others] == [None, "?", None]

    usage = compiler.compile("--oops", "--diagnostics=json", status=2).stderr
    assert json.loads(usage)["message"].startswith("unknown option")
