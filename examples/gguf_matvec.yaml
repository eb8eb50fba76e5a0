# A matrix in GGUF's Q4_K format times a few vectors. A block of 144 bytes holds 256 weights: two f16
# factors, then a scale and a minimum of 6 bits for each of 8 groups, then the 4-bit levels.
dfc: 1
name: gguf_matvec

consts:
  K: 4096

inputs:
  w: u8[N, K // 256, 144]
  x: f16[M, K]
outputs:
  y: f32[M, N]

tasks:
  i: M
  n: N
axes:
  b: K // 256
  g: 8
  j: 32

functions: |
  def six_bits(g, head, tail): return where(g < 4, head & 63, tail | head >> 6 << 4)

stages:
  - map: |
      tails[b, g] = w[n, b, 12 + g % 4]
      scale[b, g] = f16(unpack(f16, w[n, b, 0]) * six_bits(g, w[n, b, 4 + g % 4], tails[b, g] & 15))
      least[b, g] = f16(unpack(f16, w[n, b, 2]) * six_bits(g, w[n, b, 8 + g % 4], tails[b, g] >> 4))
      level[b, g, j] = unpack(u4, w[n, b, 16 + g // 2 * 32 + j], g % 2)
      weight[b, g, j] = f16(scale[b, g] * level[b, g, j] - least[b, g])
      y[i, n] = sum(b, g, j: x[i, b * 256 + g * 32 + j] * weight[b, g, j])

workload:
  M: 1
  N: 4096
  w[n, b, at]: where(at == 1 or at == 3, 20, (at * at * 7 + b * 101 + n * 31) % 256)
