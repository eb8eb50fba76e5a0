"""Tests that matter only at the ends of a ragged range cost its middle nothing."""

import pytest
from harness import edited

WORKLOAD = "workload: {T: 65536, first: [0, 30000, 31000, 65536]}\n"
CONVOLUTION = """\
dfc: 1
name: convolve
consts: {BOUND: i32}
inputs:
  x: bf16[T, 1024]
  w: bf16[4, 1024]
  first: BOUND[B + 1]
outputs:
  y: bf16[T, 1024]
inouts:
  saved: bf16[B, 3, 1024]
tasks: {b: B, c: 1024}
axes: {t: "first[b] .. first[b + 1]", j: 4, r: 3}
stages:
  - map: |
      tap[t, j] = where(t - j >= first[b], x[t - j, c], saved[b, t - j - first[b] + 3, c])
      y[t, c] = sum(j: w[j, c] * tap[t, j])
      at[r] = first[b + 1] - 3 + r
      saved[b, r, c] = where(at[r] >= first[b], x[at[r], c], saved[b, at[r] - first[b] + 3, c])
"""

TAP = "where(t - j >= first[b], x[t - j, c], saved[b, t - j - first[b] + 3, c])"
ENDS = {
    "causal": (TAP, ["t_first"]),
    "centred": (
        "where(first[b] <= t + j - 1 < first[b + 1], x[t + j - 1, c], saved[b, 0, c])",
        ["t_first", "t_last"],
    ),
    "ahead": ("where(t + j > first[b + 1] - 1, saved[b, 1, c], x[t + j, c])", ["t_last"]),
    "shift": ("where(t == first[b], saved[b, 2, c], x[t - 1, c]) * j", ["t_first"]),
}


@pytest.mark.parametrize(("name", "bound"), [*((name, "i32") for name in ENDS), ("centred", "i64")])
def test_the_ends_get_statements_of_their_own(dfc, device, name, bound):
    tap, parts = ENDS[name]
    program = dfc.write(
        edited(CONVOLUTION, (TAP, tap), ("BOUND: i32", f"BOUND: {bound}")) + WORKLOAD
    )
    dfc("compile", program, "--emit", "schedule")
    text = (dfc.folder / "convolve.schedule").read_text()
    assert [part for part in ("t_first", "t_last") if part in text] == parts
    dfc.check_call(program, {"T": 40, "first": [0, 0, 1, 3, 6, 10, 40]}, device=device)


def test_an_empty_range_may_end_at_the_least_integer(dfc, device):
    end = "min(first[b + 1], T)"
    edits = [("BOUND: i32", "BOUND: i64"), (".. first[b + 1]", f".. {end}")]
    tap = f"where(t + j < {end}, x[t + j, c], 1)"
    program = dfc.write(edited(CONVOLUTION.split("      at[r]")[0], *edits, (TAP, tap)) + WORKLOAD)
    dfc.check_call(program, {"T": 40, "first": [0, 40, -(2**63)]}, device=device)
