"""Many additions to few elements go to private bins in shared memory."""

import pytest
from harness import edited

COUNT = """\
dfc: 1
name: count
inputs: {key: "i32[N]", weight: "f32[N]"}
inouts: {total: "i32[BINS]"}
tasks: {i: N}
stages:
  - map: |
      total[key[i]] += 1 if weight[i] > -1
workload:
  N: 4000000
  BINS: 64
  key[i]: i * i % (BINS - 1)
"""
WEIGH = edited(COUNT, ('"i32[BINS]"', '"f32[BINS]"'), ("+= 1 if weight[i] > -1", "+= weight[i]"))
PROGRAMS = {
    "counts": COUNT,
    "wide": edited(COUNT, ("i32[BINS]", "i64[BINS]"), ("+= 1 ", "+= -3000000000 ")),
    "weights": WEIGH,
    "narrow": edited(WEIGH, ("f32[BINS]", "bf16[BINS]")),
    "twice": edited(WEIGH, ("+= weight[i]", "+= weight[i]\n      total[key[i] + 1] += 0.5")),
    "rows": edited(COUNT, ("i32[BINS]", "i32[3, BINS]"), ("total[key[i]]", "total[i % 3, key[i]]")),
}

# The nearest centre of each point comes from the tensor cores.
ASSIGN = """\
dfc: 1
name: count
consts: {D: 64, C: 64}
inputs: {x: "bf16[N, D]", centre: "bf16[C, D]"}
inouts: {total: "i32[C]"}
tasks: {i: N}
axes: {c: C, d: D}
stages:
  - map: |
      total[argmax(c: sum(d: x[i, d] * centre[c, d]))] += 1
schedule: {nests: whole}
workload:
  N: 1000000
  x[i, d]: where(d == i * i % D, 4, 0)
  centre[c, d]: where(c == d, 2, 1)
"""


def has_bins(dfc, program):
    return "private bins" in dfc("explain", program).stdout


@pytest.mark.parametrize("call", [{"N": 9001}, {"N": 3000, "BINS": 2500}, {"N": 0}], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_bins_add_up_for_any_call(dfc, device, name, call):
    """A tensor of 2,500 elements is larger than the bins."""
    program = dfc.write(PROGRAMS[name])
    assert has_bins(dfc, program)
    dfc.check_call(program, call, device=device)


def test_bins_beside_a_pipeline(dfc, device):
    program = dfc.write(ASSIGN)
    assert has_bins(dfc, program)
    dfc.check_call(program, {"N": 1000}, device=device)


@pytest.mark.parametrize(
    "change", [("N: 4000000", "N: 4000"), ("BINS: 64", "BINS: 100000")], ids=["few", "large"]
)
def test_bins_must_pay_and_fit(dfc, change):
    assert not has_bins(dfc, dfc.write(edited(COUNT, change)))
