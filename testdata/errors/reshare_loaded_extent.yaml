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
  k: length[i]
stages:
  - map:
      over: k
      body: |
        s[k] = x[i, k % K]
  - reshare: [s]
  - map: |
      y[i] = sum(k: s[k])
