# A matrix of 4-bit weights times a vector. A byte holds two weights, the low half first, each
# offset by 8; every GROUP of a row shares a scale.
dfc: 1
name: int4_matvec

consts:
  K: 4096
  GROUP: 128

inputs:
  packed: u8[N, K // 2]
  scale: f16[N, K // GROUP]
  x: f16[K]
outputs:
  y: f32[N]

tasks:
  n: N
axes:
  k: K

stages:
  - map: |
      level[k] = unpack(u4, packed[n, 0], k) - 8
      y[n] = sum(k: level[k] * scale[n, k // GROUP] * x[k])

workload:
  N: 37
