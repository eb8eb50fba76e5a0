"""Programs at the ends of their types' ranges, each with its right values."""

import json
import math

import numpy as np
import pytest
from harness import EXAMPLES, ROOT, assert_close, edited
from tensors import Tensor, rounded

SAMPLES = ROOT / "testdata" / "arithmetic"
LOWEST = float(np.finfo(np.float32).min)
ANGLES = np.float32([1e9, 1e10, 1e11, 1e12, 1e15, 1e16, 1e18, 1e20]).astype(np.float64)

RIGHT_VALUES = {
    "argmax_ref": {"a": 1},
    "exp_fma_nan": {"y": [1] * 6},
    "exp_subnormal": {"y": rounded("f32", [math.exp(-100)])},
    "lowest": {"y": rounded("f32", [-3.4e38, -1e31])},
    "pow_int": {"z": [10**n for n in range(1, 7)]},
    "quotient": {"y": np.zeros((64, 1024))},
    "sin_large": {"y": np.sin(ANGLES)},
    "u8_add": {"z": [0, 2, 0]},
    "u8_dot": {"y": 2601000000, "z": 2601000000},
    "zero_block": {"y": [0] * 32},
}


def program(inputs, outputs, tasks, axes, body, more=""):
    head = f"inputs: {{{inputs}}}\noutputs: {{{outputs}}}\ntasks: {{{tasks}}}\naxes: {{{axes}}}"
    lines = "".join(f"      {line}\n" for line in body.split("; "))
    return f"dfc: 1\nname: sample\n{head}\n{more}\nstages:\n  - map: |\n{lines}"


@pytest.mark.parametrize("name", RIGHT_VALUES)
def test_the_kernel_and_the_reference_give_the_right_values(dfc, device, name):
    for where in (device, "ref"):
        results = dfc.run(SAMPLES / f"{name}.yaml", device=where)
        for output, wanted in RIGHT_VALUES[name].items():
            np.testing.assert_allclose(results[output].values, wanted, rtol=1e-6, atol=1e-44)
    dfc.check(SAMPLES / f"{name}.yaml", device=device)


@pytest.mark.parametrize(
    "exponent", ["x[t] * c + -c * m", "-(c * m) + c * x[t]", "x[t] * c + m * -c"]
)
def test_a_maximum_cancels_its_term_however_it_is_negated(dfc, device, exponent):
    body = f"m = max(t: x[t]); y[t] = exp({exponent})"
    workload = "workload: {c: 0.3, x: [1.1e9, 0]}"
    text = program('x: "f32[2]", c: f32', 'y: "f32[2]"', "", "t: 2", body, workload)
    assert dfc.run(dfc.write(text), device=device)["y"].values.tolist() == [1, 0]


def test_a_subnormal_power_of_two_is_exact(dfc, device):
    workload = "workload: {e: [-127, -129, -131, -133]}"
    text = program('e: "f32[4]"', 'y: "bf16[4]"', "", "t: 4", "y[t] = exp2(e[t]) * 255", workload)
    wanted = 255 * np.exp2([-127, -129, -131, -133])
    np.testing.assert_array_equal(dfc.run(dfc.write(text), device=device)["y"].values, wanted)


def test_a_division_is_rough_only_before_a_narrow_rounding(dfc):
    def instructions(result, expression):
        body = f"y[i] = {expression}"
        text = program('a: "f32[N]", b: "f32[N]"', f'y: "{result}[N]"', "i: N", "", body)
        dfc("compile", dfc.write(text), "-o", "out", "--emit", "ptx")
        ptx = (dfc.folder / "out" / "sample.ptx").read_text()
        return [name for name in ("div.rn.f32", "div.full.f32") if name in ptx]

    for expression in ("a[i] / b[i]", "abs(a[i] / b[i]) * 3 + 1", "max(a[i] / b[i], 0)"):
        assert instructions("bf16", expression) == ["div.full.f32"]
        assert instructions("f32", expression) == ["div.rn.f32"]
    for expression in ("a[i] / b[i] - 1", "floor(a[i] / b[i])", "exp(a[i] / b[i])"):
        assert instructions("bf16", expression) == ["div.rn.f32"]


@pytest.mark.parametrize("divisor", [3, 1e-5, 7e9, -3, 1e-41, 3e38, 0, np.inf])
def test_quotients_with_one_divisor_are_correctly_rounded(dfc, device, divisor):
    random = np.random.default_rng(0)
    x = random.normal(size=(8, 4096)) * np.exp2([0, 0, 0, 60, -60, -100, -135, 120])[:, None]
    x[1, ::3], x[1, 1::3], x[2, :3] = 0.0, -0.0, [np.inf, np.nan, 1e-44]
    inputs = {"x": Tensor.of("f32", x), "d": Tensor.of("f32", [divisor] * 8)}
    text = program(
        'x: "f32[8, 4096]", d: "f32[8]"',
        'y: "f32[8, 4096]"',
        "i: 8",
        "j: 4096",
        "y[i, j] = x[i, j] / d[i]",
    )
    got = dfc.run(dfc.write(text), device=device, inputs=inputs)["y"].bits
    with np.errstate(all="ignore"):
        wanted = inputs["x"].bits / np.float32(divisor)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


def test_rough_quotients_with_one_divisor_are_within_a_unit(dfc, device):
    divisors = np.float32([3, -1e-5, 1e-39, 1e-44, 3.3e38, 0, np.inf, np.nan])
    x = np.random.default_rng(0).normal(size=(8, 4096))
    x *= np.array([1, 1e30, 1e-3, 1e-40, 5e37, 1, 1, 1])[:, None]
    x[:, :3] = [0, np.inf, 1e-44]
    inputs = {"x": Tensor.of("f32", x), "d": Tensor.of("f32", divisors)}
    tensors = 'x: "f32[8, 4096]", d: "f32[8]"', 'y: "bf16[8, 4096]"'
    pins = "schedule: {warps: 4, tile: {i: 1, j: 4096}}"
    text = program(*tensors, "i: 8", "j: 4096", "y[i, j] = x[i, j] / d[i]", pins)
    got = dfc.run(dfc.write(text), device=device, inputs=inputs)["y"].values
    with np.errstate(all="ignore"):
        wanted = rounded("bf16", inputs["x"].bits / divisors[:, None])
    np.testing.assert_allclose(got, wanted, rtol=2**-7, atol=2**-133)


def attention(dfc, device, scores, values, *options):
    """Of `prefill.yaml`'s last query, with these scores and values in column 0."""
    q, k, v = (np.zeros((len(scores), 1, 64)) for _ in "qkv")
    q[:, 0, 0], k[:, 0, 0], v[:, 0, 0] = 1, scores, values
    inputs = {"q": Tensor.of("bf16", q), "k": Tensor.of("bf16", k), "v": Tensor.of("bf16", v)}
    inputs["first"] = Tensor.of("i32", [0, len(scores)])
    options = ["-DH=1", "-DG=1", "-DD=64", "--arg=scale=0.7", *options]
    results = dfc.run(EXAMPLES / "prefill.yaml", *options, device=device, inputs=inputs)
    return results["out"].values[-1, 0, 0]


@pytest.mark.parametrize("size", [1, 80, 1e3, 1e9, 1e20, 1e38])
@pytest.mark.parametrize("sign", [1, -1])
def test_attention_is_finite_at_any_score(dfc, device, size, sign):
    scores = rounded("bf16", sign * size * np.linspace(1, 2, 200))
    values = rounded("bf16", np.linspace(1, 2, 200))
    weights = np.exp(0.7 * (scores - scores.max()))
    wanted = weights @ values / weights.sum()
    assert attention(dfc, device, scores, values) == pytest.approx(wanted, rel=1e-2)


def test_a_subnormal_weight_counts_beside_a_huge_value(dfc, device):
    scores, values = np.full(200, -1000.0), np.zeros(200)
    scores[[0, 150]], values[150] = [0, -125.5], 2.0**126
    wanted = math.exp(-0.7 * 125.5) * 2.0**126
    assert attention(dfc, device, scores, values) == pytest.approx(wanted, rel=3e-2)


@pytest.mark.parametrize("result", ["f32", "bf16"])
@pytest.mark.parametrize("length", [64, 40_000])
def test_a_softmax_keeps_subnormals_and_rows_masked_with_lowest(dfc, device, result, length):
    x = np.full((2, length), LOWEST)
    x[0, :4] = [0, -88, -90, -1]
    body = "e[t] = exp(x[r, t] - max(t: x[r, t])); y[r, t] = e[t] / sum(t: e[t])"
    text = program(f'x: "f32[2, {length}]"', f'y: "{result}[2, {length}]"', "r: 2", "t: 1", body)
    text = edited(text, ("t: 1", f"t: {length}"))
    got = dfc.run(dfc.write(text), device=device, inputs={"x": Tensor.of("f32", x)})["y"]
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    wanted = rounded(result, weights / weights.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(got.values, wanted, rtol=1e-5 if result == "f32" else 0.15)


@pytest.mark.parametrize(
    "edits",
    [
        [("m: lowest", "m: bf16(lowest)")],
        [("exp(m - top)", "exp(4 * m - 4 * top)"), ("x[b, t] - top", "4 * x[b, t] - top * 4")],
        [("exp(m - top)", "exp(m / 0.25 - top / 0.25)"), ("x[b, t] - top", "(x[b, t] - top) * 4")],
    ],
    ids=["narrow", "scaled", "divided"],
)
def test_a_maximum_may_start_at_lowest_in_any_spelling(dfc, device, edits):
    path = dfc.write(edited((SAMPLES / "lowest.yaml").read_text(), *edits))
    got = dfc.run(path, device=device, inputs={"x": Tensor.of("f32", [[2, 2], [-5, -900]])})
    assert_close(got["y"], [2 + math.log(2), -5])


@pytest.mark.parametrize(("kind", "term", "depth"), [("u8", 255, 33_040), ("i8", -128, 131_088)])
@pytest.mark.parametrize("length", ["open", "fixed"])
@pytest.mark.parametrize("beside", ["", " + max(k: a[i, k]) - a[i, 0] + sum(k: c[j, k] * c[j, k])"])
def test_a_product_of_bytes_does_not_wrap(dfc, device, kind, term, depth, length, beside):
    text = program(
        f'a: "{kind}[8, K]", b: "{kind}[16, K]", c: "i8[16, K]"',
        'y: "i64[8, 16]"',
        "i: 8, j: 16",
        "k: K",
        f"y[i, j] = sum(k: a[i, k] * b[j, k]){beside}",
        f"assume: K % 16 == 0\nworkload: {{K: {depth}, a: {term}, b: {term}, c: 0}}",
    )
    options = [f"-DK={depth}"] if length == "fixed" else []
    assert (dfc.run(dfc.write(text), *options, device=device)["y"].values == depth * term**2).all()


@pytest.mark.parametrize("kind", ["u8", "f8e4m3"])
@pytest.mark.parametrize("length", [1, 6, 9])
def test_bytes_are_added_up_to_the_end_of_their_tensor(dfc, device, kind, length):
    path = dfc.write(f"""
        dfc: 1
        name: bytes
        inouts: {{z: "{kind}[N]"}}
        tasks: {{i: 12, n: N}}
        stages:
          - map: z[n] += 1
        workload: {{N: {length}, z: 0}}
    """)
    assert list(dfc.run(path, device=device)["z"].values) == [12] * length


@pytest.mark.parametrize("logits", [[np.nan] * 8, [np.nan, 1, np.nan, -np.inf, 0, 0, 0, 0]])
def test_experts_are_valid_and_distinct_beside_nan(dfc, device, logits):
    inputs = {"logits": Tensor.of("f32", [logits]), "expert": Tensor.of("i32", [[-1, -1]])}
    options = ["-DE=8", "-DHIDDEN=8"]
    results = dfc.run(EXAMPLES / "route_top_k.yaml", *options, device=device, inputs=inputs)
    assert list(results["expert"].values[0]) == ([0, 1] if np.isnan(logits[1]) else [1, 4])


def test_a_check_that_can_judge_too_little_does_not_pass(dfc):
    body = "y[r] = x[r, i64(sum(t: x[r, t]) * 1e9) & 31]"
    text = program('x: "f32[4, 50]"', 'y: "f32[4]"', "r: 4", "t: 50", body)
    result = dfc("check", dfc.write(text), status=1)
    assert "inconclusive" in result.stdout
    assert "too little of 'y' could be judged" in result.stderr


def test_a_check_whose_sample_stores_nothing_does_not_pass(dfc):
    body = "y[0] = sum(t: x[t] * r) if r == 123457"
    text = program('x: "f32[256]"', 'y: "f32[1]"', "r: 400000", "t: 256", body)
    result = dfc("check", dfc.write(text), status=1)
    assert "the sampled tasks store no element" in result.stderr and "ok" not in result.stdout


def test_the_policy_records_of_a_program_with_lowest_are_still_found(dfc):
    """The key is what 0.1.0 gave, where `lowest` was another number."""
    dfc("compile", SAMPLES / "lowest.yaml", "--target=sm_90a")
    artifact = json.loads((dfc.folder / "lowest_max.json").read_text())
    key = "9141d400e1eb3da60ef3522febcc83691cde29c137beb3c24891a98f1a116136"
    assert artifact["scheduler"]["workload_fingerprint"] == key


def test_a_product_with_a_chunks_length_is_not_taken_for_exact(dfc, device):
    path = dfc.write("""
        dfc: 1
        name: eighths
        inputs: {x: "f32[30]"}
        outputs: {y: "f32[30]"}
        tasks: {i: 30}
        axes: {t: 8}
        stages:
          - partial:
              over: t
              state: {s: 0}
              body: "s = s + sum(t: x[i] / 8)"
          - reduce: s = left.s + right.s
          - finalize: y[i] = s
    """)
    dfc.check(path, device=device)
