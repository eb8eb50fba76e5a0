"""Many additions to few elements go to private bins in shared memory."""

import re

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
FEW = edited(WEIGH, ("BINS: 64", "BINS: 6"))
PROGRAMS = {
    "counts": COUNT,
    "wide": edited(COUNT, ("i32[BINS]", "i64[BINS]"), ("+= 1 ", "+= -3000000000 ")),
    "weights": WEIGH,
    "narrow": edited(WEIGH, ("f32[BINS]", "bf16[BINS]")),
    "twice": edited(WEIGH, ("+= weight[i]", "+= weight[i]\n      total[key[i] + 1] += 0.5")),
    "rows": edited(COUNT, ("i32[BINS]", "i32[3, BINS]"), ("total[key[i]]", "total[i % 3, key[i]]")),
    "few weights": FEW,
    "few wide": edited(FEW, ("f32[BINS]", "i64[BINS]"), ("+= weight[i]", "+= 3000000000")),
    "few twice": edited(FEW, ("+= weight[i]", "+= weight[i]\n      total[key[i] + 1] += 0.5")),
}

# Whole weights make every order of a float sum exact. Some keys lie outside the tensor.
JOINT = """\
dfc: 1
name: joint
inputs: {a: "u8[H, W]", b: "u8[H, W]", weight: "f16[H, W]"}
inouts: {total: "f32[BINS, BINS]"}
tasks: {y: H, x: W}
stages:
  - map: |
      total[a[y, x] - 1, b[y, x]] += weight[y, x] if 0 < a[y, x] <= BINS and b[y, x] < BINS
workload:
  H: 4096
  W: 4096
  BINS: 64
  a[y, x]: u8((x * x + y) % (BINS + 2))
  b[y, x]: u8((x + 3 * y) % (BINS + 1))
  weight[y, x]: (x + y) % 7 - 2
"""

MOMENTS = edited(
    WEIGH,
    ('{total: "f32[BINS]"}', '{total: "f32[BINS]", square: "f32[BINS]", count: "i32[BINS]"}'),
    ("+= weight[i]", "+= weight[i]\n      square[key[i]] += weight[i] * weight[i]"),
    ("      total[key", "      count[key[i]] += 1\n      total[key"),
    ("N: 4000000", "N: 40000000"),
    ("BINS: 64", "BINS: 8000"),
)

# Teams of threads go through these rows, and each thread still needs its own bins.
SHORT_ROWS = """\
dfc: 1
name: count
inputs: {start: "i32[R + 1]", key: "i32[N]", weight: "f32[R]"}
inouts: {total: "f32[BINS]"}
tasks: {r: R}
axes:
  e: start[r] .. start[r + 1]
stages:
  - map: |
      total[key[e]] += weight[r] if 0 <= key[e] < BINS
schedule: {nests: whole}
workload:
  R: 1000000
  N: 3 * R
  BINS: 8
  start[r]: 3 * r - r % 3
  key[e]: e % 11 - 1
  weight[r]: r % 5
"""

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


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_few_bins_that_need_swaps_are_kept_for_each_thread(dfc, name):
    explained = dfc("explain", dfc.write(PROGRAMS[name])).stdout
    assert ("each thread adds to private bins" in explained) == name.startswith("few")


@pytest.mark.parametrize("bins", [64, 5])
@pytest.mark.parametrize("call", [{}, {"BINS": 3}, {"BINS": 90}], ids=str)
def test_a_joint_histogram_leaves_out_keys_beyond_its_bins(dfc, device, bins, call):
    program = dfc.write(edited(JOINT, ("BINS: 64", f"BINS: {bins}")))
    assert has_bins(dfc, program)
    dfc.check_call(program, {"H": 37, "W": 301, **call}, device=device)


def test_short_rows_add_to_the_bins_of_each_thread(dfc, device):
    program = dfc.write(SHORT_ROWS)
    assert "each thread adds to private bins" in dfc("explain", program).stdout
    dfc.check_call(program, {"R": 700}, device=device)


def figure(explained, name):
    return int(re.search(rf"^  {name} +(\d+)$", explained, re.MULTILINE)[1])


@pytest.mark.parametrize(
    "text",
    [WEIGH, FEW, JOINT, edited(JOINT, ("f32[BINS", "i32[BINS"), ("+= weight[y, x]", "+= 1"))],
    ids=["weights", "few", "joint weights", "joint counts"],
)
def test_histograms_do_not_spill(dfc, text):
    assert figure(dfc("explain", dfc.write(text)).stdout, "spill bytes") == 0


@pytest.mark.parametrize(("pins", "with_bins"), [([], 3), (["--schedule=ctas_per_sm=4"], 1)])
def test_the_ctas_of_an_sm_have_room_for_their_bins(dfc, pins, with_bins):
    explained = dfc("explain", dfc.write(MOMENTS), *pins).stdout
    assert explained.count("private bins") == with_bins
    assert figure(explained, "ctas per sm") * figure(explained, "shared bytes") <= 227 * 1024
