dfc: 1
name: bad
inputs:
  x: f32[N, K]
outputs:
  y: f32[N]
tasks:
  i: N
axes:
  k: K
stages:
  - map: |
      y[i] = meann(k: x[i, k])
