# What two_loops.tile computes.
dfc: 1
name: two_loops
inputs:
  a: bf16[M, K]
  b: bf16[M, L]
outputs:
  y: f32[M]
assume: [K % 8 == 0, L % 8 == 0]
tasks: {i: M}
axes: {k: K, l: L}
stages:
  - map: |
      y[i] = sum(k: a[i, k]) + sum(l: b[i, l])
schedule: {nests: whole}
workload: {M: 300, K: 456, L: 200}
