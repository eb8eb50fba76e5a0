dfc: 1
name: bad
consts:
  EMPTY: []
  NESTED: [[1, 2], [3, 4]]
  OPEN: [1, N]
  CIRCLE: [1, "CIRCLE[0]"]
  CODES: [0, 0.5]
outputs:
  y: f32[N]
tasks:
  i: N
stages:
  - map: |
      y[i] = CODES + CODES[i, 0] + CODES[i / 2]
