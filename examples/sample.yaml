# Draws a token for each request, with a temperature, top-k and top-p. Ties at either threshold are kept.
dfc: 1
name: sample

inputs:
  logits: f32[B, V]
  temperature: f32[B]
  top_k: i32[B]
  top_p: f32[B]
  seed: i64
outputs:
  token: i32[B]

tasks:
  b: B
axes:
  v: V

stages:
  - map: |
      z[v] = logits[b, v]
      kth = topk(v: z[v], top_k[b] - 1)
      w[v] = where(z[v] >= kth, exp((z[v] - max(v: z[v])) / temperature[b]), 0)
      kept[v] = where(z[v] >= cutoff(v: z[v], w[v], top_p[b] * sum(v: w[v])), w[v], 0)
      target = random(seed, b) * sum(v: kept[v])
      token[b] = argmax(v: kept[v] > 0 and cumsum(v: kept[v]) >= target)

workload:
  B: 8
  V: 32000
  temperature: 0.8
  top_k[b]: 20 + 5 * b
  top_p: 0.9
  seed: 1234
