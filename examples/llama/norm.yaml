# A step of model.yaml: RMS normalization of each row.
dfc: 1
name: norm
consts: {EPS: 1e-5}
inputs:
  x: bf16[M, K]
  gain: bf16[K]
outputs:
  y: bf16[M, K]
tasks: {i: M}
axes: {c: K}
stages:
  - map: |
      y[i, c] = x[i, c] * rsqrt(mean(c: x[i, c] * x[i, c]) + EPS) * gain[c]
workload: {M: 1, K: 576}
