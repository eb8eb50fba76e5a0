B: 4
PAGES: B * MAX_PAGES
MAX_PAGES: 16
length: [1000, 65, 0, 300]
table[b, p]: p * B + b
scale: 0.0417
