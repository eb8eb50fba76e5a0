dfc: 1
name: bad
functions:
  - def f(a): return a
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
      y[i] = f(1)
