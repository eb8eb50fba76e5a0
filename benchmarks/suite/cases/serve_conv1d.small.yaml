first: [0, 17, 18, 29]
slot: [4, 2, 1]
resumed[b]: b % 3 != 1
