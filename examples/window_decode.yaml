# Paged decode over the last `window` positions, with the scores softly capped at CAP.
dfc: 1
name: window_decode

consts:
  ELEM: bf16
  HKV: 8
  G: 4        # query heads per KV head
  D: 128
  PAGE: 16
  CAP: 30

inputs:
  q: ELEM[B, HKV * G, D]
  k: ELEM[PAGES, PAGE, HKV, D]
  v: ELEM[PAGES, PAGE, HKV, D]
  table: i32[B, MAX_PAGES]
  length: i32[B]
  window: i32
  scale: f32
outputs:
  out: ELEM[B, HKV * G, D]

tasks:
  b: B
  h: HKV
  g: G
axes:
  t: max(length[b] - window, 0) .. length[b]
  d: D

stages:
  - map: |
      page[t] = table[b, t // PAGE]
      raw[t] = sum(d: q[b, h * G + g, d] * k[page[t], t % PAGE, h, d])
      s[t] = CAP * tanh(raw[t] * (scale / CAP))
      p[t] = softmax(t: s[t])
      out[b, h * G + g, d] = sum(t: ELEM(p[t]) * v[page[t], t % PAGE, h, d])

workload:
  B: 256
  PAGES: B * MAX_PAGES
  MAX_PAGES: 128
  length[b]: 1 + b * 997 % 2048
  table[b, p]: p * B + b
  window: 256
  scale: 0.0884
