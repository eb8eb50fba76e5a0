# A linear layer with MXFP4 weights: two 4-bit floats a byte, the low one first, and a power of two
# for every 32 of a row.
dfc: 1
name: mxfp4_linear

consts:
  K: 4096

inputs:
  x: bf16[M, K]
  codes: u8[N, K // 2]
  scale: f8e8m0[N, K // 32]
  bias: bf16[N]
outputs:
  y: bf16[M, N]

tasks:
  i: M
  n: N
axes:
  k: K

stages:
  - map: |
      weight[k] = bf16(unpack(f4e2m1, codes[n, 0], k) * scale[n, k // 32])
      y[i, n] = sum(k: x[i, k] * weight[k]) + bias[n]

workload:
  M: 16
  N: 14336
