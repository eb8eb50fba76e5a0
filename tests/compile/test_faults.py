"""Kills, full disks and failing tools lose nothing, and no text of a program becomes code."""

import errno
import itertools
import json
import os
import re
import resource
import signal

import numpy as np
import pytest
from compiling import SCALE, renamed
from harness import ROOT, edited

from benchmarks import toolchain

KILL, TERMINATE = 0, -signal.SIGTERM
COMPILE = "compile scale.yaml -o out --embed"


@pytest.fixture(scope="session")
def fault_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "faults.so"
    source = ROOT / "tests/mock/faults.c"
    toolchain.compile_c("-O0", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", source, "-o", path)
    return path


@pytest.fixture
def strike(compiler, fault_library):
    """Runs a command, with a fault at one of its changes to the file system."""

    def run(words, step, fault):
        plain = compiler.environment
        compiler.environment = plain | {
            "LD_PRELOAD": str(fault_library),
            "FAULT_STEP": str(step),
            "FAULT_ERRNO": str(fault),
        }
        result = compiler(*words.split(), status=(0, 1, -signal.SIGKILL, TERMINATE))
        compiler.environment = plain
        return result

    return run


def visible(files):
    return {name: contents for name, contents in files.items() if not name.startswith(".")}


@pytest.mark.usefixtures("scale", "mock_gpu")
@pytest.mark.parametrize("fault", [KILL, errno.ENOSPC], ids=["kill", "full_disk"])
@pytest.mark.parametrize(
    "words",
    [
        COMPILE,
        "plan scale.yaml -o out/plan.json",
        "tune scale.yaml -DFACTOR=0.0 --schedule=policy=cyclic -o out/records.json",
        "run scale.yaml --outputs out/y.npz",
        "trace scale.yaml --sms=1 -o out/trace.json",
        "explain scale.yaml --html out/page.html",
    ],
    ids=lambda words: words.split()[0],
)
def test_a_fault_at_any_step_leaves_each_output_old_or_new(compiler, strike, words, fault):
    compiler(*words.split(), "--workload", compiler.write("N: 5000", "large.yaml"))
    old = compiler.files("out")
    compiler(*words.split())
    new = compiler.files("out")
    assert old != new
    for step in itertools.count():
        for name, contents in old.items():
            (compiler.folder / "out" / name).write_bytes(contents)
        result = strike(words, step, fault)
        found = compiler.files("out")
        if result.returncode == 0:
            break
        if fault == KILL:
            assert all(found[name] in (old[name], new[name]) for name in old)
            assert visible(found).keys() == old.keys()
        else:
            assert re.search("cannot write.*: No space left on device", result.stderr)
            assert found == old
    assert step >= 2 and visible(found) == new


@pytest.mark.usefixtures("scale")
@pytest.mark.parametrize("fault", [TERMINATE, errno.EIO], ids=["signal", "failing_rename"])
def test_no_temporary_file_stays_and_the_next_compile_mends(compiler, strike, fault):
    compiler(*COMPILE.split(), "-DD=8")
    old = compiler.files("out")
    compiler(*COMPILE.split())
    new = compiler.files("out")
    counts = set()
    for step in itertools.count():
        compiler(*COMPILE.split(), "-DD=8")
        assert compiler.files("out") == old
        result = strike(COMPILE, step, fault)
        if result.returncode == 0:
            break
        found = compiler.files("out")
        assert found.keys() == old.keys() and found.items() <= old.items() | new.items()
        assert result.returncode == TERMINATE or "cannot write 'out/scale." in result.stderr
        counts.add(len(found.items() & new.items()))
    assert counts == ({len(new)} if fault == TERMINATE else set(range(len(new))))


def test_a_kill_at_any_step_leaves_a_sound_cache(compiler, scale, strike):
    compiler.compile(scale, "-o", "alone", "--no-cache")
    for step in itertools.count():
        words = f"compile scale.yaml --cache-dir=cache{step} -o"
        strike(f"{words} struck", step, KILL)
        compiler("cache", "verify", f"--cache-dir=cache{step}")
        was_stored = "cached" in compiler(*words.split(), "again", "-v").stdout
        assert compiler.files("again") == compiler.files("alone")
        if was_stored:
            break
    assert step >= 3


@pytest.mark.parametrize("fault", [errno.EACCES, errno.EROFS, errno.EDQUOT])
def test_an_unwritable_folder_is_named(compiler, scale, strike, fault):
    result = strike(COMPILE, 0, fault)
    assert result.returncode == 1
    assert re.search(f"warning: cannot write to the cache .*: {os.strerror(fault)}", result.stderr)
    assert f"error: cannot write 'out/scale.cubin': {os.strerror(fault)}" in result.stderr


@pytest.mark.usefixtures("scale")
@pytest.mark.parametrize(
    "words",
    [
        "run --outputs scale.yaml",
        "run --save-inputs scale.yaml",
        "run --inputs x=in.npy --outputs in.npy",
        "trace --inputs x=in.npy -o in.npy",
        "plan -o scale.yaml",
        "explain --html scale.yaml",
    ],
)
def test_no_output_replaces_an_input(compiler, words):
    np.save(compiler.folder / "in.npy", np.ones((5, 64), np.float32))
    before = compiler.files(".")
    message = compiler(*words.split(), "scale.yaml", "--no-cache", status=1).stderr
    assert "would replace an input" in message and compiler.files(".") == before


def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))


@pytest.mark.parametrize(
    ("variables", "options", "cause"),
    [
        ({"TMPDIR": "absent"}, {}, "in absent: No such file"),
        ({"TMPDIR": "."}, {"preexec_fn": limit_files}, "in .: File too large"),
    ],
)
def test_no_room_for_temporary_files(compiler, scale, variables, options, cause):
    compiler.environment |= variables
    message = compiler.compile(scale, "--no-cache", status=1, **options).stderr
    assert cause in message and "TMPDIR" in message
    assert list(compiler.folder.iterdir()) == [scale]


WORKS_AT_FIRST = '[[ $1 == --version ]] && exec "$real" "$@"\n'


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ('echo "release 11.8, V11.8.89"', 3, "is too old: it is version 11.8.89"),
        ("echo hello", 3, "does not tell its version"),
        (WORKS_AT_FIRST + "echo no licence; exit 7", 1, "failed with status 7:\nno licence"),
        (WORKS_AT_FIRST + "kill -9 $$", 1, "was killed by signal 9"),
        (WORKS_AT_FIRST + '"$real" "$@"; truncate -s 900 "$5"', 1, "did not write a whole cubin"),
        (None, 3, "could not be started: No such file"),
    ],
    ids=["old", "foreign", "failing", "killed", "cut_short", "missing"],
)
def test_a_bad_ptxas_is_named_and_spoils_nothing(compiler, scale, script, status, cause):
    compiler.compile(scale, "-o", "out")
    before = compiler.files("out"), compiler.files("cache")
    compiler.wrap_ptxas(script)
    if not script:
        (compiler.folder / "ptxas").unlink()
    message = compiler.compile(scale, "-o", "out", "-DD=32", status=status).stderr
    assert f"ptxas ({compiler.folder}/ptxas) {cause}" in message
    assert (compiler.files("out"), compiler.files("cache")) == before


@pytest.mark.parametrize("name", ["../up", "/absolute", "a/b", ".", "a;b", "-o", "a\\0b", "a\\n"])
def test_a_name_cannot_leave_the_output_folder(compiler, name):
    program = compiler.write(edited(SCALE, ("name: scale", f'name: "{name}"')))
    compiler.compile(program, "-o", "deep/out", status=1)
    compiler.compile(compiler.write(SCALE), f"--unit={name}", "-o", "deep/out", status=2)
    assert list(compiler.folder.iterdir()) == [program]


@pytest.mark.parametrize(("name", "cause"), [("dfcrt", "would hide"), ("A7", "does not allow")])
def test_a_name_that_c_or_ptx_has_taken_is_refused(compiler, name, cause):
    assert cause in compiler.compile(compiler.write(renamed(name)), status=1).stderr
    assert not list(compiler.folder.glob(f"{name}.*"))


def test_text_stays_text(compiler):
    """Every free text has the word `novel`, after what would end a comment, a string or a line."""
    odd = "*/ ??/ %s%n $(novel) `novel`; novel"
    program = edited(
        SCALE,
        ("      y[", f"      with trace('{odd}', lane='{odd}'):  # {odd}\n        y["),
        ("workload:", f"assume:\n  - |\n    (N >= 0  # {odd} \\\n    )\nworkload:"),
    )
    path = compiler.write(program, f'"\n{odd.replace("/", "")} \\/program.yaml')
    compiler.wrap_ptxas('echo "$@" >>commands\nexec "$real" "$@"')
    compiler.compile(path, "--trace", "--lineinfo", "--emit=ptx", "--embed", "-o", "out")
    files = {name: text.decode("latin1") for name, text in compiler.files("out").items()}
    compiler.check_header("out/scale.h")
    assert "novel" not in re.sub(r"(?s)/\*.*?\*/", "", files["scale.h"] + files["scale.c"])
    assert "novel" not in re.sub(r'\.file\s+1 "[^"\n]*"\n', "", files["scale.ptx"])
    assert "novel" not in (compiler.folder / "commands").read_text()
    assert odd in files["scale.cubin"] and json.loads(files["scale.json"])


@pytest.mark.parametrize(
    "words",
    [
        "compile /dev/zero",
        "compile scale.yaml --records=/dev/zero",
        "run scale.yaml --inputs=/dev/zero",
        "explain scale.yaml --html=page.html --measured=/dev/zero",
        "diff /dev/zero /dev/zero",
        "replay /dev/zero",
    ],
)
def test_an_endless_file_is_refused(compiler, scale, words):
    assert "/dev/zero" in compiler(*words.split(), status=1).stderr
