slot: [0, 4, 3]
scale: 0.204
