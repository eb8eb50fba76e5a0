"""The Schedule does not depend on how a program is spelt."""

import re
from itertools import count, islice

import numpy as np
import pytest
from respellings import decisions, respelled

from scripts.random_programs.generate import FAMILIES
from scripts.random_programs.respell import RESPELLINGS

PROGRAMS = 6  # of each family, for each respelling
LONGEST = 1300  # characters: a longer program may take seconds to compile


@pytest.fixture
def schedule_of(compiler):
    compiler.skip_bodies()

    def compile_program(text, *options):
        compiler.compile(compiler.write(text), "--emit=schedule", "--no-cache", *options)
        return (compiler.folder / "sample.schedule").read_text()

    return compile_program


def pairs(kind, family):
    found = (respelled(kind, family, seed) for seed in count())
    return (pair for pair in found if pair and len(pair[0]) < LONGEST)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", RESPELLINGS)
def test_another_spelling_gets_the_same_schedule(schedule_of, kind, family):
    for one, other in islice(pairs(kind, family), PROGRAMS):
        assert one != other
        if kind == "with_marks":
            assert schedule_of(one) == schedule_of(other, "--trace"), other
        else:
            assert decisions(schedule_of(one)) == decisions(schedule_of(other)), one + other


@pytest.mark.parametrize("kind", ["task_as_axis", "axis_as_task", "range_as_mask"])
def test_both_spellings_are_right(dfc, device, kind):
    for text in next(pairs(kind, "chains")):
        dfc.check(dfc.write(text), device=device)


RAGGED = """\
dfc: 1
name: sample
inputs: {x: "f32[B, T, 128]", length: "i32[B]"}
outputs: {y: "f32[B, 128]"}
tasks: {b: B}
axes: {t: "%s", d: 128}
stages:
  - map: |
      y[b, d] = %s
workload: {B: %d, T: %d, "length[p]": "p %% 37 + 1"}
"""


@pytest.mark.parametrize(("rows", "longest"), [(512, 8192), (100000, 24)])
def test_a_masked_maximum_is_one_over_a_range(schedule_of, rows, longest):
    ranged = RAGGED % ("min(T, length[b])", "max(t: x[b, t, d])", rows, longest)
    masked = RAGGED % ("T", "max(t: where(t < length[b], x[b, t, d], -inf))", rows, longest)
    assert decisions(schedule_of(ranged)) == decisions(schedule_of(masked))


@pytest.mark.parametrize(
    "value",
    [
        "argmax(t: t >= length[b])",
        "argmin(t: t < length[b])",
        "argmax(t: t >= length[b] and x[b, t, d] > 5)",
        "argmax(t: where(t < length[b], i32(x[b, t, d]) - 9, 0))",
        "max(t: where(t < length[b], sqrt(x[b, 0, d]), -inf))",
        "min(t: sqrt(x[b, 0, d]))",
    ],
)
def test_masked_terms_have_positions_and_nan_is_no_extreme(dfc, device, value):
    dfc.check(dfc.write(RAGGED % ("T", value, 6, 900)), device=device)


# A term, with V for a temporary along the axis. N is the length.
TERMS = {
    "lacks_the_axis": "x[b, 0, d]",
    "guarded_neighbours": "where(t + 1 < N, V[t + 1], 0) - where(t > 1, V[t - 2], 0)",
    "reversed": "V[t] * V[N - 1 - t]",
    "rotated": "V[t] * V[(t + 5) % N]",
    "clamped": "V[min(t + 3, N - 1)] - V[max(t - 1, 0)]",
}


def summed(bounds, term, rows=300):
    body = f"v[t, d] = exp(x[b, t, d])\n      y[b, d] = sum(t: {term})"
    body = re.sub(r"V\[(.*?)\]", r"v[\1, d]", body).replace("N", "length[b]")
    return (RAGGED % (bounds, "", rows, 40)).replace("y[b, d] = \n", f"{body}\n")


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
@pytest.mark.parametrize("bounds", ["min(T, length[b])", "min(length[b], T)"])
def test_a_masked_sum_is_one_over_a_range(schedule_of, bounds, term):
    masked = summed("T", f"where(t < N, {term}, 0)")
    assert decisions(schedule_of(summed(bounds, term))) == decisions(schedule_of(masked))


# Under a mask, a temporary has elements beyond the length, which these read.
BEYOND = {
    "next": "V[min(t + 1, T - 1)]",
    "guard_off_by_one": "where(t + 1 <= N, V[t + 1], 0)",
    "once_without_its_guard": "where(t + 1 < N, V[t + 1], 1) * V[t + 1]",
    "guard_of_the_other_side": "where(t + 1 < N, 1, V[t + 1])",
    "guard_of_another_sum": "where(t + 1 < N, sum(t: where(t < N, V[t + 1], 0)), 0)",
    "reversed_off_by_one": "V[N - t]",
    "rotated_off_by_one": "V[(t + 5) % (N + 1)]",
}


@pytest.mark.parametrize("term", (TERMS | BEYOND).values(), ids=TERMS | BEYOND)
def test_a_masked_sum_is_right(dfc, device, term):
    dfc.check(dfc.write(summed("T", f"where(t < N, {term}, 0)", rows=6)), device=device)


STATE = """\
dfc: 1
name: sample
inputs: {x: "f32[R, T]", g: "f32[C]"}
inouts: {z: "f32[R, C + 1]"}
tasks: {r: R%s}
axes: {%st: T}
stages:
  - partial:
      over: t
      state: {"%s": 0}
      body: "%s += sum(t: x[r, t])"
  - finalize: "z[r, c + 1] = z[r, c + 1] * g[c] + %s if g[c] > 0"
workload: {R: 64, C: 48, T: 500}
"""


def test_a_state_has_only_the_axes_that_it_varies_along(dfc, device, schedule_of):
    as_task, as_axis = STATE % (", c: C", "", *["s"] * 3), STATE % ("", "c: C, ", *["s[c]"] * 3)
    assert decisions(schedule_of(as_task)) == decisions(schedule_of(as_axis))
    dfc.check(dfc.write(as_axis), device=device)


CAPPED = """\
dfc: 1
name: capped
inputs: {x: "f32[B, K]", n: "i32[B]", cap: i64, caps: "i64[1]"}
outputs: {y: "f32[B]"}
tasks: {b: B}
axes: {k: "%s"}
stages:
  - map: |
      y[b] = sum(k: x[b, k])
workload: {B: 100000, K: 32, cap: 32, "caps[p]": 32, "n[b]": "K - b %% 3"}
"""


@pytest.mark.parametrize(
    "bounds", ["min(n[b], cap)", "min(caps[0], n[b])", "max(K - cap, K - n[b]) .. K"]
)
def test_a_clamp_that_a_call_leaves_wide_open_does_not_become_the_range(dfc, device, bounds):
    call = {"B": 9, "cap": 2**40, "caps[p]": 2**40}
    dfc.check_call(dfc.write(CAPPED % bounds), call, device=device)


def test_a_masked_factor_still_meets_the_nans_of_the_other(dfc, device):
    text = RAGGED % (
        "T",
        "sum(t: where(t < length[b], 1, 0) * sqrt(40 - t + 0 * x[b, t, d]))",
        2,
        900,
    )
    assert np.isnan(dfc.run(dfc.write(text), device=device)["y"].values).all()


BLOCKS = """\
dfc: 1
name: sample
inputs: {x: "f32[R, K]"}
outputs: {s: "f32[R, G]", y: "f32[R, K]"}
tasks: {r: R, g: G}
axes: {k: "%s"}
stages:
  - map: |
      %s
workload: {R: 4096, K: 8192, G: 128}
"""
SCALED = "m = max(k: abs(x[r, AT]))\n      s[r, g] = m\n      y[r, AT] = x[r, AT] / m + AT"


@pytest.mark.parametrize("bounds", ["g * 64 .. (g + 1) * 64", "64 * g .. 64 * g + 64"])
def test_a_range_over_a_block_is_an_offset_within_it(schedule_of, bounds):
    ranged = BLOCKS % (bounds, SCALED.replace("AT", "k"))
    offset = BLOCKS % (64, SCALED.replace("AT", "g * 64 + k"))
    assert decisions(schedule_of(ranged)) == decisions(schedule_of(offset))


@pytest.mark.parametrize(
    "body",
    [
        SCALED.replace("AT", "k"),
        "s[r, g] = argmax(k: x[r, k])\n      y[r, k] = cumsum(k: x[r, k])",
        "s[r, g] = sum(k: k)\n      y[r, k] = cumsum(k: x[r, k]) + begin(k) * end(k)",
        "v[k] = exp(x[r, k])\n      s[r, g] = v[g * 64]\n      y[r, k] = v[max(k - 1, g * 64)]",
    ],
    ids=["scaled", "position", "bounds", "shifted"],
)
def test_a_last_block_may_be_short(dfc, device, body):
    program = dfc.write(BLOCKS % ("g * 64 .. min((g + 1) * 64, K)", body))
    dfc.check_call(program, {"R": 3, "K": 150, "G": 3}, device=device)
