# A sum takes two steps: within each thread, and then across threads.
dfc: 1
name: row_sum
inputs: {x: "f32[M, 256]"}
outputs: {y: "f32[M]"}
tasks: {i: M}
axes: {k: 256}
stages:
  - map: "y[i] = sum(k: x[i, k])"
schedule: {warps: 2, tile.i: 1, tile.k: 256}
