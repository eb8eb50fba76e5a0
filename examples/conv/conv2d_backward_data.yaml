# The gradient of conv2d_forward.yaml with respect to its image.
dfc: 1
name: conv2d_backward_data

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
  d_out:
    type: ELEM[N, HO, WO, G * K]
    outside: 0
  weight: ELEM[G * K, R, R, C]
outputs:
  d_image: ELEM[N, H, W, G * C]

tasks:
  n: N
  y: H
  x: W
  g: G
  c: C
axes:
  r: R
  s: R
  k: K

stages:
  - map: |
      y_from[r] = y + PAD - r * DILATION
      x_from[s] = x + PAD - s * DILATION
      # A tap that falls between two outputs reads outside, and so adds 0.
      row[r] = where(y_from[r] % STRIDE == 0, y_from[r] // STRIDE, -1)
      column[s] = where(x_from[s] % STRIDE == 0, x_from[s] // STRIDE, -1)
      slope[r, s, k] = d_out[n, row[r], column[s], g * K + k]
      d_image[n, y, x, g * C + c] = sum(r, s, k: slope[r, s, k] * weight[g * K + k, r, s, c])

workload:
  N: 16
  H: 256
  W: 256
