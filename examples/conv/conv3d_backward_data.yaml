# The gradient of conv3d_forward.yaml with respect to its image.
dfc: 1
name: conv3d_backward_data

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
  d_out:
    type: ELEM[N, DO, HO, WO, G * K]
    outside: 0
  weight: ELEM[G * K, R, R, R, C]
outputs:
  d_image: ELEM[N, D, H, W, G * C]

tasks:
  n: N
  z: D
  y: H
  x: W
  g: G
  c: C
axes:
  q: R
  r: R
  s: R
  k: K

stages:
  - map: |
      z_from[q] = z + PAD - q * DILATION
      y_from[r] = y + PAD - r * DILATION
      x_from[s] = x + PAD - s * DILATION
      # A tap that falls between two outputs reads outside, and so adds 0.
      plane[q] = where(z_from[q] % STRIDE == 0, z_from[q] // STRIDE, -1)
      row[r] = where(y_from[r] % STRIDE == 0, y_from[r] // STRIDE, -1)
      column[s] = where(x_from[s] % STRIDE == 0, x_from[s] // STRIDE, -1)
      slope[q, r, s, k] = d_out[n, plane[q], row[r], column[s], g * K + k]
      d_image[n, z, y, x, g * C + c] = sum(q, r, s, k: slope[q, r, s, k] * weight[g * K + k, q, r, s, c])

workload:
  N: 8
  D: 32
  H: 32
  W: 32
