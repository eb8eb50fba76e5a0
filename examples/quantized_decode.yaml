# Paged decode from an 8-bit cache, which is widened before the products. `scale` includes the
# keys' scale, and `v_scale` is the values'.
dfc: 1
name: quantized_decode

consts:
  ELEM: bf16
  CACHE: f8e4m3
  HKV: 8
  G: 4        # query heads per KV head
  D: 128
  PAGE: 16

inputs:
  q: ELEM[B, HKV * G, D]
  k: CACHE[PAGES, PAGE, HKV, D]
  v: CACHE[PAGES, PAGE, HKV, D]
  table: i32[B, MAX_PAGES]
  length: i32[B]
  scale: f32
  v_scale: f32
outputs:
  out: ELEM[B, HKV * G, D]
assume:
  - scale > 0

tasks:
  b: B
  h: HKV
  g: G
axes:
  t: length[b]
  d: D

stages:
  - map: |
      page[t] = table[b, t // PAGE]
      s[t] = scale * sum(d: q[b, h * G + g, d] * ELEM(k[page[t], t % PAGE, h, d]))
      p[t] = softmax(t: s[t])
      out[b, h * G + g, d] = v_scale * sum(t: ELEM(p[t]) * ELEM(v[page[t], t % PAGE, h, d]))

workload:
  B: 128
  PAGES: B * MAX_PAGES
  MAX_PAGES: 128
  length[b]: 1 + b * 997 % 2048
  table[b, p]: p * B + b
  scale: 0.0884
  v_scale: 0.5
