# The gradient of conv2d_forward.yaml with respect to its weight: few tasks, each a long sum.
dfc: 1
name: conv2d_backward_weight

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
  d_out: ELEM[N, HO, WO, G * K]
outputs:
  d_weight: ELEM[G * K, R, R, C]

tasks:
  g: G
  k: K
  r: R
  s: R
  c: C
axes:
  n: N
  y: HO
  x: WO

stages:
  - map: |
      row[y] = y * STRIDE + r * DILATION - PAD
      column[x] = x * STRIDE + s * DILATION - PAD
      pixel[n, y, x] = image[n, row[y], column[x], g * C + c]
      d_weight[g * K + k, r, s, c] = sum(n, y, x: d_out[n, y, x, g * K + k] * pixel[n, y, x])

workload:
  N: 16
  H: 256
  W: 256
