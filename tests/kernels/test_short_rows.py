"""Ragged rows that are many and short share a tile."""

import json

import numpy as np
import pytest
from harness import assert_close
from tensors import Tensor

SPARSE = """\
dfc: 1
name: sparse
inputs:
  first: i32[ROWS + 1]
  column: i32[NNZ]
  value: f32[NNZ]
  x: f32[H, COLS]
outputs:
  y: f32[H, ROWS]
  p: f32[H, NNZ]
tasks: {{h: H, r: ROWS}}
axes:
  e: first[r] .. first[r + 1]
stages:
  - map: |
      s[e] = value[e] * x[h, column[e]]
      {body}
workload: {{H: 2, ROWS: 100000, COLS: 1000, NNZ: 1600000}}
"""
BODIES = {
    "product": "y[h, r] = sum(e: s[e])",
    "argmax": "y[h, r] = argmax(e: s[e])",
    "softmax": "w[e] = exp(s[e] - max(e: s[e])); p[h, e] = w[e] / sum(e: w[e]); y[h, r] = r",
    "narrow": "y[h, r] = sum(e: bf16(value[e]) * bf16(x[h, column[e]])) / max(e: e - first[r] + 1)",
    "expand": "p[h, e] = s[e] + r if e % 3",
}
# On both sides of each team's limit. Of the three tiles, the second is heavy.
LENGTHS = [*[3, 9, 0, 17] * 64, 0, 1, 24, 25, 5, 384, 385, 0, 257, 6200, *[2, 0] * 130, 40, 1]


def sparse(dfc, name):
    return dfc.write(SPARSE.format(body=BODIES[name].replace("; ", "\n      ")))


def arguments():
    random = np.random.default_rng(1)
    first = np.cumsum([2, *LENGTHS])
    value = random.normal(size=first[-1] + 2)
    value[[0, 1, -2, -1, first[260]]] = np.nan
    return {
        "first": Tensor.of("i32", first),
        "column": Tensor.of("i32", random.integers(50, size=len(value))),
        "value": Tensor.of("f32", value),
        "x": Tensor.of("f32", random.normal(size=(2, 50))),
    }


@pytest.mark.parametrize("name", BODIES)
def test_rows_share_a_tile_and_no_values(dfc, device, name):
    program = sparse(dfc, name)
    dfc("compile", program, "-o", "out")
    found = json.loads((dfc.folder / "out" / "sparse.json").read_text())
    assert found["schedule"]["tiles"]["r"]["size"] == 256
    assert found["schedule"]["order"]["longest_first"]
    got = dfc.run(program, device=device, inputs=arguments())
    for tensor, wanted in dfc.run(program, inputs=arguments()).items():
        assert_close(got[tensor], wanted.values)
