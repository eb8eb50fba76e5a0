B: 6
T: 14
PAGES: B * MAX_PAGES
MAX_PAGES: 128
length: [2040, 37, 0, 512, 1, 777]
first: [0, 4, 7, 7, 9, 10, 14]
table[b, p]: p * B + b
scale: 0.0884
