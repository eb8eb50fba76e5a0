# Causal attention for a batch that is padded on the left, over a dense cache. The queries are the
# last Q of the T positions, so -D Q=1 gives the decode step.
dfc: 1
name: attention

consts:
  ELEM: bf16
  HKV: 8
  G: 4
  D: 128

inputs:
  q: ELEM[B, Q, HKV * G, D]
  k: ELEM[B, HKV, T, D]
  v: ELEM[B, HKV, T, D]
  padding: i32[B]
  scale: f32
outputs:
  out: ELEM[B, Q, HKV * G, D]
assume:
  - scale > 0

tasks:
  b: B
  h: HKV
  g: G
  i: Q
axes:
  t: padding[b] .. T - Q + i + 1
  d: D

stages:
  - map: |
      s[t] = scale * sum(d: q[b, i, h * G + g, d] * k[b, h, t, d])
      p[t] = softmax(t: s[t])
      out[b, i, h * G + g, d] = sum(t: ELEM(p[t]) * v[b, h, t, d])

workload:
  Q: 200
  T: 200
  padding: [0, 150, 199]
  scale: 0.0884
