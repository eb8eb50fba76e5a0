dfc: 1
name: bad
include: [lib/absent.yaml, .]
inputs:
  x: f32[N, K]
outputs:
  y: f32[N]
tasks:
  i: N
axes:
  k: K
  j: K
stages:
  - map: |
      y[i] = swish(x[i, 0], BETA)
