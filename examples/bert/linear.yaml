# A step of model.yaml: a linear layer on the hidden states, perhaps with GELU.
dfc: 1
name: linear
consts: {ELEM: f32, GELU: 0}
inputs:
  hidden: ELEM[B, T, K]
  w: ELEM[N, K]
  bias: ELEM[N]
outputs:
  y: ELEM[B, T, N]
assume: K % 8 == 0
tasks: {b: B, i: T, j: N}
axes: {c: K}
stages:
  - map: |
      z = sum(c: hidden[b, i, c] * w[j, c]) + bias[j]
      y[b, i, j] = where(GELU, gelu(z), z)
workload: {B: 8, T: 128, N: 384, K: 384}
