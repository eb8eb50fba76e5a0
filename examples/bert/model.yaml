# A BERT encoder, from a batch of tokens that is padded on the right to their last hidden states. The
# names are those of Hugging Face's BertModel, and the consts those of all-MiniLM-L6-v2.
dfc: 1
name: bert
consts:
  ELEM: f32 # as the checkpoint has it
  LAYERS: 6
  HEADS: 12
  D: 32
  HIDDEN: HEADS * D
  WIDTH: 1536
  VOCAB: 30522
  POSITIONS: 512
  EPS: 1e-12
inputs:
  token: i32[B, T]
  segment: i32[B, T] # 0, or 1 in the second text of a pair
  length: i32[B]
  of_token: ELEM[VOCAB, HIDDEN]
  of_position: ELEM[POSITIONS, HIDDEN]
  of_segment: ELEM[2, HIDDEN]
  first_gain: ELEM[HIDDEN]
  first_shift: ELEM[HIDDEN]
  w_q[LAYERS]: ELEM[HIDDEN, HIDDEN]
  b_q[LAYERS]: ELEM[HIDDEN]
  w_k[LAYERS]: ELEM[HIDDEN, HIDDEN]
  b_k[LAYERS]: ELEM[HIDDEN]
  w_v[LAYERS]: ELEM[HIDDEN, HIDDEN]
  b_v[LAYERS]: ELEM[HIDDEN]
  w_out[LAYERS]: ELEM[HIDDEN, HIDDEN]
  b_out[LAYERS]: ELEM[HIDDEN]
  attention_gain[LAYERS]: ELEM[HIDDEN]
  attention_shift[LAYERS]: ELEM[HIDDEN]
  w_up[LAYERS]: ELEM[WIDTH, HIDDEN]
  b_up[LAYERS]: ELEM[WIDTH]
  w_down[LAYERS]: ELEM[HIDDEN, WIDTH]
  b_down[LAYERS]: ELEM[HIDDEN]
  mlp_gain[LAYERS]: ELEM[HIDDEN]
  mlp_shift[LAYERS]: ELEM[HIDDEN]
outputs:
  hidden: ELEM[B, T, HIDDEN]
assume: T <= POSITIONS
checkpoint:
  of_token: embeddings.word_embeddings.weight
  of_position: embeddings.position_embeddings.weight
  of_segment: embeddings.token_type_embeddings.weight
  first_gain: embeddings.LayerNorm.weight
  first_shift: embeddings.LayerNorm.bias
  w_q[n]: encoder.layer.{n}.attention.self.query.weight
  b_q[n]: encoder.layer.{n}.attention.self.query.bias
  w_k[n]: encoder.layer.{n}.attention.self.key.weight
  b_k[n]: encoder.layer.{n}.attention.self.key.bias
  w_v[n]: encoder.layer.{n}.attention.self.value.weight
  b_v[n]: encoder.layer.{n}.attention.self.value.bias
  w_out[n]: encoder.layer.{n}.attention.output.dense.weight
  b_out[n]: encoder.layer.{n}.attention.output.dense.bias
  attention_gain[n]: encoder.layer.{n}.attention.output.LayerNorm.weight
  attention_shift[n]: encoder.layer.{n}.attention.output.LayerNorm.bias
  w_up[n]: encoder.layer.{n}.intermediate.dense.weight
  b_up[n]: encoder.layer.{n}.intermediate.dense.bias
  w_down[n]: encoder.layer.{n}.output.dense.weight
  b_down[n]: encoder.layer.{n}.output.dense.bias
  mlp_gain[n]: encoder.layer.{n}.output.LayerNorm.weight
  mlp_shift[n]: encoder.layer.{n}.output.LayerNorm.bias
temps:
  summed: ELEM[B, T, HIDDEN]
  q: ELEM[B, T, HIDDEN]
  k: ELEM[B, T, HIDDEN]
  v: ELEM[B, T, HIDDEN]
  mixed: ELEM[B, T, HIDDEN]
  active: ELEM[B, T, WIDTH]
graph:
  - name: embed
    tasks: {b: B, i: T}
    axes: {c: HIDDEN}
    stages:
      - map: |
          summed[b, i, c] = of_token[token[b, i], c] + of_position[i, c] + of_segment[segment[b, i], c]
  - use: norm.yaml
    define: &norm {ELEM: ELEM, EPS: EPS}
    bind: {gain: first_gain, shift: first_shift}
  - for: {n: LAYERS}
    steps:
      - {use: linear.yaml, define: {ELEM: ELEM}, bind: {w: "w_q[n]", bias: "b_q[n]", y: q}}
      - {use: linear.yaml, define: {ELEM: ELEM}, bind: {w: "w_k[n]", bias: "b_k[n]", y: k}}
      - {use: linear.yaml, define: {ELEM: ELEM}, bind: {w: "w_v[n]", bias: "b_v[n]", y: v}}
      - name: attend
        tasks: {b: B, h: HEADS, i: T}
        axes: {t: "length[b]", d: D}
        stages:
          - map: |
              p[t] = softmax(t: rsqrt(D) * sum(d: q[b, i, h * D + d] * k[b, t, h * D + d]))
              mixed[b, i, h * D + d] = sum(t: ELEM(p[t]) * v[b, t, h * D + d])
      - use: linear_add.yaml
        define: {ELEM: ELEM}
        bind: {x: mixed, w: "w_out[n]", bias: "b_out[n]"}
      - use: norm.yaml
        define: *norm
        bind: {gain: "attention_gain[n]", shift: "attention_shift[n]"}
      - use: linear.yaml
        define: {ELEM: ELEM, GELU: 1}
        bind: {w: "w_up[n]", bias: "b_up[n]", y: active}
      - use: linear_add.yaml
        define: {ELEM: ELEM}
        bind: {x: active, w: "w_down[n]", bias: "b_down[n]"}
      - use: norm.yaml
        define: *norm
        bind: {gain: "mlp_gain[n]", shift: "mlp_shift[n]"}
workload: {B: 8, T: 128, length: T, segment: 0}
