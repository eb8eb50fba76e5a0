"""A long variance or covariance takes one pass, and loses no accuracy to that."""

import numpy as np
import pytest
from harness import edited
from nests import SPLIT
from tensors import Tensor

VARIANCE = """\
dfc: 1
name: moments
inputs: {x: "f32[M, N]", y: "f32[M, N]"}
outputs: {mean: "f32[N]", moment: "f32[N]"}
tasks: {j: N}
axes: {i: M}
stages:
  - map: |
      m = sum(i: x[i, j]) / M
      mean[j] = m
      moment[j] = sum(i: (x[i, j] - m) * (x[i, j] - m)) / M
workload: {M: 100000, N: 256}
"""
SQUARE = "(x[i, j] - m) * (x[i, j] - m)"
PROGRAMS = {
    "product": VARIANCE,
    "power": edited(VARIANCE, (SQUARE, "pow(x[i, j] - m, 2)")),
    "scaled_terms": edited(VARIANCE, ("x[i, j]) / M", "x[i, j] / M)"), ("- m)) / M", "- m) / M)")),
    "covariance": edited(VARIANCE, ("* (x[i, j] - m)", "* (y[i, j] - sum(i: y[i, j]) / M)")),
    "late_start": edited(VARIANCE, ("{i: M}", "{i: 3 .. M}")),
}
ROWS = 4099


def passes_over_x(dfc, program):
    listing = dfc.folder / "out/moments.schedule"
    dfc("compile", program, "--emit=schedule", "-o", listing.parent)
    return listing.read_text().count("reduces [i]")


@pytest.mark.parametrize("rows", [0, 1, 17, ROWS])
@pytest.mark.parametrize("name", PROGRAMS)
def test_one_pass_agrees_with_two(dfc, device, name, rows):
    program = dfc.write(PROGRAMS[name])
    assert passes_over_x(dfc, program) == 1
    dfc.check_call(program, {"M": rows, "N": 5}, device=device)


def columns():
    noise = np.random.default_rng(0).standard_normal(ROWS)
    first, last = np.arange(ROWS) == 0, np.arange(ROWS) == ROWS - 1
    return {
        "far from zero": noise + 3e4,
        "sorted": np.sort(noise) + 100,
        "the sample is unlike the rest": noise + 1e5 * (np.arange(ROWS) < ROWS // 16),
        "an outlier first": noise + 1e7 * first,
        "constant": np.full(ROWS, 0.1),
        "overflow": noise * 1e30,
        "infinity first": np.where(first, np.inf, noise),
        "infinity last": np.where(last, -np.inf, noise),
        "not a number": np.where(last, np.nan, noise),
    }


def test_hard_columns(dfc, device):
    x = np.stack(list(columns().values()), axis=1).astype(np.float32)
    inputs = dict.fromkeys("xy", Tensor.of("f32", x))
    found = dfc.run(dfc.write(VARIANCE), SPLIT, device=device, inputs=inputs)
    with np.errstate(invalid="ignore", over="ignore"):
        exact = x.astype(np.float64)
        mean, variance = exact.mean(0), exact.var(0).astype(np.float32)
    np.testing.assert_allclose(found["mean"].values[:5], mean[:5], rtol=1e-5)
    np.testing.assert_array_equal(found["mean"].values[6:], mean[6:])
    np.testing.assert_allclose(found["moment"].values, variance, rtol=2e-5, atol=1e-14)
    assert not (found["moment"].values < 0).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_scale_inside_the_terms_keeps_them_from_overflowing(dfc, device, sign):
    noise = np.random.default_rng(0).standard_normal(ROWS)
    x = np.stack([1e18 * np.sign(noise), 1e35 * (1 + noise)], axis=1).astype(np.float32)
    text = edited(PROGRAMS["scaled_terms"], ("- m) / M)", f"- m) / ({sign} * M))"))
    inputs = dict.fromkeys("xy", Tensor.of("f32", x))
    found = dfc.run(dfc.write(text), SPLIT, device=device, inputs=inputs)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(found["mean"].values, exact.mean(0), rtol=1e-3)
    np.testing.assert_allclose(found["moment"].values, sign * exact.var(0) * [1, np.inf], rtol=1e-4)


def test_a_mean_that_overflows_makes_the_variance_infinite(dfc, device):
    inputs = dict.fromkeys("xy", Tensor.of("f32", np.full((ROWS, 1), 1e35, np.float32)))
    found = dfc.run(dfc.write(VARIANCE), SPLIT, device=device, inputs=inputs)
    assert found["mean"].values == found["moment"].values == np.inf
