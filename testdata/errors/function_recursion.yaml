dfc: 1
name: bad
functions: |
  def factorial(n):
      return where(n < 2, 1, n * factorial(n - 1))

  def even(n):
      return n == 0 or odd(n - 1)

  def odd(n):
      return n != 0 and even(n - 1)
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
      y[i] = factorial(i) + even(i)
