B: 6
PAGES: B * MAX_PAGES
MAX_PAGES: 128
length: [2040, 37, 0, 512, 1, 777]
table[b, p]: p * B + b
scale: 0.0884
