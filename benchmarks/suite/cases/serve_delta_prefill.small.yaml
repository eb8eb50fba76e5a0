first: [0, 21, 26, 41]
q[t, h, d]: 0.3 * sin(t + 2 * h + 0.7 * d * d)   # of about unit length
k[t, h, d]: 0.28 * sin(3 * t + h + 1.3 * d * d)
g[t, h]: -0.01 * ((3 * t + h) % 10)
beta[t, h]: 0.1 + 0.1 * ((t + 2 * h) % 8)
scale: 0.204
