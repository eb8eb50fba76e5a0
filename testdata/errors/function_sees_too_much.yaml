dfc: 1
name: bad
functions: |
  def first(row):
      return x[row, 0] / K

  def total(value):
      return sum(k: value)

  def shifted(d: value):
      return value[d - 1] + valeu
inputs:
  x: f32[N, K]
outputs:
  y: f32[N]
tasks:
  i: N
axes:
  k: K
  j: K
stages:
  - map: |
      y[i] = first(i) + total(1) + shifted(k: x[i, k])
