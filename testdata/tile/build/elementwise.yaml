# Only the store has a layout and masks. What it is computed from gets its layout later.
dfc: 1
name: elementwise
inputs: {x: "f32[N]"}
outputs: {y: "f32[N]"}
tasks: {i: N}
stages:
  - map: y[i] = 2 * x[i]
schedule: {warps: 1, tile.i: 32}
