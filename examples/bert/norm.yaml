# A step of model.yaml: layer normalization, which gives the next hidden states.
dfc: 1
name: norm
consts: {ELEM: f32, EPS: 1e-12}
inputs:
  summed: ELEM[B, T, K]
  gain: ELEM[K]
  shift: ELEM[K]
outputs:
  hidden: ELEM[B, T, K]
tasks: {b: B, i: T}
axes: {c: K}
stages:
  - map: |
      x[c] = summed[b, i, c]
      hidden[b, i, c] = (x[c] - mean(c: x[c])) * rsqrt(var(c: x[c]) + EPS) * gain[c] + shift[c]
workload: {B: 8, T: 128, K: 384}
