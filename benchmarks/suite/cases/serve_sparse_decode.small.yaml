index[b, t]: where(b == 0 and t >= 10, -1, (37 * t + 11 * b) % TOKENS)
# Finite 8-bit floats; then f32 scales and bf16 numbers, whose high bytes give modest exponents.
cache[t, i]: >-
  where(i < DV, (13 * t + 7 * i * i) % 96 + 128 * ((t + i) % 2),
  where(i % 2 == 1, 60 + 3 * i32(i >= ROPE), (5 * t + 11 * i) % 256))
scale: 0.1
