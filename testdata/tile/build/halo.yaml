# A temporary that is read shifted is computed for the tile and its halo, and both reads share that.
dfc: 1
name: halo
inputs: {x: "f32[1024]"}
outputs: {y: "f32[1022]"}
axes: {i: 1024, j: 1022}
stages:
  - map: |
      u[i] = exp(x[i])
      y[j] = u[j] - u[j + 2]
schedule: {nests: shared, warps: 1, tile.j: 128}
