"""Where a call's arguments come from: tensor files, --arg, the workload, and seeded randomness."""

import numpy as np
import pytest
from harness import EXAMPLES, FEATURES, assert_close, edited
from tensors import NUMBERS, Tensor

GATHER = """\
dfc: 1
name: gather
inputs:
  x: f32[N]
  at: i32[M + 1]
  gain: f32
outputs:
  y: f32[M]
assume:
  - gain != 7
tasks:
  i: M
stages:
  - map: |
      y[i] = gain * x[at[i]] if i != 1
workload:
  gain: 2
  x[i]: at[0] + i
  N: 2 * M
  at: [5, 4, 3, 0]
"""
X = Tensor.of("f32", [10, 20, 30])


def gather(dfc, *options, edits=(), inputs=None):
    return dfc.run(dfc.write(edited(GATHER, *edits)), *options, inputs=inputs)["y"].values.tolist()


def refusal(dfc, *options, edits=(), inputs=None):
    given = dfc.inputs_option(inputs) if inputs else []
    program = dfc.write(edited(GATHER, *edits))
    return dfc("run", program, "--device=ref", *given, *options, status=1).stderr


def test_entries_may_come_in_any_order(dfc):
    assert gather(dfc) == [20, 0, 16]


def test_a_file_wins_over_the_workload_and_arg_over_both(dfc):
    inputs = {"x": X, "at": Tensor.of("i32", [2, 0]), "gain": Tensor.of("f64", 0.5)}
    assert gather(dfc, inputs=inputs) == [15]
    assert gather(dfc, "--arg=gain=3", inputs=inputs) == [90]
    assert gather(dfc, "--arg=at=[0, 0, 1, 0]", inputs=inputs) == [5, 0, 10]


def test_a_list_overrules_only_the_sizes_of_an_earlier_source(dfc):
    sized = [("  gain: 2\n", "  gain: 2\n  M: 3\n")]
    dfc.write("at: [1, 0]", "shorter.yaml")
    assert gather(dfc, "--workload=shorter.yaml", edits=sized) == [4]
    dfc.write("M: 2", "other.yaml")
    assert "`at` has the shape [4], but" in refusal(dfc, "--workload=other.yaml")
    contradiction = [("  gain: 2\n", "  gain: 2\n  M: 2\n")]
    assert "`at` has the shape [4], but" in refusal(dfc, edits=contradiction)


def test_a_given_output_keeps_what_is_not_stored(dfc):
    assert gather(dfc, inputs={"y": X}) == [20, 20, 16]


def test_saved_inputs_make_the_same_call(dfc):
    inputs, outputs = dfc.run_workload(FEATURES / "strides.yaml", "--data-seed=5")
    assert_close(dfc.run(FEATURES / "strides.yaml", inputs=inputs)["y"], outputs["y"])


@pytest.mark.parametrize(
    ("options", "edits", "inputs", "message"),
    [
        ([], [("  gain: 2\n", "")], None, "nothing gives the scalar `gain` a value"),
        ([], [("  N: 2 * M\n", "")], None, "nothing gives the size `N` a value"),
        ([], [("N: 2 * M", "N: N + 1")], None, "gives `N` in terms of itself"),
        ([], [("at[0] + i", "x[0]")], None, "gives `x` in terms of itself"),
        ([], [("at[0] + i", "at[i]")], None, "`at[4]` is read, outside the shape [4]"),
        (["--arg=N=2 - M"], [], None, "the size `N` would be -1"),
        (["--arg=N=1 << 30"], [], None, "dimension 0 of `x` would be 1073741824"),
        (["--arg=M=5"], [], None, "`at` has the shape [4], but"),
        (["--arg=gain=7"], [], None, "break the assumption `gain != 7`"),
        ([], [], {"x": Tensor.of("f16", [1])}, "`x` is f16, but the program takes f32"),
        ([], [], {"x": Tensor.of("f64", [1])}, "`x` has the type f64"),
        ([], [], {"x": Tensor.of("f32", [[1]])}, "the program takes 1 dimension"),
        ([], [], {"gain": X}, "a scalar has no dimensions"),
        ([], [], {"N": Tensor.of("f32", 1.5)}, "does not fit"),
        ([], [], {"gains": X}, "did you mean `gain`?"),
        ([], [], {"at": Tensor.of("i32", [0, 0]), "y": X}, "`y` has the shape [3], but"),
    ],
)
def test_arguments_that_cannot_work_are_named(dfc, options, edits, inputs, message):
    assert message in refusal(dfc, *options, edits=edits, inputs=inputs)


def test_random_tensors_are_seeded_and_standard_normal(dfc):
    def draw(seed):
        program = FEATURES / "every_type.yaml"
        inputs, _ = dfc.run_workload(program, "--arg=N=20000", f"--data-seed={seed}")
        return {name: tensor.values for name, tensor in inputs.items() if name != "N"}

    first, again, other = draw(1), draw(1), draw(2)
    for name, values in first.items():
        assert (values == again[name]).all()
        assert (values != other[name]).any()
        if values.dtype == np.float64:
            assert abs(values.mean()) < 0.04
            assert abs(values.std() - 1) < 0.04
    assert len(set(first["in_u8"])) == 256
    assert set(first["in_bool"]) == {False, True}


def test_random_subscripts_are_valid(dfc):
    program = dfc.write(edited(GATHER, ("at: [5, 4, 3, 0]", "M: 500")))
    at = dfc.run_workload(program)[0]["at"].values
    assert 0 <= at.min() < 100 and 900 < at.max() < 1000


def test_strides_left_out_are_the_least_that_meet_the_assumptions(dfc):
    defines = ["-DF=13", "-DLAYERS=2", "-DBIG=5", "-DSMALL=3"]
    inputs, _ = dfc.run_workload(EXAMPLES / "ring_copy.yaml", *defines, "--arg=WINDOW_ROW=40")
    names = ["CACHE_ROW", "CACHE_LAYER", "WINDOW_ROW", "WINDOW_LAYER"]
    assert [inputs[name].values for name in names] == [16, 80, 40, 120]


@pytest.mark.parametrize("type_name", NUMBERS)
def test_every_code_of_a_narrow_float_is_read_as_its_number(dfc, type_name):
    bits = np.arange(2 * len(NUMBERS[type_name])).astype(Tensor.of(type_name, 0).bits.dtype)
    x = Tensor(type_name, bits.reshape(16, -1))
    program = dfc.write(edited((EXAMPLES / "transpose.yaml").read_text(), ("y: ELEM", "y: f32")))
    y = dfc.run(program, f"-DELEM={type_name}", inputs={"x": x})["y"]
    np.testing.assert_array_equal(y.values, x.values.T)


@pytest.mark.parametrize("options", [["-DB=2"], ["-DMAX_PAGES=1"], ["-DPAGES=0"]])
def test_a_workload_that_a_define_contradicts_still_compiles(dfc, options):
    dfc("compile", EXAMPLES / "gqa_decode.yaml", "-DHKV=1", *options)
    assert (dfc.folder / "gqa_decode.cubin").stat().st_size > 0
