M: 2
N: 70
w[n, b, at]: where(at == 1 or at == 3, 20, (at * at * 7 + b * 101 + n * 31) % 256)
