# Grouped 2-D convolution, channels last.
dfc: 1
name: conv2d_forward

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
  HO: (H + 2 * PAD - SPAN) // STRIDE + 1
  WO: (W + 2 * PAD - SPAN) // STRIDE + 1

inputs:
  image:
    type: ELEM[N, H, W, G * C]
    outside: 0
  weight: ELEM[G * K, R, R, C]
outputs:
  out: ELEM[N, HO, WO, G * K]

tasks:
  n: N
  y: HO
  x: WO
  g: G
  k: K
axes:
  r: R
  s: R
  c: C

stages:
  - map: |
      row[r] = y * STRIDE + r * DILATION - PAD
      column[s] = x * STRIDE + s * DILATION - PAD
      pixel[r, s, c] = image[n, row[r], column[s], g * C + c]
      out[n, y, x, g * K + k] = sum(r, s, c: pixel[r, s, c] * weight[g * K + k, r, s, c])

workload:
  N: 16
  H: 256
  W: 256
