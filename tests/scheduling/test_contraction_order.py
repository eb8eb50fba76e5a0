"""Sums of three or more factors are taken two at a time, and whatever has the shape of a matrix
product is tiled like one."""

import numpy as np
import pytest
from tensors import Tensor

PROGRAM = """\
dfc: 1
name: sample
inputs: {{a: "{type}[M, K]", b: "{type}[K, L]", c: "{type}[L, M]", d: "{type}[M, K]"}}
outputs: {{y: "{result}[M, M]"}}
tasks: {{i: M, j: M}}
axes: {{k: K, l: L, m: M}}
stages:
  - map: "y[i, j] = {value}"
workload: {{M: 2048, K: 512, L: 512}}
"""
EINSUMS = {
    "chain": "sum(k, l: a[i, k] * b[k, l] * c[l, j])",
    "out of order": "sum(k, l: c[l, j] * a[i, k] / 3 * b[k, l] * i)",
    "four": "sum(k, l, m: a[i, k] * b[k, l] * c[l, m] * d[m, j % K])",
}
DISTANCES = {
    "manhattan": "sum(k: abs(a[i, k] - d[j, k]))",
    "euclidean": "sqrt(sum(k: (a[i, k] - d[j, k]) * (a[i, k] - d[j, k])))",
    "weighted": "sum(k: abs(a[i, k] - d[j, k]) * b[k, 0])",
    "weighted product": "sum(k: a[i, k] * d[j, k] * b[k, 0])",
    "chebyshev": "max(k: abs(a[i, k] - d[j, k]))",
    "shortest path": "min(l: b[i % K, l] + c[l, j])",
}


def written(dfc, value, element="f32", result="f32"):
    return dfc.write(PROGRAM.format(value=value, type=element, result=result))


def compiled(compiler, program):
    compiler.compile(program, "-o", "out")
    return compiler.artifact("out/sample.json")


@pytest.mark.parametrize("value", EINSUMS.values(), ids=EINSUMS)
def test_an_einsum_is_a_chain_of_products(dfc, compiler, device, value):
    program = written(dfc, value)
    nests = compiled(compiler, program)["nests"]
    (as_written,) = (one["cost_us"] for one in nests["candidates"] if one["id"] == "as written")
    assert 50 * nests["cost_us"] < as_written
    dfc.check_call(program, {"M": 13, "K": 9, "L": 21}, device=device)


def test_an_einsum_of_integers_is_exact(dfc, device):
    program = written(dfc, EINSUMS["chain"], "i8", "i32")
    dfc.check_call(program, {"M": 13, "K": 40, "L": 21}, device=device)


def test_an_einsum_of_nothing_is_zero_beside_an_infinity(dfc, device):
    shapes = {"a": (2, 0), "b": (0, 3), "c": (3, 2), "d": (2, 0)}
    inputs = {name: Tensor.of("f32", np.full(shape, np.inf)) for name, shape in shapes.items()}
    found = dfc.run(written(dfc, EINSUMS["chain"]), device=device, inputs=inputs)
    assert (found["y"].values == 0).all()


@pytest.mark.parametrize("name", DISTANCES)
def test_all_distances_are_taken_in_blocks(dfc, compiler, device, name):
    program = written(dfc, DISTANCES[name], "bf16" if name == "euclidean" else "f32")
    artifact = compiled(compiler, program)
    tiles = artifact["schedule"]["tiles"]
    assert tiles["i"]["size"] == tiles["j"]["size"] == 128
    assert artifact["resources"]["spill_bytes"] <= 16
    dfc.check_call(program, {"M": 131, "K": 21, "L": 19}, device=device)


SEVERAL = {
    "in one sum": "sum(k: a[i, k] * d[j, k] - d[i, k] * a[j, k])",
    "gated": "sigmoid(sum(k: a[i, k] * d[j, k])) * sum(k: a[i, k] * b[k, j % L])",
    "with a computed factor": "sum(k: a[i, k] * cos(k * j % 7))",
}


@pytest.mark.parametrize("value", SEVERAL.values(), ids=SEVERAL)
def test_a_product_on_fma_gets_a_nest_of_its_own(dfc, compiler, device, value):
    program = written(dfc, value)
    assert len(compiled(compiler, program)["nests"]["kernels"]) >= 2
    dfc.check_call(program, {"M": 131, "K": 21, "L": 19}, device=device)


def test_two_products_in_one_sum_reach_the_tensor_cores(dfc, device):
    program = written(dfc, SEVERAL["in one sum"], "bf16")
    assert "wgmma" in dfc("explain", program).stdout
    dfc.check_call(program, {"M": 70, "K": 24, "L": 1}, device=device)


NARROW = """\
dfc: 1
name: sample
inputs: {a: "f32[B, M, K]", b: "f32[B, K, N]"}
outputs: {y: "f32[B, M, N]"}
tasks: {n: B, i: M, j: N}
axes: {k: K}
assume: [K %% 4 == 0, N %% 4 == 0]
stages:
  - map: "y[n, i, j] = sum(k: a[n, i, k] * b[n, k, j])"
workload: {B: %d, M: %d, N: %d, K: %d}
"""


@pytest.mark.parametrize(
    "sizes", [(1, 32, 8192, 8192), (1, 1000000, 16, 16), (4096, 40, 40, 64), (9000, 16, 16, 512)]
)
def test_a_narrow_product_is_taken_in_blocks(dfc, compiler, device, sizes):
    program = dfc.write(NARROW % sizes)
    nests = compiled(compiler, program)["nests"]
    assert nests["cost_us"] < 2.5 * nests["roofline_cost_us"]
    dfc.check_call(program, {"B": 2, "M": 37, "N": 76, "K": 100}, device=device)
