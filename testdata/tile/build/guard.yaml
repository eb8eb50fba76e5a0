# A store under a condition takes that as an operand, and so does a load its subscript.
dfc: 1
name: guard
inputs: {x: "f32[M]", place: "i32[N]"}
outputs: {y: "f32[N]"}
tasks: {i: N}
stages:
  - map: y[i] = x[place[i]] if place[i] >= 0
schedule: {warps: 1, tile.i: 32}
