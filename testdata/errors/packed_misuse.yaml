dfc: 1
name: bad
inputs:
  levels: u4[N, 8]
  rounded: tf32
  w: u8[N, 8]
  across: {type: "u8[N, 8]", strides: [1, N]}
  flags: bool[N]
outputs:
  y: f32[N]
  scale: f8e8m0[N]
tasks:
  i: N
stages:
  - map: |
      byte = w[i, 0]
      a = unpack(u4, byte, 1)
      b = unpack(u4, across[i, 0], 1)
      c = unpack(u4, flags[i])
      d = unpack(u4, w[i, 0], 0.5)
      e = unpack(w[i, 0], 1)
      f = unpack(u4)
      g = bitcast(f4e2m1, w[i, 0])
      scale[i] += 1
