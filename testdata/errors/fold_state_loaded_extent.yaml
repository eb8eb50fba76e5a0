dfc: 1
name: bad
inputs:
  x: f32[N, K]
  length: i32[N]
outputs:
  y: f32[N]
tasks:
  i: N
axes:
  k: K
  j: length[i]
stages:
  - partial:
      over: k
      state:
        total[j]: 0
      body: |
        total[j] = total[j] + sum(k: x[i, k] * j)
  - finalize: |
      y[i] = sum(j: total[j])
