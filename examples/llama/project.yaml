# A step of self_attention.yaml: a linear layer without a bias.
dfc: 1
name: project
inputs:
  x: bf16[M, K]
  w: bf16[N, K]
outputs:
  y: bf16[M, N]
assume: K % 8 == 0
tasks: {i: M, j: N}
axes: {c: K}
stages:
  - map: |
      y[i, j] = sum(c: x[i, c] * w[j, c])
workload: {M: 1, N: 576, K: 576}
