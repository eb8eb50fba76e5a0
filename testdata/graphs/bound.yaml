# For tests of bindings. Its steps take tensor maps, views and scalars. `mirror` copies `y` first, and
# `scan` has no tasks if `rows` is 0. The steps of each loop are alike, as layers are.
dfc: 1
name: bound
inputs:
  x: bf16[M, 256]
  w[2]: bf16[256, 256]
  bias: f32[3, 256]
  layer: i32
  factor: f32
  rows: i32
  columns: i32
  start: i32
outputs:
  y: bf16[M, 256]
  totals: f32[8, 256]
  firsts: f32[3, 256]
inouts:
  cache: bf16[2, 2, 64, 256]
checkpoint:
  w[n]: layers.{n}.weight
temps:
  h: bf16[M, 256]
graph:
  - use: ../../examples/gemm.yaml
    bind: {a: x, w: "w[0]", bias: "bias[0]", c: h}
    schedule: &mapped {pipeline: tma}
  - use: ../../examples/gemm.yaml
    bind: {a: h, w: "w[1]", bias: "bias[layer + 1]", c: y}
    schedule: *mapped
  - name: mirror
    tasks: {i: M}
    axes: {j: columns}
    stages: [{map: "y[i, j] = y[i, columns - 1 - j] * factor"}]
    schedule: {nests: whole}
  - name: scan
    bind: {sums: "totals[0 .. rows]"}
    tasks: {i: rows}
    axes: {j: 256}
    stages: [{map: "sums[i, j] = cumsum(j: y[i, j])"}]
  - for: {n: 3}
    steps:
      - name: layer
        bind: {row: "firsts[n]", added: "bias[n]"}
        tasks: {j: columns}
        stages: [{map: "row[j] = y[0, j] * factor + added[j]"}]
        schedule: {nests: whole}
  - for: {n: 2}
    steps:
      - use: ../../examples/gemm.yaml
        bind: {a: "cache[n, 0, 0 .. start + 1]", w: "w[n]", bias: "bias[n]", c: "cache[n, 1, start .. 2 * start + 1]"}
        schedule: *mapped
workload: {M: 256, rows: 8, columns: 256, start: 7}
