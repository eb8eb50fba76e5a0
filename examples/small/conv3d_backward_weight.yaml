N: 2
D: 4
H: 4
W: 4
