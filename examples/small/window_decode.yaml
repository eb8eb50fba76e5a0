B: 4
PAGES: B * MAX_PAGES
MAX_PAGES: 48
length: [700, 37, 0, 261]
table[b, p]: p * B + b
window: 256
scale: 0.0884
