# A dense SwiGLU block in one launch.
dfc: 1
name: gated_mlp

consts:
  ELEM: bf16
  HIDDEN: 4096
  WIDTH: 14336

inputs:
  x: ELEM[ROWS, HIDDEN]
  w_gate: ELEM[WIDTH, HIDDEN]
  w_up: ELEM[WIDTH, HIDDEN]
  w_down: ELEM[HIDDEN, WIDTH]
outputs:
  y: ELEM[ROWS, HIDDEN]

tasks:
  i: ROWS
axes:
  d: HIDDEN
  f: WIDTH

stages:
  - map:
      over: f
      body: |
        gate[f] = sum(d: x[i, d] * w_gate[f, d])
        up[f] = sum(d: x[i, d] * w_up[f, d])
        act[f] = ELEM(silu(gate[f]) * up[f])
  - reshare: [act]
  - map:
      over: d
      body: |
        y[i, d] = sum(f: act[f] * w_down[d, f])

workload:
  ROWS: 16
