# The gradient of conv3d_forward.yaml with respect to its weight: few tasks, each a long sum.
dfc: 1
name: conv3d_backward_weight

consts:
  ELEM: bf16
  G: 2        # groups
  C: 64       # input channels per group
  K: 64       # output channels per group
  R: 3        # the filter's taps along each side
  PAD: 1
  STRIDE: 1
  DILATION: 1
  SPAN: (R - 1) * DILATION + 1
  DO: (D + 2 * PAD - SPAN) // STRIDE + 1
  HO: (H + 2 * PAD - SPAN) // STRIDE + 1
  WO: (W + 2 * PAD - SPAN) // STRIDE + 1

inputs:
  image:
    type: ELEM[N, D, H, W, G * C]
    outside: 0
  d_out: ELEM[N, DO, HO, WO, G * K]
outputs:
  d_weight: ELEM[G * K, R, R, R, C]

tasks:
  g: G
  k: K
  q: R
  r: R
  s: R
  c: C
axes:
  n: N
  z: DO
  y: HO
  x: WO

stages:
  - map: |
      plane[z] = z * STRIDE + q * DILATION - PAD
      row[y] = y * STRIDE + r * DILATION - PAD
      column[x] = x * STRIDE + s * DILATION - PAD
      pixel[n, z, y, x] = image[n, plane[z], row[y], column[x], g * C + c]
      d_weight[g * K + k, q, r, s, c] = sum(n, z, y, x: d_out[n, z, y, x, g * K + k] * pixel[n, z, y, x])

workload:
  N: 8
  D: 32
  H: 32
  W: 32
