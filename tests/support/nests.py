"""Programs that become several nests, and what they compute."""

import numpy as np

SPLIT = "--schedule=nests=all"

# Two long sums, which are cut across the SMs, and a pass that uses both.
STANDARDIZE = """\
dfc: 1
name: standardize
inputs:
  x: f32[ROWS, D]
outputs:
  y: f32[ROWS, D]
tasks:
  r: ROWS
axes:
  d: D
stages:
  - map: |
      mean = sum(d: x[r, d]) / D
      spread = sum(d: abs(x[r, d] - mean)) / D
      y[r, d] = (x[r, d] - mean) / (spread + 1)
workload:
  ROWS: 2
  D: 300000
"""

# Each temporary is dead by the time that the next but one is made.
RELAY = """\
dfc: 1
name: relay
inputs:
  x: f32[ROWS, D]
outputs:
  y: f32[ROWS, D]
tasks:
  r: ROWS
axes:
  d: D
stages:
  - map: |
      first = max(d: x[r, d])
      second = max(d: x[r, d] * first)
      third = max(d: x[r, d] * second)
      y[r, d] = x[r, d] + third
workload:
  ROWS: 5
  D: 300
"""

# Its fold is the lead nest, between two that widen and narrow `total`.
NARROW_TOTAL = """\
dfc: 1
name: narrow_total
inputs:
  x: f32[B, T]
  lengths: i32[B]
inouts:
  total: bf16[1]
tasks:
  b: B
axes:
  t: lengths[b]
stages:
  - partial:
      over: t
      state:
        s: 0.0
      body: |
        with trace("sum"):
          s = s + sum(t: x[b, t])
  - reduce: |
      s = left.s + right.s
  - finalize: |
      total[0] += s
workload:
  B: 3
  T: 9000
  lengths: [9000, 0, 77]
"""


def standardized(x):
    centred = x - x.mean(1, keepdims=True)
    return centred / (np.abs(centred).mean(1, keepdims=True) + 1)
