# examples/mla_decode.yaml with its softmax written as a fold, which 0.1.0 compiles too.
dfc: 1
name: mla_decode

consts:
  ELEM: bf16
  H: 32
  DK: 576
  DV: 512
  PAGE: 64

inputs:
  q: ELEM[B, H, DK]
  kv: ELEM[PAGES, PAGE, DK]
  table: i32[B, MAX_PAGES]
  length: i32[B]
  scale: f32
outputs:
  out: ELEM[B, H, DV]
  lse: f32[B, H]
assume:
  - scale > 0

tasks:
  b: B
  h: H
axes:
  t: length[b]
  d: DK
  e: DV

stages:
  - partial:
      over: t
      state:
        m: lowest
        l: 0
        o[e]: 0
      body: |
        page[t] = table[b, t // PAGE]
        s[t] = scale * sum(d: q[b, h, d] * kv[page[t], t % PAGE, d])
        top = max(m, max(t: s[t]))
        p[t] = exp(s[t] - top)
        keep = exp(m - top)
        l = l * keep + sum(t: p[t])
        o[e] = o[e] * keep + sum(t: ELEM(p[t]) * kv[page[t], t % PAGE, e])
        m = top
  - reduce: |
      m = max(left.m, right.m)
      wl = exp(left.m - m)
      wr = exp(right.m - m)
      l = left.l * wl + right.l * wr
      o[e] = left.o[e] * wl + right.o[e] * wr
  - finalize: |
      out[b, h, e] = where(l > 0, o[e] / l, 0)
      lse[b, h] = m + log(l)

workload:
  B: 128
  PAGES: B * MAX_PAGES
  MAX_PAGES: 32
  length[b]: 1 + b * 997 % 2048
  table[b, p]: p * B + b
  scale: 0.0417
