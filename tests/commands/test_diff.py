"""`dfc diff`, on real artifacts and on edited ones."""

import copy
import json

import pytest
from compiling import renamed
from graphs import variation
from harness import EXAMPLES, edited

OLD = {
    "schema_version": 1,
    "name": "k",
    "fingerprint": "0" * 64,
    "cubin": {"sha256": "1" * 64},
    "code": "5" * 64,
    "configuration": {
        "consts": {"D": "64"},
        "program": "2" * 64,
        "schedule": {},
        "tools": {"dfc_sources": "3" * 64, "ptxas": "13.0.88"},
        "workload": "4" * 64,
    },
    "arguments": [{"name": "x", "shape": ["N", 64]}, {"name": "y", "shape": ["N"]}],
    "operations": [
        {"kind": "load", "tensor": "x", "statement": "a = x[i] * 0.5", "instruction": "ld"},
        {"kind": "store", "tensor": "y", "statement": "y[i] = a", "instruction": "st"},
    ],
    "scheduler": {"reduce": "tree", "reason": "it is short"},
    "resources": {"registers": 168, "spill_bytes": 0},
}
OTHER = "f" * 64
NEW_PTXAS = {"configuration.tools.ptxas": "13.1.1", "cubin.sha256": OTHER, "fingerprint": OTHER}


@pytest.fixture
def diff(compiler):
    """What is printed of OLD and a copy in which each dotted path has a new value."""

    def compare(edits, *options, status=1):
        new = copy.deepcopy(OLD)
        for path, value in edits.items():
            *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
            place = new
            for key in parents:
                place = place[key]
            place[last] = value
        files = compiler.write(json.dumps(OLD), "old.json"), compiler.write(json.dumps(new), "new")
        return compiler("diff", *files, *options, status=status).stdout

    return compare


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (
            {
                "scheduler.reduce": "sliced",
                "resources.registers": 201,
                "configuration.workload": OTHER,
            },
            "reduce: tree -> sliced; registers 168 -> 201; the workload changed",
        ),
        (
            {
                "arguments.0.shape.1": 80,
                "configuration.consts.D": "80",
                "configuration.program": OTHER,
            },
            "argument x shape: [N, 64] -> [N, 80]; const D 64 -> 80",
        ),
        (
            {"operations.0.instruction": "tma", "configuration.schedule.copy": "tma"},
            "load x in `a = x[i] * 0.5` instruction: ld -> tma; pinned copy: none -> tma",
        ),
        (
            {"operations": OLD["operations"][1:], "configuration.program": OTHER},
            "load x in `a = x[i] * 0.5` is gone; the program changed",
        ),
        ({"arguments": OLD["arguments"][::-1]}, "argument order: [x, y] -> [y, x]"),
        (
            {"resources.spill_bytes": 8} | NEW_PTXAS,
            "spill_bytes 0 -> 8; ptxas 13.0.88 -> 13.1.1",
        ),
        (
            {"resources.registers": 170, "configuration.tools.dfc_sources": OTHER},
            "registers 168 -> 170; the build of dfc changed",
        ),
        ({"later": {"member": 1}, "scheduler.sms": 4}, "sms: none -> 4; later is new"),
    ],
)
def test_a_change_is_put_in_words(diff, edits, words):
    assert diff(edits) == f"k: {words}\n"


@pytest.mark.parametrize(
    "edits",
    [
        NEW_PTXAS,
        NEW_PTXAS | {"resources.registers": 170},
        {"scheduler.reason": "it is brief"},
        {"scheduler.candidates": ["tree"]},
    ],
)
def test_what_only_strict_compares(diff, edits):
    assert diff(edits, status=0) == ""
    assert "->" in diff(edits, "--strict")


def test_ignore_takes_a_member_all_below_it_or_a_pattern(diff):
    edits = {"operations.0.instruction": "tma", "resources.registers": 1}
    diff(edits, "--ignore=operations", "--ignore=resources.registers", status=0)
    diff(edits, "--ignore=*x[i]*.instruction", "--ignore=resources", status=0)
    assert diff(edits, "--ignore=operations", "--ignore=resource") == "k: registers 168 -> 1\n"


def test_json_and_markdown(diff):
    edits = {"resources.spill_bytes": 8, "configuration.workload": OTHER}
    change = {"path": "resources.spill_bytes", "old": 0, "new": 8, "text": "spill_bytes 0 -> 8"}
    entry = {"name": "k", "status": "changed", "causes": ["the workload changed"]}
    wanted = {"schema_version": 1, "same": False, "kernels": [entry | {"changes": [change]}]}
    assert json.loads(diff(edits, "--format=json")) == wanted
    assert json.loads(diff({}, "--format=json", status=0))["same"]
    lines = ["### k", "", r"- spill\_bytes 0 -> 8", "- the workload changed", ""]
    assert diff(edits, "--format=markdown").splitlines() == lines


def test_folders_and_units(compiler, scale):
    for folder, name, warps in [("old", "first", 2), ("new", "second", 4)]:
        compiler.compile(compiler.write(renamed(name)), scale, "-o", folder)
        unit = ["-DD=256,512", "--unit=all", f"--schedule=warps={warps}"]
        compiler.compile(scale, "-o", folder, *unit)
    compiler.write('{"N": 5}', "new/workload.json")
    report = json.loads(compiler("diff", "old", "new", "--format=json", status=1).stdout)
    assert {entry["name"]: entry["status"] for entry in report["kernels"]} == {
        "all": "same",
        "all/scale_D256": "changed",
        "all/scale_D512": "changed",
        "first": "removed",
        "scale": "same",
        "second": "added",
    }
    text = compiler("diff", "old", "new", status=1).stdout
    assert "threads 64 -> 128" in text and "pinned warps 2 -> 4" in text
    assert compiler("diff", "new", "new", "--strict").stdout == ""


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{\n"name": }', r"bad.json:2:9: error: this is not JSON"),
        ("[1]", "not an artifact"),
        (json.dumps(OLD | {"schema_version": 2}), "has schema_version 2"),
    ],
)
def test_what_is_no_artifact_is_named(compiler, contents, message):
    compiler.write(json.dumps(OLD), "old.json")
    compiler.write(contents, "bad.json")
    result = compiler("diff", "old.json", "bad.json", "--format=json", status=1)
    assert message in result.stderr and not result.stdout


def test_folders_with_nothing_to_compare_are_an_error(compiler):
    compiler.write("{}", "empty/other.json")
    assert "holds an artifact" in compiler("diff", "empty", "empty", status=1).stderr
    assert "cannot read 'absent'" in compiler("diff", "empty", "absent", status=1).stderr


# Meaning


@pytest.fixture
def edit(compiler):
    """What is printed after an edit to a program, or to one that a graph uses."""

    def compare(path, old, new, *options, used=None, status=1):
        compiler.compile(path, "-o", "old")
        changed = compiler.folder / (used or path)
        changed.write_text(edited(changed.read_text(), (old, new)))
        compiler.compile(path, "-o", "new")
        result = compiler("diff", "old", "new", *options, status=status)
        assert not result.stderr
        return result.stdout

    return compare


FOLD = """
dfc: 1
name: fold
consts: {EPS: 1e-6}
inputs: {x: "f32[N, 64]"}
outputs: {y: "f32[N]"}
tasks: {i: N}
axes: {t: 64}
stages:
  - partial:
      over: t
      step: 1
      state: {s: 0.0}
      body: |
        s = s * 0.5 + x[i, t]
  - finalize: |
      shifted = s + EPS
      y[i] = shifted
workload: {N: 8}
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1e-6", "0.5", "const EPS 1e-06 -> 0.5"),
        ("s + EPS", "s - EPS", "program #7: `shifted = s + EPS` -> `shifted = s - EPS`"),
        ("s: 0.0", "s: 1.0", "program #4: `state s: 0.0` -> `state s: 1.0`"),
        ("t: 64}", "t: 1 .. 64}", "program #2: `axis t: 0 .. 64` -> `axis t: 1 .. 64`"),
        ("      shifted =", "      z = s\n      shifted =", "program #7: none -> `z = s`"),
    ],
)
def test_a_change_of_meaning_is_named(compiler, edit, old, new, words):
    report = edit(compiler.write(FOLD), old, new)
    assert words in report and report.count("program") == words.count("program")


def test_the_same_meaning_in_other_words_is_no_change(compiler, edit):
    assert not edit(compiler.write(FOLD), "s + EPS", "(s+EPS)  # why", "--code", status=0)


def test_a_const_alone_is_a_change(compiler, edit):
    path = compiler.write((EXAMPLES / "rmsnorm.yaml").read_text())
    assert edit(path, "EPS: 1e-6", "EPS: 0.5") == "rmsnorm: const EPS 1e-06 -> 0.5\n"
    compiler("diff", "old", "new", "--ignore=configuration.consts", status=0)


def test_a_hash_tells_a_change_only_within_one_build(diff):
    assert diff({"configuration.program": OTHER}) == "k: the program changed\n"
    edits = {"configuration.program": OTHER, "configuration.tools.dfc_sources": OTHER}
    assert json.loads(diff(edits, "--format=json", status=0))["kernels"][0]["in_doubt"]
    assert "program" not in diff(edits | {"resources.spill_bytes": 8})


BUMP = ("  - use: bump.yaml\n", "  - use: bump.yaml\n    bind: {step: x}\n  - use: bump.yaml\n")


@pytest.mark.parametrize(
    ("old", "new", "used", "wanted"),
    [
        (*BUMP, None, "relay: node 3 (bump: x, total -> total) is new"),
        ("factor: 3", "factor: 4", None, "relay: node 4 (times) bind factor 3.0 -> 4.0"),
        ("a: summed, b: joined", "a: joined, b: summed", None, "node 9 (add) bind a: summed -> j"),
        ("* factor", "* factor + 1", "times.yaml", "relay/relay_3_times: program #3: `y[i] ="),
    ],
    ids=["step", "scalar", "tensors", "on_the_host"],
)
def test_a_change_in_a_graph_is_named(compiler, edit, old, new, used, wanted):
    report = edit(variation(compiler, "relay"), old, new, "--ignore=*.dependent_launch", used=used)
    assert wanted in report and "completion" not in report, report


def test_a_step_before_all_others_is_one_line(compiler, edit):
    """Every later kernel gets another number, and every later node another token."""
    path = variation(compiler, "chain", ("temps:", "inouts: {total: 'f32[N]'}\ntemps:"))
    step = "graph:\n  - {use: bump.yaml, bind: {step: x}}\n"
    assert edit(path, "graph:\n", step) == "chain: node 0 (bump: x, total -> total) is new\n"
    report = compiler("diff", "new", "old", status=1).stdout
    assert report == "chain: node 0 (bump: x, total -> total) is gone\n"


def test_steps_that_change_places_are_named(compiler, edit):
    first = "  - use: add.yaml\n    on: gpu0.side\n    bind: {a: total, b: doubled, c: mixed}\n"
    second = "  - use: bump.yaml\n    bind: {step: x}\n"
    report = edit(variation(compiler, "relay"), first + second, second + first)
    assert report.count("is new") == report.count("is gone") == 1


# Code


def test_code_follows_the_ptx_and_not_the_fingerprint(compiler, scale):
    def compiled(*options):
        compiler.compile(scale, *options)
        return compiler.artifact("scale.json")

    plain, other = compiled(), compiled("--no-records")
    assert plain["fingerprint"] != other["fingerprint"] and plain["cubin"] != other["cubin"]
    assert plain["code"] == other["code"] != compiled("-DFACTOR=3.0")["code"]


def test_code_counts_only_when_asked_for_and_from_one_llvm(diff):
    assert diff({"code": OTHER}, status=0) == ""
    assert "code" in diff({"code": OTHER}, "--code")
    diff({"code": OTHER, "configuration.tools.llvm": "99"}, "--code", status=0)
