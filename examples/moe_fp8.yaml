# moe.yaml with 8-bit float weights, which have a scale for each block of 128 x 128.
dfc: 1
name: moe_fp8

consts:
  ELEM: bf16
  HIDDEN: 2048
  WIDTH: 768
  BLOCK: 128

inputs:
  x: ELEM[TOKENS, HIDDEN]
  w_gate: f8e4m3[E, WIDTH, HIDDEN]
  w_up: f8e4m3[E, WIDTH, HIDDEN]
  w_down: f8e4m3[E, HIDDEN, WIDTH]
  s_gate: f32[E, WIDTH // BLOCK, HIDDEN // BLOCK]
  s_up: f32[E, WIDTH // BLOCK, HIDDEN // BLOCK]
  s_down: f32[E, HIDDEN // BLOCK, WIDTH // BLOCK]
  first: i32[E + 1]
  token: i32[ROWS]
  share: f32[ROWS]
inouts:
  y: f32[TOKENS, HIDDEN]

tasks:
  e: E
  i: first[e] .. first[e + 1]
axes:
  d: HIDDEN
  f: WIDTH
  a: HIDDEN // BLOCK
  b: WIDTH // BLOCK
  k: BLOCK

stages:
  - map:
      over: f
      body: |
        row[a, k] = x[token[i], a * BLOCK + k]
        gate[f] = sum(a: s_gate[e, f // BLOCK, a]
                         * sum(k: row[a, k] * ELEM(w_gate[e, f, a * BLOCK + k])))
        up[f] = sum(a: s_up[e, f // BLOCK, a] * sum(k: row[a, k] * ELEM(w_up[e, f, a * BLOCK + k])))
        act[f] = ELEM(gate[f] * sigmoid(gate[f]) * up[f])
  - reshare: [act]
  - map:
      over: d
      body: |
        part[d, b] = sum(k: act[b * BLOCK + k] * ELEM(w_down[e, d, b * BLOCK + k]))
        y[token[i], d] += share[i] * sum(b: s_down[e, d // BLOCK, b] * part[d, b])

workload:
  E: 64
  TOKENS: 128
  ROWS: 8 * TOKENS
  first[e]: e * ROWS // E
  token[r]: r % TOKENS
