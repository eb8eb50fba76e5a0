"""Temporaries over ragged task ranges, which share a dimension where the ranges cannot overlap."""

import re

import pytest

EXPERTS = """\
dfc: 1
name: experts
inputs:
  x: bf16[T, D]
  w_in: bf16[E, F, D]
  w_out: bf16[E, D, F]
  first: i32[E + 1]
  route: i32[T]
outputs: {{y: "{shape}"}}
tasks: {{e: E, i: "first[e] .. first[e + 1]"}}
axes: {{d: D, f: F}}
consts: {{D: {hidden}, F: {width}}}
stages:
  - map: |
      act[f] = bf16(silu(sum(d: x[route[i], d] * w_in[e, f, d])))
      result[d] = sum(f: act[f] * w_out[e, d, f])
      {store}
workload: {workload}
"""

SMALL = '{T: 150, E: 5, first: [3, 80, 80, 81, 140, 147], "route[r]": "(7 * r + 3) % 150"}'
# The last range runs over the first three.
OVERLAPPING = '{T: 150, E: 4, first: [0, 70, 100, 20, 150], "route[r]": r}'

SAMPLING = """\
dfc: 1
name: best
inputs: {logits: "f32[T, V]", bias: "f32[B, V]", first: "i32[B + 1]"}
outputs: {token: "i32[T, 3]"}
tasks: {b: B, i: "first[b] .. first[b + 1]"}
axes: {v: V, k: 3}
stages:
  - map: |
      token[i, k] = argtopk(v: logits[i, v] + bias[b, v], k)
workload: {B: 3, T: 5, V: 40000, first: [0, 2, 2, 5]}
"""


def experts(dfc, store, workload, shape="f32[T, D]", hidden=64, width=96):
    return dfc.write(
        EXPERTS.format(store=store, workload=workload, shape=shape, hidden=hidden, width=width)
    )


def temporaries(dfc, program, *options):
    dfc("compile", program, "-o", "out", "--emit", "schedule", *options)
    listing = next((dfc.folder / "out").glob("*.schedule")).read_text()
    return re.findall(r"^temporary \w+ (\w+\[.*?\])", listing, re.MULTILINE)


def test_plain_experts_become_two_products(dfc):
    workload = '{T: 16384, E: 32, "first[e]": 512 * e, "route[r]": r}'
    program = experts(dfc, "y[route[i], d] = result[d]", workload, hidden=2048, width=1024)
    assert temporaries(dfc, program) == ["bf16[T, 1024]"]


@pytest.mark.parametrize("row", ["i", "route[i]"])
def test_packed_ranges_share_a_temporary(dfc, device, row):
    program = experts(dfc, f"y[{row}, d] = result[d]", SMALL)
    assert temporaries(dfc, program, "--schedule", "nests=all") == ["bf16[T, 96]"]
    dfc("check", program, "--device", device, "--schedule", "nests=all")


@pytest.mark.parametrize(
    ("store", "shape"),
    [
        ("y[e, i, d] = result[d]", "f32[E, T, D]"),
        ("y[i, d] += result[d]", "f32[T, D]"),
        ("y[i, d] = result[d] if e < 3", "f32[T, D]"),
    ],
)
def test_ranges_that_may_overlap_share_none(dfc, device, store, shape):
    program = experts(dfc, store, OVERLAPPING, shape)
    assert "bf16[T, 96]" not in temporaries(dfc, program, "--schedule", "nests=all")
    dfc("check", program, "--device", device, "--schedule", "nests=all")


def test_long_packed_rows_are_ranked_in_parts(dfc, device):
    program = dfc.write(SAMPLING)
    shapes = temporaries(dfc, program)
    assert shapes
    assert all("[T" in shape for shape in shapes)
    dfc("check", program, "--device", device)


@pytest.mark.parametrize("bounds", ["first[b] .. first[b + 1]", "first[b] .. first[b] + 2"])
def test_a_few_rows_of_a_pool_get_no_temporary_as_large_as_the_pool(dfc, bounds):
    text = SAMPLING.replace("first[b] .. first[b + 1]", bounds).replace("T: 5,", "T: 10000,")
    assert not any("[T" in shape for shape in temporaries(dfc, dfc.write(text)))
