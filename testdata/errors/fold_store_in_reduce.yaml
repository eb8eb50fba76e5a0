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
  - partial:
      over: k
      state:
        total: 0
      body: |
        total = total + sum(k: x[i, k])
  - reduce: |
      total = left.total + right.total
      y[i] = total
