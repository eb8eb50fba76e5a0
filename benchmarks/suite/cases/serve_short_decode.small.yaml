PAGES: 8
table: [[3, 6, 1, 5, 7, 0], [4, 2, 0, 0, 0, 0]]
length: [41, 12]
scale: 0.144
