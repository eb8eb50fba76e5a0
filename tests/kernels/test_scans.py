"""Recurrences that become scans, and when the SMs share a scan."""

import json

import numpy as np
import pytest
from harness import EXAMPLES, assert_close, edited
from tensors import Tensor

RECURRENCE = """\
dfc: 1
name: recurrence
inputs: {{x: "f32[{shape}]", g: "f32[{shape}]"}}
outputs: {{y: "f32[{shape}]", last: "f32[R]"}}
tasks: {{r: R}}
axes: {{t: {steps}, n: 3}}
stages:
  - partial:
      over: t
      step: 1
      state: {{{state}}}
      body: |
        u = x[{at}]
        a = g[{at}]
        {body}
        y[{at}] = {result}
  - finalize: |
      last[r] = {result}
workload: {{R: {rows}, T: {length}}}
"""

# The states, the body, and what is stored.
SCANNED = {
    "product": ("s: 1", "s = s * (1 + u / 100)", "s"),
    "gated": ("s: 2", "s = sigmoid(a) * s + u", "s"),
    "average": ("s: 0", "s += (u - s) / 8", "s"),
    "running_max": ("s: -inf", "s = max(u, s)", "s"),
    "segments": ("s: 0", "s = where(a > 1, u, s + u)", "s"),
    "segment_min": ("s: 9", "s = min(where(a > 1, inf, s), u)", "s"),
    "fill": ("s: 7", "s = where(a > 2, u, s)", "s"),
    "count": ("s: i32(5)", "s = 3 * s + (u > 0) + end(t)", "s % 1000"),
    "moments": ("v: 1, m: 0", "v = 0.9 * v + abs(u - m); m = 0.5 * (m + u)", "v + m"),
    "vector": ('"s[n]": 1', "s[n] = s[n] * sigmoid(a + n) - u", "sum(n: s[n])"),
}
LOOPED = {
    "nonlinear": ("s: 0", "s = tanh(s + u)", "s"),
    "coupled": ("p: 1, q: 0", "p = p / 2 - q / 4 + u; q = q / 2 + p / 4", "p + q"),
    "rounded": ("s: bf16(0)", "s = s / 2 + u", "s"),
}


def recurrence(dfc, case, rows=3, length=700, time_major=False, steps="T"):
    state, body, result = case
    shape, at = ("T, R", "t, r") if time_major else ("R, T", "r, t")
    body = body.replace("; ", "\n        ")
    return dfc.write(RECURRENCE.format(**locals()))


def artifact(dfc, program):
    dfc("compile", program, "-o", "out")
    (path,) = (dfc.folder / "out").glob("*.json")
    return path.read_text()


def is_scanned(dfc, program):
    return any(
        entry["kind"] == "scan" for entry in json.loads(artifact(dfc, program))["operations"]
    )


def is_chained(dfc, program):
    return "chain" in json.loads(artifact(dfc, program))["scheduler"]


def agrees(dfc, program, device, *options, inputs=None):
    wanted = dfc.run(program, *options, inputs=inputs)
    got = dfc.run(program, *options, device=device, inputs=inputs)
    for name, tensor in wanted.items():
        assert_close(got[name], tensor.values)
    return got


@pytest.mark.parametrize("name", SCANNED)
def test_affine_steps_are_scanned(dfc, device, name):
    program = recurrence(dfc, SCANNED[name])
    assert is_scanned(dfc, program)
    agrees(dfc, program, device, "--inputs", dfc.inputs_of(program, {"T": 2500}))


@pytest.mark.parametrize("steps", ["T", "r * 40", "3 .. T - r"])
def test_channels_side_by_side(dfc, device, steps):
    program = recurrence(dfc, SCANNED["gated"], rows=9, time_major=True, steps=steps)
    assert is_scanned(dfc, program)
    agrees(dfc, program, device)


@pytest.mark.parametrize("name", LOOPED)
def test_other_steps_stay_a_loop(dfc, name):
    assert not is_scanned(dfc, recurrence(dfc, LOOPED[name]))


def test_many_channels_stay_a_loop(dfc):
    assert not is_scanned(dfc, recurrence(dfc, SCANNED["gated"], rows=100_000, time_major=True))


LONG = 1 << 21


@pytest.mark.parametrize("length", [700, LONG])
def test_overflowing_decays_leave_a_state_of_zero_alone(dfc, device, length):
    program = recurrence(dfc, ("s: 0", "s = a * s + u", "s"), rows=1, length=length)
    x, g = np.zeros((1, 9000)), np.full((1, 9000), 1e10)
    x[0, 8990], g[0, 8990:], g[0, 5000] = 1, 2, 0
    got = agrees(dfc, program, device, inputs={"x": Tensor.of("f32", x), "g": Tensor.of("f32", g)})
    assert got["last"].values[0] == 512


@pytest.mark.parametrize("length", [700, LONG])
def test_a_reset_ends_a_nan(dfc, device, length):
    program = recurrence(dfc, SCANNED["segments"], rows=1, length=length)
    x, g = np.ones((1, 9000)), np.zeros((1, 9000))
    x[0, 10], g[0, 5000] = np.nan, 2
    got = agrees(dfc, program, device, inputs={"x": Tensor.of("f32", x), "g": Tensor.of("f32", g)})
    assert got["last"].values[0] == 4000


@pytest.mark.parametrize("name", SCANNED)
def test_long_recurrences_are_shared(dfc, device, name):
    program = recurrence(dfc, SCANNED[name], rows=2, length=LONG)
    assert is_chained(dfc, program)
    agrees(dfc, program, device, "--inputs", dfc.inputs_of(program, {"T": 9001}))


CUMSUM = """\
dfc: 1
name: sums
inputs: {x: "f32[R, T]"}
outputs: {y: "f32[R, T]", z: "i32[R, T]"}
tasks: {r: R}
axes: {t: 1 .. T}
stages:
  - map: |
      y[r, T - 1 - t] = cumsum(t: x[r, T - 1 - t])
      z[r, t] = cumsum(t: x[r, t] > 0) if x[r, t] < 1
workload: {R: 3, T: 2000000}
"""


@pytest.mark.parametrize("length", [0, 4097, 9001])
def test_long_cumulative_sums_are_shared(dfc, device, length):
    program = dfc.write(CUMSUM)
    assert is_chained(dfc, program)
    dfc.check_call(program, {"T": length}, device=device)


SHIFTED = """\
dfc: 1
name: shifted
inputs: {x: "f32[R, T]", w: "f32[T, 8]"}
outputs: {y: "f32[R, T, 8]"}
tasks: {r: R}
axes: {t: T, d: 8}
stages:
  - map: |
      c[t] = cumsum(t: abs(x[r, t]))
      e[t, d] = cumsum(t: w[t, d])
      y[r, t, d] = %s / c[max(t - 1, 0)]
workload: {R: 3, T: 2000}
"""


@pytest.mark.parametrize("value", ["w[t, d] * max(t - 1, 0)", "e[max(t - 1, 0), d]"])
def test_a_position_in_two_layouts_is_that_of_the_outer_tile(dfc, device, value):
    dfc.check(dfc.write(SHIFTED % value), "--schedule=nests=whole", device=device)


IN_PLACE = """\
dfc: 1
name: in_place
inouts: {x: "bf16[R, T]", carried: "f32[R, 3]", total: "f32[T]"}
tasks: {r: R}
axes: {t: T, n: 3}
stages:
  - partial:
      over: t
      step: 1
      state: {"s[n]": "carried[r, n]"}
      body: |
        s[n] = s[n] / (n + 2) + x[r, t]
        x[r, t] = max(n: s[n])
        total[t] += s[0]
  - finalize: |
      carried[r, n] = s[n]
workload: {R: 2, T: LENGTH}
"""


@pytest.mark.parametrize("length", [100, LONG])
def test_a_recurrence_in_place(dfc, device, length):
    program = dfc.write(edited(IN_PLACE, ("LENGTH", str(length))))
    if length == LONG:
        assert is_chained(dfc, program) and "snapshot" not in artifact(dfc, program)
    dfc.check_call(program, {"T": 5000}, device=device)


def test_packed_sequences_are_scanned(dfc, device):
    text = (EXAMPLES / "ssm_scan.yaml").read_text()
    call = ("T: 25", "T: 900"), ("[0, 19, 19, 20, 25]", "[0, 700, 700, 701, 900]")
    program = dfc.write(edited(text, *call))
    assert is_scanned(dfc, program)
    dfc.check(program, device=device)
