# Sequence b brings the new tokens from first[b] on, which are the last of its paged KV cache: one in
# decode, a few in a speculative draft, or a chunk of a prompt.
dfc: 1
name: paged_attention

consts:
  ELEM: bf16
  HKV: 8
  G: 4        # query heads per KV head
  D: 128
  PAGE: 16

inputs:
  q: ELEM[T, HKV * G, D]
  k: ELEM[PAGES, PAGE, HKV, D]
  v: ELEM[PAGES, PAGE, HKV, D]
  table: i32[B, MAX_PAGES]
  length: i32[B]
  first: i32[B + 1]
  scale: f32
outputs:
  out: ELEM[T, HKV * G, D]
assume:
  - scale > 0

tasks:
  b: B
  h: HKV
  i: first[b] .. first[b + 1]
  g: G
axes:
  t: length[b] - first[b + 1] + i + 1
  d: D

stages:
  - map: |
      page[t] = table[b, t // PAGE]
      s[t] = scale * sum(d: q[i, h * G + g, d] * k[page[t], t % PAGE, h, d])
      p[t] = softmax(t: s[t])
      out[i, h * G + g, d] = sum(t: ELEM(p[t]) * v[page[t], t % PAGE, h, d])

workload:
  B: 64
  T: 2 * B
  PAGES: B * MAX_PAGES
  MAX_PAGES: 128
  length[b]: 2 + b * 997 % 2047
  first[b]: 2 * b
  table[b, p]: p * B + b
  scale: 0.0884
