"""What a workload gives arrives as it was written, or is refused."""

import json

import numpy as np
import pytest

EXACT = """
dfc: 1
name: exact
inputs:
  k: i32[2]
  u: u8[2]
  x: {type: "i8[2, 2]", strides: [S, 1]}
  f: f32[N]
  n: i32
outputs: {z: "i64[2]", y: "i8[2, 2]", g: "f32[N]"}
axes: {j: 2, c: 2, i: N}
stages:
  - map: |
      z[j] = k[j] + u[j] + n
      y[j, c] = x[j, c]
      g[i] = f[i]
workload: {k: 0, u: 0, n: 0, N: 3}
"""


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["k[j]=3000000000 + j"], "`k[0]` would be 3000000000, which i32 cannot hold"),
        (["u[j]=255 + j"], "`u[1]` would be 256, which u8"),
        (["u[j]=-j"], "`u[1]` would be -1, which u8"),
        (["k[j]=j / 2"], "`k[1]` would be 0.5, which i32"),
        (["k[j]=j * nan"], "which i32 cannot hold"),
        (["k[j]=1e9 + j"], "f32 arithmetic skips values of i32"),
        (["k=[0, i64(3000000000)]"], "'k' is i32, which cannot hold"),
        (["n=N * 1000000000"], "`n` would be 3000000000, which i32"),
        (["n=3", "N=n / 2"], "`N` would be 1.5, which i64"),
        (["S=0", "x=[[1, 2], [3, 2]]"], "`x[1, 0]` differs from an earlier element"),
        (["S=1", "x[a, b]=a"], "`x[1, 0]` differs from an earlier element"),
    ],
)
def test_a_value_that_an_argument_cannot_hold_is_refused(dfc, entries, message):
    options = [f"--arg={entry}" for entry in entries]
    assert message in dfc("run", dfc.write(EXACT), "--device=ref", *options, status=1).stderr


@pytest.mark.parametrize(
    ("entries", "name", "wanted"),
    [
        (["k[j]=2147483646 + j"], "z", [2147483646, 2147483647]),
        (["u[j]=u8(255 + j)"], "z", [255, 0]),
        (["k[j]=floor(j * 2.5)", "n=N * 2.0"], "z", [6, 8]),
        (["S=0", "x=[[-1, 2], [-1, 2]]"], "y", [[-1, 2], [-1, 2]]),
        (["S=1", "x[a, b]=-a - b"], "y", [[0, -1], [-1, -2]]),
    ],
)
def test_a_value_that_it_can_hold_arrives(dfc, entries, name, wanted):
    options = [f"--arg={entry}" for entry in entries]
    assert dfc.run(dfc.write(EXACT), *options)[name].values.tolist() == wanted


def test_a_file_cannot_give_one_place_two_values(dfc):
    words = [dfc.write(EXACT), "--inputs=x.npy", "--arg=S=0"]
    np.save(dfc.folder / "x.npy", np.int8([[1, 2], [1, 2]]))
    assert dfc.run(*words)["y"].values.tolist() == [[1, 2], [1, 2]]
    np.save(dfc.folder / "x.npy", np.int8([[1, 2], [1, 3]]))
    assert "`x[1, 1]` differs" in dfc("run", *words, status=1).stderr


@pytest.mark.parametrize("text", ["", "\n", "# N: 5\n", "---\n", "null\n", "workload:\n"])
def test_an_empty_workload_file_is_refused(dfc, text):
    words = [dfc.write(EXACT), "--workload", dfc.write(text, "empty.yaml")]
    for command in ("run", "compile"):
        assert "empty.yaml" in dfc(command, *words, status=1).stderr
    dfc.write("{}", "empty.yaml")
    assert len(dfc.run(*words)["g"].values) == 3


@pytest.mark.parametrize("wanted", [[np.nan, np.inf, -np.inf], -np.inf])
def test_the_floats_of_pythons_json_are_read(dfc, wanted):
    workload = dfc.write(json.dumps({"f": wanted}), "python.json")
    got = dfc.run(dfc.write(EXACT), "--workload", workload)["g"].values
    np.testing.assert_array_equal(got, np.broadcast_to(wanted, 3))
