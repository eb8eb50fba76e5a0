"""Outputs that get `+=`, and states and reshared temporaries whose extents are loaded."""

import numpy as np
import pytest
from graphs import run_anywhere
from harness import assert_close, edited
from schedules import pins
from tensors import Tensor

SUMS = """\
dfc: 1
name: sums
consts: {BINS: 7}
inputs:
  x: f32[N, 24]
  bin: i32[N]
outputs:
  counts: i32[BINS]
  columns: f32[24]
  narrow: bf16[BINS, 24]
  mixed: f16[BINS + 2]
  padded: {type: "f32[BINS, 24]", strides: [32, 1]}
  total: f32
tasks: {i: N}
axes: {d: 24}
stages:
  - map: |
      counts[bin[i]] += 1
      columns[d] += x[i, d]
      narrow[bin[i], d] += x[i, d]
      mixed[bin[i]] += x[i, 0]
      mixed[BINS] = 5 if i == 0
      padded[bin[i], d] += x[i, d] if d > 2
      total += max(d: x[i, d])
workload: {N: 300}
"""


@pytest.mark.parametrize("count", [300, 0])
def test_an_output_that_is_added_to_starts_at_zero(dfc, anywhere, count):
    random = np.random.default_rng(0)
    x, bins = Tensor.of("f32", random.normal(size=(count, 24))), random.integers(0, 5, count)
    sums = np.zeros((7, 24))
    np.add.at(sums, bins, x.values)
    wanted = {
        "counts": np.bincount(bins, minlength=7),
        "columns": sums.sum(0),
        "narrow": sums,
        "mixed": [*sums[:, 0], 5 * (count > 0), 0],
        "padded": sums * (np.arange(24) > 2),
        "total": x.values.max(1).sum(),
    }
    found = run_anywhere(dfc, anywhere, SUMS, {"x": x, "bin": Tensor.of("i32", bins)})
    for name, values in wanted.items():
        assert_close(found[name], values)


@pytest.mark.parametrize("schedule", ["nests=all", "tile.i=32"])
@pytest.mark.parametrize("count", [300, 0])
def test_what_such_an_output_held_does_not_count(dfc, device, schedule, count):
    """`dfc check` fills the outputs with poison first."""
    dfc.check_call(dfc.write(SUMS), {"N": count}, *pins(schedule), device=device)


@pytest.mark.parametrize(
    ("statement", "nests"),
    [("y[i, d] += x[i, d]", 1), ("y[i, d] += x[i, d] if d > 2", 2), ("y[i // 2, d] += x[i, d]", 2)],
)
def test_an_output_is_zeroed_only_if_no_store_covers_it(dfc, statement, nests):
    path = dfc.write(f"""
        dfc: 1
        name: once
        inputs: {{x: "f32[N, 24]"}}
        outputs: {{y: "f32[N, 24]"}}
        tasks: {{i: N}}
        axes: {{d: 24}}
        stages:
          - map: {statement}
    """)
    assert dfc("compile", path, "--emit=ptx").stderr == ""
    assert (dfc.folder / "once.ptx").read_text().count(".entry") == nests


# A low-rank update, whose rank differs from task to task. The middle is a state, or is reshared.
RANKS = """\
dfc: 1
name: ranks
consts: {K: 96, D: 40}
inputs:
  x: bf16[B, K]
  down: bf16[B, R, K]
  up: f32[B, R, D]
  low: i32[B]
  high: i32[B]
outputs:
  y: f32[B, D]
tasks: {b: B}
axes: {k: K, d: D, r: "RANGE"}
stages:
STAGES
workload: {B: 6, R: 40, "low[b]": b, "high[b]": 7 * b}
"""
STAGES = {
    "state": """\
  - partial:
      over: k
      state: {"middle[r]": 0}
      body: "middle[r] += sum(k: x[b, k] * down[b, r, k])"
  - reduce: middle[r] = left.middle[r] + right.middle[r]
  - finalize: "y[b, d] = sum(r: middle[r] * up[b, r, d])"
""",
    "reshare": """\
  - map: {over: r, body: "middle[r] = sum(k: x[b, k] * down[b, r, k])"}
  - reshare: [middle]
  - map: {over: d, body: "y[b, d] = sum(r: middle[r] * up[b, r, d])"}
""",
}
RANGES = {
    "min(high[b], 32)": lambda low, high: slice(0, np.clip(high, 0, 32)),
    "low[b] .. high[b]": lambda low, high: slice(low, high) if low < high else slice(0),
}


def ranks(stages, extent):
    return edited(RANKS, ("STAGES\n", STAGES[stages]), ("RANGE", extent))


@pytest.mark.parametrize("extent", RANGES)
@pytest.mark.parametrize("stages", STAGES)
def test_a_kept_extent_may_be_loaded(dfc, device, stages, extent):
    random = np.random.default_rng(1)
    low, high = [0, 3, 7, 50, -4, 39], [40, 20, 7, 40, -9, 40]
    shapes = {"x": ("bf16", (6, 96)), "down": ("bf16", (6, 40, 96)), "up": ("f32", (6, 40, 40))}
    given = {
        name: Tensor.of(kind, random.normal(size=size)) for name, (kind, size) in shapes.items()
    }
    x, down, up = (tensor.values for tensor in given.values())
    used = list(map(RANGES[extent], low, high))
    wanted = [down[b, used[b]] @ x[b] @ up[b, used[b]] for b in range(6)]
    given |= {"low": Tensor.of("i32", low), "high": Tensor.of("i32", high)}
    for where in ("ref", device):
        assert_close(run_anywhere(dfc, where, ranks(stages, extent), given)["y"], wanted)


def test_a_range_beyond_the_tensor_that_bounds_it_is_a_fault(dfc):
    path = dfc.write(ranks("state", "high[b]"))
    fault = dfc("run", path, "--device=ref", "--arg=high=41", status=1).stderr
    assert "`r` runs over 0 .. 41, outside the extent 40 of the tensor that it subscripts" in fault
