# Adds each request's own low-rank adapter to a projection. Request b has the rows from first[b] on.
dfc: 1
name: lora

consts:
  ELEM: bf16
  IN: 4096
  OUT: 4096
  RANK: 16

inputs:
  x: ELEM[ROWS, IN]
  down: ELEM[ADAPTERS, RANK, IN]
  up: ELEM[ADAPTERS, OUT, RANK]
  adapter: i32[B]
  first: i32[B + 1]
  scale: f32
inouts:
  y: ELEM[ROWS, OUT]

tasks:
  b: B
  i: first[b] .. first[b + 1]
axes:
  d: IN
  r: RANK
  n: OUT

stages:
  - map:
      over: r
      body: |
        low[r] = ELEM(scale * sum(d: x[i, d] * down[adapter[b], r, d]))
  - reshare: [low]
  - map:
      over: n
      body: |
        y[i, n] = y[i, n] + sum(r: low[r] * up[adapter[b], n, r])

workload:
  B: 64
  ROWS: 96
  ADAPTERS: 8
  adapter[b]: 5 * b % ADAPTERS
  first[b]: b + max(b - 56, 0) * 4
  scale: 0.25
