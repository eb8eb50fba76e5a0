# What three_roles.tile computes.
dfc: 1
name: three_roles
inputs:
  a: bf16[M, K]
  b: bf16[N, K]
outputs:
  c: f32[M, N]
assume: [K % 8 == 0]
tasks: {i: M, j: N}
axes: {k: K}
stages:
  - map: |
      c[i, j] = sum(k: a[i, k] * b[j, k])
schedule: {nests: whole}
workload: {M: 130, N: 70, K: 296}
