"""The rules of docs/language.md, each on a small program run by the reference evaluator."""

import math
import re

import numpy as np
import pytest
from harness import ROOT, assert_close, edited
from tensors import Tensor

INF, NAN = math.inf, math.nan

PROGRAM = """\
dfc: 1
name: rules
consts:
  ELEM: bf16
  RESULT: f32
  NONE: i32(-1)
inputs:
  x: f32[6]
  half: ELEM[2]
  k: i32[6]
  byte: i8[2]
  two: i32
  scale: f32
outputs:
  y: RESULT[2]
tasks:
  i: 2
axes:
  t: 6
  u: 2 .. 5
  none: 3 .. 1
  d: 2
workload:
  x: [1, 5, -2, 5, 0.5, nan]
  half: [1.5, 256]
  k: [7, -7, 2147483647, 0, 3, -1]
  byte: [-128, 127]
  two: 2
  scale: 0.25
stages:
"""


def run(dfc, stages, *options, status=0):
    program = dfc.write(PROGRAM + stages)
    if status:
        return dfc("run", program, "--device=ref", *options, status=status).stderr
    return dfc.run(program, *options)["y"].values


def value_of(dfc, expression, result):
    return run(dfc, f"- map: |\n    y[i] = {expression}\n", f"-DRESULT={result}")[0]


@pytest.mark.parametrize(
    "expression",
    [
        "1 + two * 3 - 4 // two",
        "-7 // two",
        "-7 % two * 3",
        "7 % -two",
        "two - 3 - 4",
        "1 << two + 1",
        "-17 >> two",
        "6 & 3 << two | 1 ^ 3 & two",
        "two | 1 == 3",
        "~two + 1",
        "not two == 3",
        "not two > 1 or two > 0 and two > 1",
        "1 < two < 2",
        "(1 < two) < 2",
        "3 > two >= 2 != 1",
        "(two > 1) + (two > 0)",
        "0x10 + 0b11 + 0o7 + 1_000 * two",
    ],
)
def test_operators_are_pythons(dfc, expression):
    assert value_of(dfc, expression, "i64") == eval(expression, {"two": 2})


INTEGERS = {
    "k[2] * k[2]": (2**31 - 1) ** 2,
    "byte[0] - byte[1]": -255,
    "k[0] // k[3] + k[0] % k[3]": 0,
    "k[1] >> 64": -1,
    "k[0] << k[5]": 0,
    "i32(k[2] + 1)": -(2**31),
    "u8(k[1])": 249,
    "i32(-x[4] * 5)": -2,
    "i8(x[1] * 100)": 127,
    "u8(x[2])": 0,
    "i32(x[5])": 0,
    "bitcast(i32, x[0])": 0x3F800000,
    "bitcast(u8, f8e4m3(x[0]))": 0x38,
    "two and k[0]": 1,
    "floor(k[1])": -7,
    "sum(none: k[none])": 0,
    "max(none: k[none])": -(2**63),
    "min(none: k[none])": 2**63 - 1,
    "argmax(none: x[none]) + argmin(none: 1)": -2,
    "argmax(t: x[t])": 1,
    "argmax(u: x[u])": 3,
    "argmin(u: scale)": 2,
    "sum(u: 1) * sum(u, d: u)": 54,
    "sum(t: x[t] > 1)": 2,
    "sum(d: byte[d] * byte[d])": 128**2 + 127**2,
    "sum(u: cumsum(u: u))": 2 + 5 + 9,
    "10 * begin(u) + end(u)": 25,
    "end(none) - begin(none)": 0,
    "k[k[4] + 1]": 3,
    "i < 0 and x[99] > 0": 0,
    "i >= 0 or x[99] > 0": 1,
    "where(i < 0, k[99], 4)": 4,
}

FLOATS = {
    "k[0] / two": 3.5,
    "k[0] / k[3]": INF,
    "x[1] // -2 + x[1] % -2": -4,
    "x[0] + 16777216 - 16777216": 0,
    "half[0] + half[1]": 257.5,
    "ELEM(half[0] + half[1])": 258,
    "bf16(x[0] + 256)": 256,
    "bf16(x[0] + 258)": 260,
    "f16(x[0] * 1e5)": INF,
    "f8e4m3(x[0] * 1e5)": 448,
    "f8e5m2(x[2] * inf)": -57344,
    "where(i < 0, half[0], 0.3)": 0.30078125,
    "max(x[5], 2) + min(3, x[5])": 5,
    "max(t: x[t]) + min(t: x[t])": 3,
    "sum(t: x[t])": NAN,
    "max(none: x[none])": -INF,
    "min(none: x[none])": INF,
    "lowest": np.finfo(np.float32).min,
    "f16(lowest)": -65504,
    "exp(x[1] * lowest - x[1] * lowest)": 1,
    "round(x[4]) + round(3 * x[4])": 2,
    "pow(two, 10)": 1024,
    "bitcast(f32, two << 29)": 2,
}


@pytest.mark.parametrize("expression", INTEGERS)
def test_integer_rules(dfc, expression):
    assert value_of(dfc, expression, "i64") == INTEGERS[expression]


@pytest.mark.parametrize("expression", FLOATS)
def test_float_rules(dfc, expression):
    np.testing.assert_equal(value_of(dfc, expression, "f32"), np.float32(FLOATS[expression]))


def test_a_value_that_is_only_passed_on_keeps_its_bits(dfc):
    signalling = Tensor("bf16", np.array([0x7F81, 0xFFA5], np.uint16))
    stages = "- map: |\n    h[d] = half[d]\n    y[i] = where(two > 0, ELEM(h[i]), 0)\n"
    y = dfc.run(dfc.write(PROGRAM + stages), "-DRESULT=bf16", inputs={"half": signalling})["y"]
    assert y.bits.tolist() == [0x7F81, 0xFFA5]


def fold(state, body, merge=None, final="s", over="u", more=""):
    def lines(text):
        return "".join(f"        {line}\n" for line in text.split("; "))

    states = "".join(f"      {entry}\n" for entry in state.split("; "))
    text = f"- partial:\n    over: {over}\n{more}    state:\n{states}    body: |\n{lines(body)}"
    text += f"- reduce: |\n{lines(merge)}" if merge else ""
    return text + f"- finalize: |\n{lines(f'y[i] = {final}')}"


STEPPED = "    step: 1\n"
PLUS = "s = left.s + right.s"
STAGES = {
    "brackets_continue_a_line": ("- map: |\n    y[i] = (1 +  # one\n  \n     i)\n", [1, 2]),
    "a_guard_reads_no_value": ("- map: y[i] = x[6 * i] if i < 1\n", [1, 0]),
    "a_store_covers_its_axes": ("- map: y[u - 2] = u if i == 0 and u < 4\n", [2, 3]),
    "yaml_words_are_names": ("- map: |\n    on = 1\n    n = on\n    y[i] = n\n", [1, 1]),
    "functions_reserve_no_names": ("- map: |\n    max = max(i, 0)\n    y[i] = max\n", [0, 1]),
    "only_what_is_needed_is_read": (
        "- map: |\n    next[t] = x[t + 1]\n    y[i] = next[i]\n",
        [5, -2],
    ),
    "a_temporary_keeps_its_axis_range": ("- map: |\n    s[u] = u\n    y[i] = s[3 + i]\n", [3, 4]),
    "a_later_stage_may_reuse_a_name": (
        "- map: s = i + 1\n- map: s = 3 * s\n- map: y[i] = s\n",
        [3, 6],
    ),
    "a_trace_may_span_stages": (
        "- map: |\n    trace_begin('all', payload=i)\n    with trace('one'):\n      s = i\n"
        "- map: |\n    y[i] = s\n    trace_end('all')\n",
        [0, 1],
    ),
    "later_lines_see_new_state": (
        fold("s: 0; r: 0", "s = s + u; r = r + s", final="r", more=STEPPED),
        [16, 16],
    ),
    "state_is_f32": (fold("s: 0", "s += sum(u: 0.5)", PLUS), [1.5, 1.5]),
    "a_cast_types_the_state": (fold("s: NONE", "s = s + 1.5", more=STEPPED), [2, 2]),
    "a_loaded_state_is_f32": (fold("s: half[1]", "s = s + 0.25", more=STEPPED), [256.75] * 2),
    "finalize_runs_over_nothing": (fold("s: 7", "s = x[99]", over="none", more=STEPPED), [7, 7]),
    "left_is_the_earlier_part": (
        fold(
            "s: NONE",
            "s = where(s < 0, u, s)",
            "s = where(left.s < 0, right.s, left.s)",
            "s",
            "u",
            STEPPED,
        ),
        [2, 2],
    ),
    "a_later_stage_sees_the_whole_axis": (
        fold("s: 0", "s += sum(u: u)", PLUS, final="s + sum(u: 10)"),
        [39, 39],
    ),
    # Lawful folds that careless made-up data would reject.
    "a_maximum_may_start_at_minus_infinity": (
        fold("s: -inf", "s = max(s, max(u: x[u]))", "s = max(left.s, right.s)"),
        [5, 5],
    ),
    "a_maximum_of_sizes_may_start_at_zero": (
        fold("s: 0", "s = max(s, max(u: abs(x[u])))", "s = max(left.s, right.s)"),
        [5, 5],
    ),
    "a_product_starts_at_one": (
        fold("s: 1", "s = s * u", "s = left.s * right.s", more=STEPPED),
        [24, 24],
    ),
    "a_factor_may_need_negative_data": (
        fold("s: 0", "s += sqrt(-2 * x[2]) * sum(u: u)", PLUS),
        [18, 18],
    ),
}


@pytest.mark.parametrize("name", STAGES)
def test_statement_and_stage_rules(dfc, name):
    stages, wanted = STAGES[name]
    assert run(dfc, stages).tolist() == wanted
    dfc.check(dfc.folder / "program.yaml", device="ref")


def test_a_fold_may_divide_by_the_difference_of_two_scalars(dfc):
    stages = fold("s: 0", "s += sum(u: u) / (top - scale)", PLUS)
    program = dfc.write(edited(PROGRAM, ("outputs:", "  top: f32\noutputs:")) + stages)
    assert dfc.run(program, "--arg=top=1")["y"].values.tolist() == [12, 12]


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("- map: |\n    s[u] = u\n    y[i] = s[i]\n", "read at u = 0, outside the range 2 .. 5"),
        (fold("s: 0", "p[u] = u; s += sum(u: p[end(u)])"), "read at u = 5, outside the chunk"),
    ],
)
def test_a_temporary_is_read_within_its_bounds(dfc, stages, message):
    assert message in run(dfc, stages, status=1)


def test_outside_drops_stores_and_gives_reads_a_value(dfc):
    padded = edited(
        PROGRAM,
        ("  x: f32[6]", "  x: {type: 'f32[6]', outside: 9}"),
        ("  y: RESULT[2]", "  y: {type: 'f32[2]', outside: 0}"),
    )
    y = dfc.run(dfc.write(padded + "- map: y[i + 1] = x[i - 1]\n"))["y"]
    assert y.values.tolist() == [0, 9]


def test_a_written_scalar_is_a_tensor_without_dimensions(dfc):
    program = edited(PROGRAM, ("outputs:\n  y: RESULT[2]", "inouts:\n  y: f32"))
    y = dfc.run(dfc.write(program + "- map: y += i + 1\n"), "--arg=y=10")["y"]
    assert (y.bits.shape, y.values) == ((), 13)


def test_the_manuals_first_program_runs(dfc):
    manual = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
    inputs, outputs = dfc.run_workload(dfc.write(re.search(r"```yaml\n(.*?)```", manual, re.S)[1]))
    x = inputs["x"].values
    assert_close(outputs["y"], x / np.sqrt(np.mean(x * x, axis=1, keepdims=True)))


def test_every_spelling_compiles_to_the_same_files(dfc):
    def files(program):
        dfc("compile", program, "-o", program.name)
        return {path.name: path.read_bytes() for path in (dfc.folder / program.name).iterdir()}

    clean, *others = sorted((ROOT / "testdata" / "spellings").iterdir())
    wanted = files(clean)
    assert len(wanted) == 3 and others
    for program in others:
        assert files(program) == wanted, program.name
