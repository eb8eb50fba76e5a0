dfc: 1
name: layers
consts:
  L: 3
  SIGNS: [1, -1]
functions: |
  def twice(x): return 2 * x
inputs:
  x: f32[N]
  bias[L]: f32[N]
  gain: f32[L, N]
outputs:
  y: f32[N]
temps:
  h: f32[L + 1, N]
  shifted: f32[N]
assume: N % 4 == 0
graph:
  - use: times.yaml
    bind: {factor: 1, y: "h[0]"}
  - for: {n: L}
    steps:
      - use: layer.yaml
        bind: {x: "h[n]", bias: "bias[n]", factor: n + 1, y: shifted}
      - name: gate
        bind: {out: "h[n + 1]"}
        tasks: {i: N}
        stages:
          - map: out[i] = twice(shifted[i]) * gain[n, i] * SIGNS[n % 2]
  - use: add.yaml
    bind: {a: "h[L, 0 .. N // 2]", b: "h[L, N // 2 .. 2 * (N // 2)]", c: "y[0 .. N // 2]"}
  - use: times.yaml
    bind: {x: "h[1, N // 2 .. N]", factor: 1, y: "y[N // 2 .. N]"}
workload:
  N: 12
