# examples/graphs/moe_layer.yaml in the language of 0.1.0.
dfc: 1
name: moe_layer

consts:
  E: 32
  K: 2
  HIDDEN: 2048
  WIDTH: 768

inputs:
  x: bf16[TOKENS, HIDDEN]
  logits: f32[TOKENS, E]
  w_gate: bf16[E, WIDTH, HIDDEN]
  w_up: bf16[E, WIDTH, HIDDEN]
  w_down: bf16[E, HIDDEN, WIDTH]
outputs:
  y: f32[TOKENS, HIDDEN]
temps:
  expert: i32[TOKENS, K]
  weight: f32[TOKENS, K]
  first: i32[E + 1]
  token: i32[TOKENS * K]
  share: f32[TOKENS * K]

graph:
  - use: route_top_k.yaml
    define: {E: E, K: K, HIDDEN: HIDDEN}
  - use: ../../examples/route_sort.yaml
    define: {E: E, K: K}
  - use: ../../examples/moe.yaml
    define: {HIDDEN: HIDDEN, WIDTH: WIDTH}

workload:
  TOKENS: 128
