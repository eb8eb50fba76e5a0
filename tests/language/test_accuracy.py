"""Every operation on floats keeps the accuracy that docs/language.md states for it."""

import math
import re

import numpy as np
import pytest
from harness import ROOT
from tensors import Tensor, rounded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

F32 = np.finfo(np.float32)
SAMPLES = {"emu": 1 << 16, "cuda": 1 << 22}

# In double precision.
MODELS = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x / y": np.divide,
    "x % y": np.mod,
    "x // y": np.floor_divide,
    "pow(x, y)": np.power,
    "sqrt(x)": np.sqrt,
    "rsqrt(x)": lambda x: 1 / np.sqrt(x),
    "exp(x)": np.exp,
    "exp2(x)": np.exp2,
    "log(x)": np.log,
    "log2(x)": np.log2,
    "log1p(x)": np.log1p,
    "sigmoid(x)": lambda x: 1 / (1 + np.exp(-x)),
    "tanh(x)": np.tanh,
    "erf(x)": np.vectorize(math.erf),
    "sin(x)": np.sin,
    "cos(x)": np.cos,
    "abs(x)": np.abs,
    "floor(x)": np.floor,
    "ceil(x)": np.ceil,
    "round(x)": np.rint,
    "max(x, y)": np.fmax,
    "min(x, y)": np.fmin,
}

EDGES = [0, F32.smallest_subnormal, 1e-40, F32.tiny, 0.5, 1, 2, 3, 88.72283, 88.72284, 103.9, 128]
EDGES += [149, 150, 131072, 2**24, 0x6F79BE45 * 2.0**65, 1e30, F32.max, np.inf, np.nan]


def stated_errors():
    """The table's rows, as {expression: units in the last place}."""
    table = (ROOT / "docs" / "language.md").read_text().split("### Accuracy")[1].split("\n#")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \| (\d+) \|", table)
    return {name: int(ulps) for names, ulps in rows for name in re.findall("`(.*?)`", names)}


def samples(random, count):
    """Any bits; numbers near 1, near the ends of exp and near multiples of pi / 2; whole ones."""
    share = count // 8
    parts = [
        random.integers(0, 1 << 32, 2 * share).astype(np.uint32).view(np.float32),
        random.uniform(-2, 2, share),
        1 + random.normal(size=share) * np.exp2(random.uniform(-24, 0, share)),
        random.normal(size=share) * np.exp2(random.uniform(-10, 20, share)),
        random.uniform(-152, 130, share),
        random.integers(-100_000, 100_000, share) * (np.pi / 2),
        random.integers(-20, 20, share),
    ]
    return random.permutation(np.concatenate([part.astype(np.float32) for part in parts]))


def arguments(expression, count):
    random = np.random.default_rng(0)
    x, y = samples(random, count), samples(random, count)
    if expression.startswith("pow"):  # results all over the range
        y[::2] = random.uniform(-150, 128, count // 2) / np.log2(np.abs(x[::2]))
    edges = np.float32([*EDGES, *np.negative(EDGES)])
    x, y = np.append(x, np.repeat(edges, len(edges))), np.append(y, np.tile(edges, len(edges)))
    return {"x": x, "y": y} if "y" in expression else {"x": x}


def evaluate(dfc, device, expression, inputs, result="f32"):
    declared = ", ".join(f'{name}: "f32[N]"' for name in inputs)
    body = re.sub(r"\b([xy])\b", r"\1[i]", expression)
    program = dfc.write(f"""
        dfc: 1
        name: sweep
        inputs: {{{declared}}}
        outputs: {{z: "{result}[N]"}}
        tasks: {{i: N}}
        stages:
          - map: z[i] = {body}
    """)
    tensors = {name: Tensor.of("f32", values) for name, values in inputs.items()}
    return dfc.run(program, device=device, inputs=tensors)["z"]


def ordinals(tensor):
    """Neighbouring floats differ by 1."""
    width = 8 * tensor.bits.itemsize
    bits = tensor.bits.view(f"u{width // 8}").astype(np.int64)
    magnitude = bits & (1 << width - 1) - 1
    return np.where(bits >> width - 1, -magnitude, magnitude)


def assert_within(ulps, got, exact, inputs):
    wanted = Tensor.of(got.type, rounded("f32", exact))
    errors = np.where(np.isnan(exact), 0, np.abs(ordinals(got) - ordinals(wanted)))
    errors[np.isnan(exact) != np.isnan(got.values)] = 1 << 32
    at = errors.argmax()
    where = {name: float(values[at]).hex() for name, values in inputs.items()}
    assert errors[at] <= ulps, f"{got.values[at]} for {exact[at]}, at {where}"


def exact_values(expression, inputs):
    return MODELS[expression](*(values.astype(np.float64) for values in inputs.values()))


def test_the_table_has_every_operation():
    assert stated_errors().keys() == MODELS.keys()


@pytest.mark.parametrize("expression", MODELS)
def test_the_stated_error_holds(dfc, device, expression):
    inputs = arguments(expression, SAMPLES[device])
    got, exact = evaluate(dfc, device, expression, inputs), exact_values(expression, inputs)
    assert_within(stated_errors()[expression], got, exact, inputs)
    zeros = (exact == 0) & (got.values == 0) & (expression[:3] not in ("max", "min"))
    np.testing.assert_array_equal(np.signbit(got.values[zeros]), np.signbit(exact[zeros]))


@pytest.mark.parametrize("result", ["f16", "bf16"])
@pytest.mark.parametrize("expression", ["x / y", "exp(x)", "exp2(x)", "sigmoid(x)"])
def test_a_rough_form_moves_a_narrow_result_by_one_unit_at_most(dfc, device, expression, result):
    inputs = arguments(expression, SAMPLES[device] // 4)
    got = evaluate(dfc, device, expression, inputs, result)
    assert_within(1, got, exact_values(expression, inputs), inputs)


def test_a_power_is_exact_where_an_f32_can_hold_it(dfc, device):
    bases = np.outer(np.arange(-40, 300), [1, 1 / 8, 2.0**-20]).ravel()
    x, y = (grid.ravel() for grid in np.meshgrid(bases, np.arange(-48, 50) / 2))
    exact = np.power(x, y)
    held = exact == rounded("f32", exact)
    inputs = {"x": x[held], "y": y[held]}
    assert_within(0, evaluate(dfc, device, "pow(x, y)", inputs), exact[held], inputs)


def test_powers_of_two_and_their_logarithms_are_exact(dfc, device):
    exponents = np.arange(-149.0, 128)
    powers = evaluate(dfc, device, "exp2(x)", {"x": exponents})
    np.testing.assert_array_equal(powers.values, np.exp2(exponents))
    logarithms = evaluate(dfc, device, "log2(x)", {"x": np.exp2(exponents)})
    np.testing.assert_array_equal(logarithms.values, exponents)


@pytest.mark.parametrize("exponent", [2, 3, 4])
def test_a_small_constant_power_keeps_the_accuracy_of_pow(dfc, device, exponent):
    inputs = arguments("x", SAMPLES[device] // 4)
    got = evaluate(dfc, device, f"pow(x, {exponent})", inputs)
    assert_within(stated_errors()["pow(x, y)"], got, np.float64(inputs["x"]) ** exponent, inputs)
