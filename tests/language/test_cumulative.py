"""`prod`, the cumulative reductions, and folds that store and merge, against NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from graphs import on_the_host
from harness import assert_close, edited
from tensors import Tensor

DEVICES = ["ref", "host", "emu", pytest.param("cuda", marks=pytest.mark.gpu)]


def placed(dfc, text, on):
    """The program and the device. The host runs a program only as a step of a graph."""
    if on == "host":
        return on_the_host(dfc, SimpleNamespace(text=text, defines={})), "emu"
    return dfc.write(text), on


ROWS = """\
dfc: 1
name: rows
inputs: {x: "f32[R, T]", n: "i32[R, T]", length: "i32[R]"}
outputs: {y: "f32[6, R, T]", z: "i64[5, R, T]", p: "f32[2, R]", q: "i64[2, R]"}
tasks: {r: R}
axes: {t: "length[r]", u: 3}
stages:
  - map: |
      y[0, r, t] = cumprod(t: x[r, t])
      y[1, r, t] = cummax(t: x[r, t])
      y[2, r, t] = cummin(t: x[r, t])
      y[3, r, t] = cumprod(t: 0.99)
      y[4, r, t] = cummax(t: x[r, 0])
      y[5, r, t] = not cummin(t: n[r, t] < 5)
      z[0, r, t] = cumprod(t: n[r, t] | 1)
      z[1, r, t] = cummax(t: n[r, t])
      z[2, r, t] = cummin(t: n[r, t])
      z[3, r, t] = cumprod(t: 3)
      z[4, r, t] = ~cummax(t: n[r, t] == 5)
      p[0, r] = prod(t: x[r, t])
      p[1, r] = prod(u, t: x[r, t])
      q[0, r] = prod(t: n[r, t] | 1)
      q[1, r] = prod(t: -3)
workload: {R: 5, T: 300, length: [300, 0, 1, 129, 77]}
"""


def row_model(x, n):
    ones = np.ones_like(n)
    reals = [
        np.cumprod(x),
        np.maximum.accumulate(np.where(np.isnan(x), -np.inf, x)),
        np.minimum.accumulate(np.where(np.isnan(x), np.inf, x)),
        np.cumprod(0.99 * ones),
        np.fmax(x[:1], -np.inf) * ones,
        ~np.logical_and.accumulate(n < 5),
    ]
    integers = [
        np.cumprod(n | 1),
        np.maximum.accumulate(n),
        np.minimum.accumulate(n),
        np.cumprod(3 * ones),
        ~np.logical_or.accumulate(n == 5),
    ]
    return reals, integers, [x.prod(), x.prod() ** 3], [(n | 1).prod(), (-3 * ones).prod()]


@pytest.mark.parametrize("on", DEVICES)
def test_products_and_running_extremes(dfc, on):
    random, lengths = np.random.default_rng(0), [300, 0, 1, 129, 77]
    x = Tensor.of("f32", np.exp(random.normal(size=(5, 300)) / 8) * random.choice([-1, 1], 300))
    x = x.values
    x[3, [0, 1, 60]], x[4, 50] = np.nan, 0
    n = random.integers(-9, 6, (5, 300))
    inputs = {"x": Tensor.of("f32", x), "n": Tensor.of("i32", n)}
    program, device = placed(dfc, ROWS, on)
    got = dfc.run(program, device=device, inputs=inputs)
    for row, length in enumerate(lengths):
        y, z, p, q = row_model(x[row, :length], n[row, :length])
        np.testing.assert_allclose(got["y"].values[:, row, :length], y, rtol=1e-4)
        np.testing.assert_allclose(got["p"].values[:, row], p, rtol=1e-4)
        np.testing.assert_array_equal(got["z"].bits.view(np.int64)[:, row, :length], z)
        np.testing.assert_array_equal(got["q"].bits.view(np.int64)[:, row], q)


LONG_PRODUCT = """\
dfc: 1
name: long_product
inputs: {x: "f32[T]"}
outputs: {p: f32}
axes: {t: T}
stages:
  - map: |
      p = prod(t: 1 + x[t] / 512)
workload: {T: 10000000}
"""


def test_a_long_product_is_split(dfc, device):
    program = dfc.write(LONG_PRODUCT)
    dfc("compile", program, "-o", "out")
    assert '"reduce": "sliced"' in (dfc.folder / "out" / "long_product.json").read_text()
    x = Tensor.of("f32", np.random.default_rng(0).integers(-2, 3, 50_001))
    got = dfc.run(program, device=device, inputs={"x": x})
    assert_close(got["p"], np.prod(1 + x.values / 512), tolerance=1e-3)


RUNNING_SOFTMAX = """\
dfc: 1
name: running
inputs: {x: "f32[R, T]"}
outputs: {y: "f32[R, T]", last: "f32[R]"}
tasks: {r: R}
axes: {t: T}
stages:
  - partial:
      over: t
      state: {m: lowest, l: 0}
      body: |
        top = max(m, max(t: x[r, t]))
        kept = l * exp(m - top)
        y[r, t] = top + log(kept + cumsum(t: exp(x[r, t] - top)))
        l = kept + sum(t: exp(x[r, t] - top))
        m = top
  - reduce: |
      m = max(left.m, right.m)
      l = left.l * exp(left.m - m) + right.l * exp(right.m - m)
  - finalize: |
      last[r] = m + log(l)
workload: {R: 2, T: 1000}
"""


@pytest.mark.parametrize("on", DEVICES)
def test_a_fold_may_store_and_merge(dfc, on):
    program, device = placed(dfc, RUNNING_SOFTMAX, on)
    inputs, got = dfc.run_workload(program, device=device)
    wanted = np.logaddexp.accumulate(inputs["x"].values, axis=1)
    assert_close(got["y"], wanted)
    assert_close(got["last"], wanted[:, -1])


def test_check_finds_a_wrong_merge_by_the_stores_alone(dfc):
    stores_only = edited(RUNNING_SOFTMAX, ("m + log(l)", "0"))
    dfc.check(dfc.write(stores_only), device="ref")
    wrong = edited(stores_only, ("l = left.l *", "l = left.l * (1 + min(right.l, 1)) *"))
    failure = dfc("check", dfc.write(wrong), "--device=ref", status=1)
    assert "depend on where a fold is cut" in failure.stderr
