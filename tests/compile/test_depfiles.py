"""Make and Ninja read what --depfile writes as it was meant, or dfc refuses the path."""

import os
import shutil
import string
import subprocess

import pytest
from compiling import SCALE

REFUSED = set(";=|*?\"'&<>^`")
NAMES = [f"a{sign}b" for sign in string.punctuation + " é" if sign not in REFUSED | {"/"}]
NAMES += ["a\\ b", "a\\\\b", "a]b[", "$(a)b", "a: b", " a", "#a", "(a", ":a", "a$"]


def make_is_stale(folder):
    command = ["make", "-qrRf", "rule.d", "--eval=%.cubin: ; @false"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 1


def ninja_is_stale(folder):
    target = next(folder.rglob("*.cubin")).relative_to(folder)
    quoted = "".join("$" + sign if sign in "$ :" else sign for sign in str(target))
    # Without a line in Ninja's log, only a generator's output can be up to date.
    rule = "rule dfc\n  command = false\n  generator = 1\n  depfile = rule.d\n"
    (folder / "build.ninja").write_text(f"{rule}build {quoted}: dfc\n")
    result = subprocess.run(["ninja", "-n"], cwd=folder, capture_output=True, text=True, check=True)
    return "no work to do" not in result.stdout


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("tool", "is_stale"),
    [("make", make_is_stale), ("ninja", ninja_is_stale)],
    ids=["make", "ninja"],
)
def test_a_rule_is_stale_only_after_an_input_changes(compiler, name, tool, is_stale):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    program = compiler.write(SCALE, name)
    out = "out" if "%" in name else f"{name}.out"
    target = f"--depfile-target={out}/scale.cubin"
    compiler.compile(name, "-o", out, "--depfile=rule.d", target)
    assert not is_stale(compiler.folder)
    later = (compiler.folder / out / "scale.cubin").stat().st_mtime + 10
    os.utime(program, (later, later))
    assert is_stale(compiler.folder)


@pytest.mark.parametrize(
    "name",
    [f"a{sign}b" for sign in sorted(REFUSED)]
    + ["a[1]", "~a", "./~a", "a\nb", "a\tb", "a\x7f", "a(b)", "a\\", "a:", "a "]
    + ["a\\#b", "a\\:b", "a\\$b"],
)
def test_a_path_that_either_would_misread_is_refused(compiler, name):
    compiler.write(SCALE, name)
    assert "a depfile cannot name" in compiler.compile(name, "--depfile=rule.d", status=1).stderr
    assert not (compiler.folder / "rule.d").exists()


def test_an_output_that_make_would_take_for_a_pattern_is_refused(compiler, scale):
    assert "cannot name" in compiler.compile(scale, "-o", "5%", "--depfile=d", status=1).stderr
