# Each token's K best experts, the best first, with the softmax of their logits. It also clears the
# token's row of the result that moe.yaml adds into. route_sort.yaml comes next.
dfc: 1
name: route_top_k

consts:
  E: 32
  K: 2
  HIDDEN: 2048

inputs:
  logits: f32[TOKENS, E]
outputs:
  expert: i32[TOKENS, K]
  weight: f32[TOKENS, K]
  y: f32[TOKENS, HIDDEN]

tasks:
  t: TOKENS
axes:
  e: E
  k: K
  d: HIDDEN

stages:
  - map: |
      expert[t, k] = argtopk(e: logits[t, e], k)
      weight[t, k] = softmax(k: topk(e: logits[t, e], k))
      y[t, d] = 0

workload:
  TOKENS: 128
