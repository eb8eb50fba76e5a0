# A graph that is a step of model.yaml: the projections, RoPE, and causal attention over the cache.
dfc: 1
name: self_attention
consts: {HKV: 3, G: 3, D: 64, THETA: 1e5}
functions: |
  def rotated(own, mate, position, d):
      angle = position * pow(THETA, -2 * (d % (D // 2)) / D)
      return own * cos(angle) + where(d < D // 2, -mate, mate) * sin(angle)
inputs:
  x: bf16[T, HIDDEN]
  start: i32
  w_q: bf16[HKV * G * D, HIDDEN]
  w_k: bf16[HKV * D, HIDDEN]
  w_v: bf16[HKV * D, HIDDEN]
outputs:
  y: bf16[T, HKV * G * D]
inouts:
  cache: bf16[2, SLOTS, HKV * D]
temps:
  plain_q: bf16[T, HKV * G * D]
  plain_k: bf16[T, HKV * D]
  q: bf16[T, HKV * G * D]
graph:
  - {use: project.yaml, bind: {w: w_q, y: plain_q}}
  - {use: project.yaml, bind: {w: w_k, y: plain_k}}
  - {use: project.yaml, bind: {w: w_v, y: "cache[1, start .. start + T]"}}
  - name: rope
    bind: {k: "cache[0, start .. start + T]"}
    tasks: {i: T, h: HKV}
    axes: {g: G, d: D}
    stages:
      - map: |
          mate[d] = (d + D // 2) % D
          head[g] = (h * G + g) * D
          q[i, (h * G + g) * D + d] = rotated(plain_q[i, head[g] + d], plain_q[i, head[g] + mate[d]], start + i, d)
          k[i, h * D + d] = rotated(plain_k[i, h * D + d], plain_k[i, h * D + mate[d]], start + i, d)
  - name: attend
    bind:
      query: {tensor: q, shape: [T, HKV, G, D]}
      keys: {tensor: "cache[0]", shape: [SLOTS, HKV, D]}
      values: {tensor: "cache[1]", shape: [SLOTS, HKV, D]}
      out: {tensor: y, shape: [T, HKV, G, D]}
    tasks: {i: T, h: HKV, g: G}
    axes: {t: start + i + 1, d: D}
    stages:
      - map: |
          p[t] = softmax(t: rsqrt(D) * sum(d: query[i, h, g, d] * keys[t, h, d]))
          out[i, h, g, d] = sum(t: bf16(p[t]) * values[t, h, d])
workload: {T: 1, HIDDEN: 576, start: 511, SLOTS: 1024}
