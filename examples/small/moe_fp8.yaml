TOKENS: 12
ROWS: 24
first: [0, 12, 12, 23, 24]
token[r]: r % TOKENS
