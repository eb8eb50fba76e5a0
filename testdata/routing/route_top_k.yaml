# examples/route_top_k.yaml in the language of 0.1.0, which has no ranking.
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
  rival: E
  d: HIDDEN

stages:
  - map: |
      z[e] = max(logits[t, e], -inf)   # a NaN ranks last, so that the places stay distinct
      place[e] = sum(rival: i32(z[rival] > z[e] or (z[rival] == z[e] and rival < e)))
      p[e] = where(place[e] < K, exp(z[e] - max(rival: z[rival])), 0)
      expert[t, place[e]] = e if place[e] < K
      weight[t, place[e]] = p[e] / sum(rival: p[rival]) if place[e] < K
      y[t, d] = 0

workload:
  TOKENS: 128
