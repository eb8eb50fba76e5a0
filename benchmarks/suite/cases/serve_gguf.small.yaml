# Bytes 1 and 3 hold the exponents of the two factors, which are kept small.
w[n, a, i]: where(i == 1 or i == 3, 5 + 3 * i + n % 3, (i * i * 7 + n * 31 + a * 101) % 256)
