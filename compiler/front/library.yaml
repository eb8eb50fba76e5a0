# The functions that every program may call. Names that start with '_' are private to this file.
dfc: 1
functions: |
  def isnan(x):
      return x != x

  def sign(x):
      return where(x > 0, 1, where(x < 0, -1, x))

  def clamp(x, low, high):
      return where(isnan(x), x, min(max(x, low), high))

  def relu(x):
      return where(x < 0, 0, x)

  def silu(x):
      return x * sigmoid(x)

  def gelu(x):
      return 0.5 * x * (1 + erf(x * sqrt(0.5)))

  # (1 + tanh(u)) / 2 is sigmoid(2 * u), in which nothing cancels.
  def gelu_tanh(x):
      scale = 2 * sqrt(2 / 3.141592653589793)
      return x * sigmoid(x * (scale + scale * 0.044715 * x * x))

  def softplus(x):
      return max(x, 0) + log1p(exp(-abs(x)))

  # Near 0, where exp(x) - 1 would cancel, this is the Taylor series.
  def expm1(x):
      tail = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320)))
      series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * tail))))
      return where(abs(x) < 0.5, series, exp(x) - 1)

  def mean(t: x):
      return sum(t: x) / sum(t: 1)

  def var(t: x):
      deviation = f32(x) - mean(t: f32(x))
      return mean(t: deviation * deviation)

  # The total is that of softmax. Beside +inf it is NaN, and the magnitudes tell if any x was.
  def logsumexp(t: x):
      top = max(t: f32(x))
      total = sum(t: exp(x - where(top == -inf, 0, top)))
      return where(top == inf, sum(t: abs(f32(x))), top + log(total))

  def softmax(t: x):
      top = max(t: f32(x))
      weight = exp(x - where(top == -inf, 0, top))
      total = sum(t: weight)
      return weight / where(total == 0, 1, total)

  # One word of a round of Philox: the high half of a product, the low half of the one before, and the key.
  def _mix(product, earlier, key):
      return (product >> 32 ^ earlier ^ key) & 0xffffffff

  # Philox4x32-10. a and b are the two 64-bit products of each round.
  def random(seed, i):
      A = 0xd2511f53
      B = 0xcd9e8d57
      STEP0 = 0x9e3779b9
      STEP1 = 0xbb67ae85
      key0 = seed & 0xffffffff
      key1 = seed >> 32
      a0 = A * (i >> 2 & 0xffffffff)
      a1 = A * _mix(0, i >> 34, key0)
      b1 = B * _mix(a0, 0, key1)
      a2 = A * _mix(b1, 0, key0 + STEP0)
      b2 = B * _mix(a1, a0, key1 + STEP1)
      a3 = A * _mix(b2, b1, key0 + 2 * STEP0)
      b3 = B * _mix(a2, a1, key1 + 2 * STEP1)
      a4 = A * _mix(b3, b2, key0 + 3 * STEP0)
      b4 = B * _mix(a3, a2, key1 + 3 * STEP1)
      a5 = A * _mix(b4, b3, key0 + 4 * STEP0)
      b5 = B * _mix(a4, a3, key1 + 4 * STEP1)
      a6 = A * _mix(b5, b4, key0 + 5 * STEP0)
      b6 = B * _mix(a5, a4, key1 + 5 * STEP1)
      a7 = A * _mix(b6, b5, key0 + 6 * STEP0)
      b7 = B * _mix(a6, a5, key1 + 6 * STEP1)
      a8 = A * _mix(b7, b6, key0 + 7 * STEP0)
      b8 = B * _mix(a7, a6, key1 + 7 * STEP1)
      a9 = A * _mix(b8, b7, key0 + 8 * STEP0)
      b9 = B * _mix(a8, a7, key1 + 8 * STEP1)
      even = where(i & 2, _mix(a9, a8, key1 + 9 * STEP1), _mix(b9, b8, key0 + 9 * STEP0))
      odd = where(i & 2, a9, b9) & 0xffffffff
      return (where(i & 1, odd, even) >> 8) * 2.0 ** -24
