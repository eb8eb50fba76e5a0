"""dfc check: the laws of folds, samples of large calls, and its report."""

import re

import pytest
from harness import EXAMPLES
from programs import FEATURE_CASES

FOLDS = {name: case for name, case in FEATURE_CASES.items() if "partial:" in case.text}

FOLD = """\
dfc: 1
name: fold
inputs:
  x: f32[B, 50]
outputs:
  y: f32[B]
tasks:
  b: B
axes:
  t: 50
stages:
  - partial:
      over: t
      state:
        total: 0
      body: |
        total = {step}
  - reduce: |
      total = {merge}
  - finalize: |
      y[b] = total
workload:
  B: 2
"""
STEP = "total + sum(t: x[b, t])"
MERGE = "left.total + right.total"


@pytest.mark.parametrize("case", FOLDS.values(), ids=FOLDS)
def test_lawful_folds_pass_random_cuts(dfc, case):
    assert "ref: ok" in dfc.check(dfc.write(case.text), *case.options, device="ref")


@pytest.mark.parametrize(
    ("step", "merge"),
    [
        ("total + sum(t: x[b, t] * (t - begin(t)))", MERGE),
        ("total + abs(sum(t: x[b, t]))", MERGE),
        (f"{STEP} + where(begin(t) == end(t) and begin(t) > 9, x[b, 0], 0)", MERGE),
        (STEP, f"{MERGE} + left.total * right.total / 100"),
    ],
    ids=["uses_the_cut", "not_additive", "empty_chunk", "wrong_merge"],
)
def test_a_fold_that_depends_on_its_cuts_fails(dfc, step, merge):
    result = dfc("check", dfc.write(FOLD.format(step=step, merge=merge)), "--device=ref", status=1)
    assert "program.yaml:12:" in result.stderr
    assert "depend on where a fold is cut" in result.stderr
    assert re.search(r"y\[(\d)\]: got \S+, wanted \S+ within \S+ \(task b = \1\)", result.stdout)


def test_a_read_past_an_empty_chunk_is_found(dfc):
    step = f"{STEP} + min(abs(x[b, begin(t)]), 0)"
    program = dfc.write(FOLD.format(step=step, merge=MERGE))
    errors = dfc("check", program, "--device=ref", status=1).stderr
    assert "outside the shape [2, 50]" in errors
    assert "only under some cuts" in errors


def test_a_sum_that_cancels_is_judged_by_its_terms(dfc, device):
    mirrored = "x[b, t]=where(t < 25, 1, -1) * 1000 * sin(t % 25 + b)"
    program = dfc.write(FOLD.format(step=STEP, merge=MERGE))
    assert "ok, 2 elements" in dfc.check(program, "--arg", mirrored, device=device)


@pytest.mark.parametrize(
    "start, step, sign",
    [
        ("0", "total + sum(t: i32(x[b, t % 50] * 9999) * (1 - t // 1500 * 2)) / 20000", "+"),
        ("1", "total * exp((begin(t) - end(t)) * abs(x[b, 0]) / 1000)", "*"),
    ],
    ids=["integers that cancel", "decay"],
)
def test_rounding_may_build_up_across_chunks(dfc, device, start, step, sign):
    text = FOLD.format(step=step, merge=f"left.total {sign} right.total")
    program = dfc.write(text.replace("t: 50", "t: 3000").replace("total: 0", f"total: {start}"))
    pins = ["--schedule=tile.t=1", "--schedule=policy=cyclic"]
    assert "ok, 16 elements" in dfc.check(program, "--arg=B=16", *pins, device=device)


def test_a_large_call_is_sampled(dfc):
    sizes = ["--arg=M=2048", "--arg=N=1024", "--arg=K=512"]
    report = dfc.check(EXAMPLES / "gemm.yaml", *sizes, device="ref")
    checked, total = map(int, re.search(r"checking (\d+) of (\d+) tasks", report).groups())
    assert total == 2048 * 1024
    assert 1000 < checked < total


def test_the_emulator_runs_with_several_seeds_and_sm_counts(dfc):
    def runs(*options):
        report = dfc("check", EXAMPLES / "rmsnorm.yaml", "-DD=64", *options).stdout
        return re.findall(r"emu --seed (\d+) --sms (\d+): ok", report)

    assert [len(set(column)) for column in zip(*runs(), strict=True)] == [3, 3]
    assert {sms for _, sms in runs("--sms=2")} == {"2"}
    assert runs("--seed=7", "--sms=3") == [("7", "3")]


FLOAT8_PRODUCT = """\
dfc: 1
name: product
inputs: {{a: "f8e4m3[64, 256]", b: "f8e4m3[64, 256]", s: "f32[64]", n: "i32[1]"}}
inouts: {{c: "f32[64, 64]"}}
{indices}
stages:
  - map: |
      {statement}
workload:
  n: 200
"""


@pytest.mark.parametrize(
    "statement",
    [
        "c[i, j] = sum(k: where(k < n[0], a[i, k] * b[j, k], 0))",
        "c[i, j] = sum(k: a[i, k] * s[i] * b[j, k] / s[j])",
        "c[i, j] += a[i, k] * b[j, k]",
    ],
    ids=["masked", "scaled", "added"],
)
def test_a_product_of_8_bit_floats_has_the_tensor_cores_tolerance(dfc, device, statement):
    indices = "tasks: {i: 64, j: 64}\naxes: {k: 256}"
    if "+=" in statement:
        indices = "tasks: {i: 64, j: 64, k: 256}"
    text = FLOAT8_PRODUCT.format(indices=indices, statement=statement)
    dfc.check(dfc.write(text), device=device)
