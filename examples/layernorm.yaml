# Layer normalization. The variance is taken about the mean, so a large offset costs no accuracy.
dfc: 1
name: layernorm

consts:
  D: 4096
  EPS: 1e-5

inputs:
  x: bf16[ROWS, D]
  gain: bf16[D]
  bias: bf16[D]
outputs:
  y: bf16[ROWS, D]

tasks:
  r: ROWS
axes:
  d: D

stages:
  - map: |
      inverse = rsqrt(var(d: x[r, d]) + EPS)
      y[r, d] = (x[r, d] - mean(d: x[r, d])) * inverse * gain[d] + bias[d]

workload:
  ROWS: 5
