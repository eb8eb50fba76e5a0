rate: 0.001
step: 10
v[i]: 0.001 * (1 + i % 7)
