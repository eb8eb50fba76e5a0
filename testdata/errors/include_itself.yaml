dfc: 1
name: bad
include: include_itself.yaml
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
      y[i] = 1
