# A feed-forward layer's activation with dropout. The same seed gives the same mask on any device, so a
# backward pass computes it again and nothing is stored for it.
dfc: 1
name: dropout

consts:
  D: 4096

functions: |
  def dropout(x, rate, seed, place):
      return where(random(seed, place) < rate, 0, x / (1 - rate))

inputs:
  x: bf16[ROWS, D]
  rate: f32
  seed: i64
outputs:
  y: bf16[ROWS, D]

tasks:
  r: ROWS
  d: D

stages:
  - map: |
      y[r, d] = dropout(gelu(x[r, d]), rate, seed, r * D + d)

workload:
  ROWS: 8
  rate: 0.1
  seed: 1234
