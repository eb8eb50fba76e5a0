# A step of model.yaml: a linear layer, plus the hidden states.
dfc: 1
name: linear_add
consts: {ELEM: f32}
inputs:
  x: ELEM[B, T, K]
  w: ELEM[N, K]
  bias: ELEM[N]
  hidden: ELEM[B, T, N]
outputs:
  summed: ELEM[B, T, N]
assume: K % 8 == 0
tasks: {b: B, i: T, j: N}
axes: {c: K}
stages:
  - map: |
      summed[b, i, j] = sum(c: x[b, i, c] * w[j, c]) + bias[j] + hidden[b, i, j]
workload: {B: 8, T: 128, N: 384, K: 384}
