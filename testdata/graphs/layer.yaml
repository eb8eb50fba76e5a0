dfc: 1
name: layer
inputs:
  x: f32[N]
  bias: f32[N]
  factor: f32
outputs:
  y: f32[N]
temps:
  scaled: f32[N]
graph:
  - use: times.yaml
    bind: {y: scaled}
  - use: add.yaml
    bind: {a: scaled, b: bias, c: y}
workload:
  N: 100
  factor: 2
