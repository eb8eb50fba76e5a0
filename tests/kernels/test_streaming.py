"""Programs without tensor cores, at the shapes for which the compiler changes how they walk through
memory."""

import json
import re

import numpy as np
import pytest
from harness import EXAMPLES, edited, settings
from tensors import Tensor

ROWS = """\
dfc: 1
name: rows
inputs:
  x: f32[R, N]
  first: i32[R]
outputs:
  y: f32[R, N]
  z: f32[R]
tasks:
  r: R
axes:
  t: first[r] .. N
stages:
  - map: |
      BODY
workload:
  R: 8
  N: 40000
  first: 0
"""

FOLLOWERS = {
    "softmax": """\
        e[t] = exp(x[r, t] - max(t: x[r, t]))
        z[r] = sum(t: e[t])
        y[r, t] = e[t] / sum(t: e[t])""",
    "scaled": "z[r] = sum(t: exp2((x[r, t] - max(t: x[r, t])) * -0.1 / (r + 1)))",
    "weighted": "z[r] = sum(t: (t % 7 + 1) * exp(x[r, t] - max(t: x[r, t])) / (t + 1))",
    "argmax": "z[r] = argmax(t: x[r, t])",
    "argmin": "z[r] = argmin(t: i32(x[r, t]))",
}

SEGMENTS = """\
dfc: 1
name: rows
inputs:
  x: bf16[T, D]
  w: f32[D]
  first: i32[B + 1]
outputs:
  y: f32[B, D]
tasks:
  b: B
axes:
  t: first[b] .. first[b + 1]
  d: D
consts:
  D: 384
stages:
  - map: |
      BODY
workload:
  B: 16
  T: B * 4000
  first[i]: i * 4000
"""

POOLS = {
    "mean": """\
        mean[d] = sum(t: x[t, d]) / max(end(t) - begin(t), 1)
        y[b, d] = mean[d] * rsqrt(sum(d: mean[d] * mean[d]) + 1e-6)""",
    "spread": """\
        spread[d] = max(max(t: x[t, d]) - min(t: x[t, d]), 0)
        y[b, d] = spread[d] / (1 + max(d: spread[d]))""",
    "scored": """\
        s[t] = sum(d: w[d] * x[t, d]) / 8
        e[t] = exp(s[t] - max(t: s[t]))
        y[b, d] = sum(t: e[t] * x[t, d]) / max(sum(t: e[t]), 1)""",
}

MATRIX = """\
dfc: 1
name: rows
inputs:
  x: bf16[M, K]
outputs:
  y: f32[M, K]
  z: f32
axes:
  k: K
  m: M
consts:
  K: 512
stages:
  - map: |
      BODY
workload:
  M: 65536
"""

WHOLE_TENSOR = {
    "by rows": """\
        top = max(m: max(k: abs(x[m, k])))
        z = top
        y[m, k] = x[m, k] / top""",
    "by columns": """\
        top = max(k: max(m: abs(x[m, k])))
        z = top
        y[m, k] = x[m, k] / top""",
    "each row too": """\
        mean[k] = sum(m: x[m, k]) / M
        z = max(k: mean[k])
        y[m, k] = (x[m, k] - mean[k]) / max(k: abs(x[m, k]))""",
}


def rows(body, program=ROWS):
    return edited(program, ("BODY", "\n      ".join(line.strip() for line in body.splitlines())))


def awkward_rows(length):
    x = np.random.default_rng(0).standard_normal((9, length)) * 3
    x[0] = np.arange(length) / 999  # the maximum moves in every chunk
    x[1] = -np.inf
    x[2, :-3] = -np.inf
    x[3, length // 2] = np.inf
    x[4, length // 2] = np.nan
    x[5] = np.nan
    x[6, 700::1500] = 50  # ties
    first = [0, 0, 0, 0, 0, 0, 5, length, length - 1]
    return {"x": Tensor.of("f32", x), "first": Tensor.of("i32", first)}


def artifact(dfc, program, *options):
    dfc("compile", program, "-o", "out", *options)
    return json.loads((dfc.folder / "out" / "rows.json").read_text())


def assert_as_reference(dfc, program, inputs, *options, device):
    wanted = dfc.run(program, inputs=inputs)
    for name, got in dfc.run(program, *options, device=device, inputs=inputs).items():
        np.testing.assert_allclose(got.values, wanted[name].values, rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("policy", ["cyclic", "capacity", "cluster_local"])
@pytest.mark.parametrize("body", FOLLOWERS.values(), ids=FOLLOWERS)
def test_a_reduction_follows_an_extreme(dfc, device, body, policy):
    options = settings("--schedule", {"policy": policy, "tile.t": 256})
    assert_as_reference(dfc, dfc.write(rows(body)), awkward_rows(3001), *options, device=device)


@pytest.mark.parametrize("body", FOLLOWERS.values(), ids=FOLLOWERS)
def test_a_few_long_rows_are_split(dfc, body):
    assert artifact(dfc, dfc.write(rows(body)))["scheduler"]["reduce"] != "none"


@pytest.mark.parametrize("policy", ["capacity", "cluster_local"])
@pytest.mark.parametrize("plan", ["device", "host"])
def test_the_ctas_of_a_split_row_share_its_last_pass(dfc, device, policy, plan):
    options = settings("--schedule", {"policy": policy, "plan": plan, "tile.t": 1024})
    call = settings("--arg", {"R": 3, "N": 60000, "first": [0, 59999, 777]})
    dfc.check(dfc.write(rows(FOLLOWERS["softmax"])), *options, *call, device=device)


@pytest.mark.parametrize("body", [*POOLS.values(), FOLLOWERS["weighted"]], ids=[*POOLS, "weighted"])
def test_no_reduction_of_the_long_axis_is_left_to_a_second_pass(dfc, body):
    dfc.write(rows(body, SEGMENTS if body in POOLS.values() else ROWS), "rows.yaml")
    dfc("compile", "rows.yaml", "-o", "out", "--emit", "index")
    listing = next((dfc.folder / "out").glob("*index*")).read_text()
    assert re.search(r"(sum|reduce_max) t'", listing)
    assert not re.search(r"(sum|reduce_max|reduce_min) t:", listing)


@pytest.mark.parametrize("policy", ["cyclic", "capacity", "cluster_local"])
@pytest.mark.parametrize("body", POOLS.values(), ids=POOLS)
def test_rows_are_pooled_in_parts(dfc, device, body, policy):
    call = settings("--arg", {"T": 1500, "first": [0, 1100, 1100, 1101, 1500]})
    program = dfc.write(rows(body, SEGMENTS))
    dfc.check(program, "--schedule", f"policy={policy}", *call, device=device)


@pytest.mark.parametrize(("extra", "is_split"), [(0, False), (300, False), (100_000, True)])
def test_one_long_segment_among_many_is_split(dfc, extra, is_split):
    text = edited(
        rows("y[b, d] = sum(t: x[t, d])", SEGMENTS),
        ("B: 16\n  T: B * 4000", f"B: 1000\n  T: B * 50 + {extra}"),
        ("i * 4000", f"i * 50 + where(i > 500, {extra}, 0)"),
    )
    assert (artifact(dfc, dfc.write(text))["scheduler"]["reduce"] != "none") == is_split


@pytest.mark.parametrize("policy", ["capacity", "cluster_local"])
@pytest.mark.parametrize("body", WHOLE_TENSOR.values(), ids=WHOLE_TENSOR)
def test_the_last_pass_over_a_matrix_is_shared(dfc, device, body, policy):
    program = dfc.write(rows(body, MATRIX))
    dfc.check_call(program, {"M": 301}, "--schedule", f"policy={policy}", device=device)


@pytest.mark.parametrize("body", WHOLE_TENSOR.values(), ids=WHOLE_TENSOR)
def test_a_shared_last_pass_is_priced_once(dfc, body):
    scheduler = artifact(dfc, dfc.write(rows(body, MATRIX)), "--schedule=nests=whole")["scheduler"]
    costs = {each["id"]: each["cost_us"] for each in scheduler["candidates"] if each["legal"]}
    assert scheduler["policy"] == "capacity"
    assert costs["device.cluster_local.sliced.c8"] < costs["device.cyclic.none"] / 6


def test_a_sum_down_columns_is_split(dfc, device):
    text = edited(
        rows("z[r] = sum(t: x[t, r])"),
        ("x: f32[R, N]", "x: f32[N, R]"),
        ("  y: f32[R, N]\n", ""),
        ("first[r] .. N", "N"),
        ("R: 8", "R: 1000"),
    )
    assert artifact(dfc, dfc.write(text))["scheduler"]["reduce"] != "none"
    dfc.check_call(dfc.write(text), {"R": 300, "N": 700}, device=device)


@pytest.mark.parametrize("element", ["f32", "bf16", "u8", "bool", "i64"])
def test_steps_load_ahead_up_to_the_end_of_a_tensor(dfc, device, element):
    text = edited(
        ROWS,
        ("x: f32[R, N]", f"x: {{type: '{element}[R, N]', outside: 1}}"),
        (
            "  - map: |\n      BODY\n",
            "  - partial:\n      over: t\n      step: 1\n      state: {h: 0}\n      body: |\n"
            "        h = h / 2 + f32(x[r, t]) - f32(x[r, t + 2])\n        y[r, t] = h\n"
            "  - finalize: z[r] = h\n",
        ),
    )
    call = settings("--arg", {"R": 4, "N": 21, "first": [0, 21, 20, 3]})
    dfc.check(dfc.write(text), *call, device=device)


def test_the_warps_of_a_recurrence_do_not_depend_on_its_alignment(dfc):
    def warps(*options):
        dfc("compile", EXAMPLES / "ssm_scan.yaml", "-o", "out", *options)
        return json.loads((dfc.folder / "out" / "ssm_scan.json").read_text())["schedule"]["warps"]

    assert warps("-DD=4096") == warps("-DD=4095") > 1


def test_a_filter_for_each_channel_is_read_in_vectors(dfc, device):
    text = edited(
        rows("y[r, c] = sum(t: x[r + t, c] * w[t, c])"),
        ("x: f32[R, N]", "x: bf16[R + 3, 256]\n  w: bf16[4, 256]"),
        ("y: f32[R, N]\n  z: f32[R]", "y: f32[R, 256]"),
        ("  r: R\n", "  r: R\n  c: 256\n"),
        ("first[r] .. N", "4"),
        ("  N: 40000\n", ""),
    )
    operations = artifact(dfc, dfc.write(edited(text, ("R: 8", "R: 8192"))))["operations"]
    loads = {x["instruction"] for x in operations if x["kind"] == "load"}
    assert loads <= {"ld.global.b64", "ld.global.b128"}
    dfc.check(dfc.write(text), device=device)


def test_a_product_of_f32_matrices_shares_both_factors(dfc):
    text = edited(
        rows("y[r, c] = sum(t: x[r, t] * x[c, t])"),
        ("y: f32[R, N]\n  z: f32[R]", "y: f32[R, R]"),
        ("  r: R\n", "  r: R\n  c: R\n"),
        ("first[r] .. N", "N"),
        ("R: 8\n  N: 40000", "R: 512\n  N: 4096"),
    )
    tiles = artifact(dfc, dfc.write(text))["schedule"]["tiles"]
    assert min(tiles["r"]["size"], tiles["c"]["size"]) >= 4


FIRST_MATCH = """\
dfc: 1
name: first_match
inputs: {flag: "bool[B, 40000]"}
outputs: {set: "i32[B]", clear: "i32[B]"}
tasks: {b: B}
axes: {v: 5 .. 40000}
stages:
  - map: |
      set[b] = argmax(v: flag[b, v])
      clear[b] = argmin(v: flag[b, v])
workload:
  B: 4
  flag[b, v]: where(b < 2, b, (v >= 30001) == b % 2)
"""


def test_the_position_of_a_condition_takes_one_reduction(dfc, device):
    program = dfc.write(FIRST_MATCH)
    got = dfc.run(program, device=device)
    assert list(got["set"].values) == [5, 5, 5, 30001]
    assert list(got["clear"].values) == [5, 5, 30001, 5]
    assert not dfc("compile", program, "--emit", "index").stderr
    assert "reduce_max" not in (dfc.folder / "first_match.index").read_text()
