dfc: 1
name: bad
functions: |
  def no_colon(a)
      return a
  def no_return(a):
      b = a
  def stores(a):
      y[0] = a
      return a
  def two_returns(a):
      return a
      return -a
  def indexed(a[k]):
      return a
  def twice(a):
      a = a + 1
      return a
  def twice(a):
      return a
  def f32(a):
      return a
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
      y[i] = no_colon(1) + twice(2)
