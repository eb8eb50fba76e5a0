PAGES: 11
table: [[6, 8, 10, 7, 5, 3, 0, 4], [1, 9, 2, 0, 0, 0, 0, 0]]
length: [32, 11]
sees[b, i, j]: j == i or j == 0 or j == (i - 1) // 2   # a binary tree
scale: 0.144
