# A step of model.yaml: a linear layer, added to the residual stream.
dfc: 1
name: project_add
inputs:
  x: bf16[M, K]
  w: bf16[N, K]
inouts:
  stream: bf16[M, N]
assume: K % 8 == 0
tasks: {i: M, j: N}
axes: {c: K}
stages:
  - map: |
      stream[i, j] = stream[i, j] + sum(c: x[i, c] * w[j, c])
workload: {M: 1, N: 576, K: 576}
