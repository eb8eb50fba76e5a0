"""The library's functions and `**` against NumPy, to the accuracy that docs/language.md states."""

import math
import re

import numpy as np
import pytest
from example_models import philox, uniform
from harness import ROOT, SHIPPED_EXAMPLES, SHIPPED_FOLDS, assert_close
from pages import DOCS, blocks
from tensors import Tensor, rounded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
F32 = np.finfo(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# In double precision.
MODELS = {
    "relu(x)": lambda x: np.maximum(x, 0),
    "sign(x)": np.sign,
    "isnan(x)": np.isnan,
    "clamp(x, low, high)": lambda x: np.clip(x, -0.75, 3),
    "silu(x)": lambda x: x * sigmoid(x),
    "softplus(x)": lambda x: np.logaddexp(x, 0),
    "expm1(x)": np.expm1,
    "gelu(x)": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    "gelu_tanh(x)": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


def stated_errors():
    """{call: (bound, whether that is in ulp of x and not of the result)}"""
    section = (DOCS / "language.md").read_text().split("### The library")[1].split("\n#")[0]
    rows = re.findall(r"(?m)^\| (`.*?`) \| (\d+)( of `x`)? \|", section)
    return {call.strip("`"): (int(ulps), bool(of_x)) for call, ulps, of_x in rows}


def elementwise(dfc, device, expressions, type_name, values, result="f32"):
    """Each expression of x, all in one kernel."""
    program = dfc.write(f"""
        dfc: 1
        name: values
        consts: {{low: -0.75, high: 3}}
        inputs: {{given: "{type_name}[N]"}}
        outputs: {{y: "{result}[{len(expressions)}, N]"}}
        tasks: {{i: N}}
        stages:
          - map: |
              x = given[i]
    """)
    lines = [f"      y[{row}, i] = {expression}\n" for row, expression in enumerate(expressions)]
    program.write_text(program.read_text() + "".join(lines))
    found = dfc.run(program, device=device, inputs={"given": Tensor.of(type_name, values)})
    return dict(zip(expressions, found["y"].values, strict=True))


def ulp(values):
    return np.exp2(np.maximum(np.floor(np.log2(np.abs(values))), F32.minexp) - F32.nmant)


def test_functions_of_values_keep_their_stated_error(dfc, device):
    random, count = np.random.default_rng(0), {"emu": 1 << 13, "cuda": 1 << 19}[device]
    edges = np.array([0, 1e-45, 1e-40, 1e-20, 1e-7, 0.5, 0.75, 3, 87, 88.7, 89, 104, F32.max, INF])
    parts = [
        random.integers(0, 1 << 32, count).astype(np.uint32).view(np.float32),
        random.uniform(-1, 1, count),
        random.normal(size=count) * 4,
        random.uniform(-110, 110, count),
        [*edges, *-edges, NAN],
    ]
    x = rounded("f32", np.concatenate(parts))
    stated = stated_errors()
    assert stated.keys() == MODELS.keys()
    for call, got in elementwise(dfc, device, MODELS, "f32", x).items():
        exact, (bound, of_x) = rounded("f32", MODELS[call](x)), stated[call]
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(got[~finite], exact[~finite], err_msg=call)
        errors = np.abs(got - exact) / ulp(x if of_x else exact)
        if call == "silu(x)":
            errors = np.where(x < -87, bound * np.abs(got - exact) / 1e-42, errors)
        errors = np.where(finite & (got != exact), errors, 0)
        assert errors.max() <= bound, f"{call} at {x[errors.argmax()]}"
        if call == "expm1(x)":
            np.testing.assert_array_equal(np.signbit(got[x == 0]), np.signbit(x[x == 0]))


def test_integers_stay_integers(dfc, device):
    x = np.array([0, 1, -1, 2, -3, 7, 2**24 + 1, -(2**40) - 1, 2**62 + 1])
    models = {
        "relu(x)": np.maximum(x, 0),
        "sign(x)": np.sign(x),
        "isnan(x)": 0 * x,
        "clamp(x, -2, 16777217)": np.clip(x, -2, 2**24 + 1),
        "clamp(x, 5, 1)": np.clip(x, 5, 1),
        **{f"x ** {n}": x**n for n in (0, 1, 2, 3, 13, 64)},
        "-x ** 2": -(x**2),
        "(-x) ** high": (-x) ** 3,
        "2 * x ** 2 ** 2 + 1": 2 * x**4 + 1,
    }
    for expression, got in elementwise(dfc, device, models, "i64", x, "i64").items():
        np.testing.assert_array_equal(got, models[expression], err_msg=expression)


def test_other_powers_are_those_of_pow(dfc, device):
    x = np.array([0, -0.0, 0.5, -1.5, 3, 7, INF, -INF, NAN])
    whole = np.nan_to_num(np.clip(x, -9, 9)).astype(np.int64).astype(np.float64)
    models = {
        "x ** 2": x**2,
        "x ** 3": x**3,
        "x ** 0": x**0,
        "2 ** x": 2**x,
        "x - 10 ** 19": x - 1e19,
        "2 ** -x ** 2": 2 ** -(x**2),
        "i64(clamp(x, -9, 9)) ** -1": whole**-1,
        "2 ** i64(clamp(x, -9, 9))": 2**whole,
    }
    for expression, got in elementwise(dfc, device, models, "f32", x).items():
        np.testing.assert_allclose(got, models[expression], rtol=4e-7, err_msg=expression)


ROWS = """\
dfc: 1
name: rows
inputs: {x: "f32[R, T]", length: "i32[R]"}
outputs: {mean: "f32[R]", var: "f32[R]", logsumexp: "f32[R]", softmax: "f32[R, T]"}
tasks: {r: R}
axes: {t: "length[r]"}
stages:
  - map: |
      mean[r] = mean(t: x[r, t])
      var[r] = var(t: x[r, t])
      logsumexp[r] = logsumexp(t: x[r, t])
      softmax[r, t] = softmax(t: x[r, t])
"""


def softmax(row):
    if np.all(row == -INF):
        return np.zeros_like(row)
    weights = np.exp(row - row.max())
    return weights / weights.sum()


@pytest.mark.parametrize("width", [37, 3001])
def test_reductions_of_hard_rows(dfc, device, width):
    noise, at = np.random.default_rng(0).standard_normal(width), np.arange(width)
    rows = [noise, noise + 3e4, noise * 50 - 1e4, np.full(width, 0.25), noise[:1], noise[:0]]
    rows += [np.full(width, edge) for edge in (-INF, INF, NAN)]
    rows += [np.where(at == width - 1, edge, noise) for edge in (-INF, INF, NAN)]
    rows += [np.where(at < width - 2, -INF, noise), np.where(at % 2, -INF, NAN)]
    rows = [rounded("f32", row) for row in rows]
    padded = [np.append(row, np.full(width - len(row), NAN)) for row in rows]
    inputs = {"x": Tensor.of("f32", padded), "length": Tensor.of("i32", [*map(len, rows)])}
    found = dfc.run(dfc.write(ROWS), device=device, inputs=inputs)
    for r, row in enumerate(rows):
        wanted = {
            "mean": np.mean(row),
            "var": np.var(row),
            "logsumexp": np.logaddexp.reduce(row, initial=-INF),
        }
        for name, value in wanted.items():
            rtol = 1e-4 if name == "var" else 2e-6
            got = found[name].values[r]
            np.testing.assert_allclose(got, value, rtol, 1e-7, err_msg=f"{name} of row {r}")
        got = found["softmax"].values[r, : len(row)]
        weights = softmax(row)
        np.testing.assert_allclose(got, weights, 2e-5, 1e-37, err_msg=f"softmax of row {r}")


def test_reductions_take_several_axes_and_any_type(dfc, device):
    program = dfc.write("""
        dfc: 1
        name: planes
        inputs: {x: "i8[3, 5, 6]"}
        outputs: {y: "f32[3, 4]", p: "f32[3, 5, 6]"}
        tasks: {b: 3}
        axes: {r: 5, s: 6}
        stages:
          - map: |
              y[b, 0] = mean(r, s: x[b, r, s])
              y[b, 1] = var(r, s: x[b, r, s])
              y[b, 2] = logsumexp(r, s: x[b, r, s])
              y[b, 3] = mean(r: x[b, 0, 0]) + sum(r: softmax(r: 7) * r)
              p[b, r, s] = softmax(r, s: x[b, r, s])
    """)
    x = np.random.default_rng(0).integers(-9, 9, (3, 30))
    found = dfc.run(program, device=device, inputs={"x": Tensor.of("i8", x.reshape(3, 5, 6))})
    columns = [x.mean(1), x.var(1), np.logaddexp.reduce(1.0 * x, 1), x[:, 0] + 2]
    assert_close(found["y"], np.stack(columns, 1))
    assert_close(found["p"], np.reshape([softmax(1.0 * row) for row in x], (3, 5, 6)))


def test_a_long_variance_takes_one_pass(dfc, device):
    program = dfc.write("""
        dfc: 1
        name: moments
        inputs: {x: "f32[M, N]"}
        outputs: {mean: "f32[N]", var: "f32[N]"}
        tasks: {j: N}
        axes: {i: M}
        stages:
          - map: |
              mean[j] = mean(i: x[i, j])
              var[j] = var(i: x[i, j])
        workload: {M: 100000, N: 256}
    """)
    dfc("compile", program, "--emit=schedule")
    assert (dfc.folder / "moments.schedule").read_text().count("reduces [i]") == 1
    x = rounded("f32", np.random.default_rng(0).normal([0, 3e4, -1e3], size=(4099, 3)))
    found = dfc.run(program, device=device, inputs={"x": Tensor.of("f32", x)})
    np.testing.assert_allclose(found["mean"].values, x.mean(0), 1e-6, 1e-6)
    np.testing.assert_allclose(found["var"].values, x.var(0), 1e-4)


def test_attention_with_masked_and_empty_rows(dfc, device):
    program = dfc.write("""
        dfc: 1
        name: attention
        inputs:
          q: bf16[B, 16, 32]
          k: bf16[B, T, 32]
          v: bf16[B, T, 32]
          bias: f32[B, T]
          length: i32[B]
        outputs: {out: "f32[B, 16, 32]"}
        tasks: {b: B, h: 16}
        axes: {t: "length[b]", d: 32}
        stages:
          - map: |
              s[t] = 0.2 * sum(d: q[b, h, d] * k[b, t, d]) + bias[b, t]
              p[t] = softmax(t: s[t])
              out[b, h, d] = sum(t: bf16(p[t]) * v[b, t, d])
    """)
    random, at = np.random.default_rng(0), np.arange(150)
    q, k, v = (rounded("bf16", random.standard_normal((8, n, 32))) for n in (16, 150, 150))
    bias = [0 * at, 0 * at, at - INF, np.where(at < 140, -INF, 0), at + 1e3, np.where(at, 0, NAN)]
    bias += [at + NAN, np.where(at, -INF, NAN)]
    length = [150, 0, 150, 150, 77, 150, 150, 150]
    inputs = {name: Tensor.of("bf16", x) for name, x in zip("qkv", (q, k, v), strict=True)}
    inputs |= {"bias": Tensor.of("f32", bias), "length": Tensor.of("i32", length)}
    wanted = [
        [softmax((0.2 * k[b] @ query + bias[b])[:n]) @ v[b, :n] for query in q[b]]
        for b, n in enumerate(length)
    ]
    assert_close(dfc.run(program, device=device, inputs=inputs)["out"], wanted, 1.2e-2)
    dfc.check(program, *dfc.inputs_option(inputs), device=device)


@pytest.mark.parametrize("name", ["gqa_decode", "mla_decode", "prefill"])
def test_attention_by_softmax_gets_the_schedule_of_the_written_fold(compiler, name):
    def decisions(program):
        report = compiler("explain", program).stdout
        selected = re.search(r"(?m)^  selected +(.*)", report)[1]
        choices = [word for word in selected.split() if not re.fullmatch(r"tile\..*=1", word)]
        return choices, re.findall(r"(?m)^  (device\S+) .* chosen", report)

    compiler.skip_bodies()
    program = f"{name}.yaml"
    assert decisions(SHIPPED_EXAMPLES / program) == decisions(SHIPPED_FOLDS / program)


def test_a_wide_softmax_of_short_ranges_takes_one_pass(compiler):
    compiler.skip_bodies()
    lengths = compiler.write('{B: 128, MAX_PAGES: 8, "length[b]": "1 + b * 3"}', "short.yaml")
    report = compiler("explain", SHIPPED_EXAMPLES / "mla_decode.yaml", "--workload", lengths).stdout
    assert report.count("    contraction ") == 2


def test_random_is_philox(dfc, device):
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]

    numbers = [*range(-9, 40), *range(2**34 - 4, 2**34 + 4), 2**63 - 1, -(2**63)]
    models = {f"random({s}, x)": [uniform(s, i) for i in numbers] for s in (0, 0x123456789ABCDEF)}
    models["random(x, 6)"] = [uniform(seed, 6) for seed in numbers]
    for expression, got in elementwise(dfc, device, models, "i64", numbers).items():
        np.testing.assert_array_equal(got, models[expression], err_msg=expression)


def test_the_manual_shows_the_library_as_it_is():
    assert blocks("library.md") == [("yaml", (ROOT / "compiler/front/library.yaml").read_text())]
