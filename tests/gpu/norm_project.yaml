# For replay_binding.c. The product is large enough to take tensor maps.
dfc: 1
name: norm_project
inputs:
  hidden: bf16[M, 256]
  gain: bf16[256]
  w: bf16[N, 256]
  bias: f32[N]
outputs:
  q: bf16[M, N]
temps:
  normed: bf16[M, 256]
graph:
  - use: ../../examples/rmsnorm.yaml
    define: {D: 256}
    bind: {x: hidden, y: normed}
  - use: ../../examples/gemm.yaml
    bind: {a: normed, c: q}
workload: {M: 512, N: 512}
