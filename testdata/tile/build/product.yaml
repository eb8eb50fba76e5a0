# The sums are a buffer in registers, and both factors come by way of the loop's ring.
dfc: 1
name: product
inputs: {a: "bf16[64, 512]", b: "bf16[64, 512]"}
outputs: {c: "f32[64, 64]"}
tasks: {i: 64, j: 64}
axes: {k: 512}
stages:
  - map: "c[i, j] = sum(k: a[i, k] * b[j, k])"
schedule:
  {multiply: wgmma, orient: plain, pipeline: tma, epilogue: direct, policy: cyclic, warps: 4, tile.i: 64, tile.j: 64, tile.k: 64}
