# examples/prefill.yaml with its softmax written as a fold, which 0.1.0 compiles too.
dfc: 1
name: prefill

consts:
  ELEM: bf16
  H: 32
  G: 4
  D: 128

inputs:
  q: ELEM[T, H, D]
  k: ELEM[T, H // G, D]
  v: ELEM[T, H // G, D]
  first: i32[B + 1]
  scale: f32
outputs:
  out: ELEM[T, H, D]
assume:
  - scale > 0

tasks:
  b: B
  h: H
  i: first[b] .. first[b + 1]
axes:
  t: first[b] .. i + 1
  d: D

stages:
  - partial:
      over: t
      state:
        m: lowest
        l: 0
        o[d]: 0
      body: |
        s[t] = scale * sum(d: q[i, h, d] * k[t, h // G, d])
        top = max(m, max(t: s[t]))
        p[t] = exp(s[t] - top)
        keep = exp(m - top)
        l = l * keep + sum(t: p[t])
        o[d] = o[d] * keep + sum(t: ELEM(p[t]) * v[t, h // G, d])
        m = top
  - reduce: |
      m = max(left.m, right.m)
      wl = exp(left.m - m)
      wr = exp(right.m - m)
      l = left.l * wl + right.l * wr
      o[d] = left.o[d] * wl + right.o[d] * wr
  - finalize: |
      out[i, h, d] = o[d] / l

workload:
  T: 16384
  first: [0, 4096, 8192, 12288, 16384]
  scale: 0.0884
