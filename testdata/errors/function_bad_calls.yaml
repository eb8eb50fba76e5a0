dfc: 1
name: bad
functions: |
  def position(t: value):
      return argmax(t: value) + t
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
      a = clamp(x[i, 0], 1) + mean(x[i, 0]) + relu(k: x[i, k])
      b = softmax(k: x[i, k])
      c = random(0.5, i) + _mix(1, 2, 3)
      d = position(k, j: x[i, k] * x[i, j])
      e = sum(k: x[i, k], 2) + gelu_tan(1)
      y[i] = std(k: x[i, k]) + cummax(k: x[i, k]) + prod(x[i, 0])
