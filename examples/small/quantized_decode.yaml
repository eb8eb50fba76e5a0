B: 4
PAGES: B * MAX_PAGES
MAX_PAGES: 48
length: [700, 37, 0, 261]
table[b, p]: p * B + b
scale: 0.0884
v_scale: 0.5
