# examples/paged_attention.yaml with its softmax written as a fold, which 0.1.0 compiles too.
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
  - partial:
      over: t
      state:
        m: lowest
        l: 0
        o[d]: 0
      body: |
        page[t] = table[b, t // PAGE]
        s[t] = scale * sum(d: q[i, h * G + g, d] * k[page[t], t % PAGE, h, d])
        top = max(m, max(t: s[t]))
        p[t] = exp(s[t] - top)
        keep = exp(m - top)
        l = l * keep + sum(t: p[t])
        o[d] = o[d] * keep + sum(t: ELEM(p[t]) * v[page[t], t % PAGE, h, d])
        m = top
  - reduce: |
      m = max(left.m, right.m)
      wl = exp(left.m - m)
      wr = exp(right.m - m)
      l = left.l * wl + right.l * wr
      o[d] = left.o[d] * wl + right.o[d] * wr
  - finalize: |
      out[i, h * G + g, d] = where(l > 0, o[d] / l, 0)

workload:
  B: 64
  T: 2 * B
  PAGES: B * MAX_PAGES
  MAX_PAGES: 128
  length[b]: 2 + b * 997 % 2047
  first[b]: 2 * b
  table[b, p]: p * B + b
  scale: 0.0884
