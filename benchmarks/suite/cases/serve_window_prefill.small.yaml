first: [0, 33, 36, 53]
scale: 0.144
