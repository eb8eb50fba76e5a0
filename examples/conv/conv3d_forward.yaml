# Grouped 3-D convolution, channels last.
dfc: 1
name: conv3d_forward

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
  weight: ELEM[G * K, R, R, R, C]
outputs:
  out: ELEM[N, DO, HO, WO, G * K]

tasks:
  n: N
  z: DO
  y: HO
  x: WO
  g: G
  k: K
axes:
  q: R
  r: R
  s: R
  c: C

stages:
  - map: |
      plane[q] = z * STRIDE + q * DILATION - PAD
      row[r] = y * STRIDE + r * DILATION - PAD
      column[s] = x * STRIDE + s * DILATION - PAD
      pixel[q, r, s, c] = image[n, plane[q], row[r], column[s], g * C + c]
      out[n, z, y, x, g * K + k] = sum(q, r, s, c: pixel[q, r, s, c] * weight[g * K + k, q, r, s, c])

workload:
  N: 8
  D: 32
  H: 32
  W: 32
