/* Arithmetic on small integers, such as the sizes of tiles. */
#ifndef DFC_IR_SUPPORT_NUMBERS_H
#define DFC_IR_SUPPORT_NUMBERS_H

/* The least that is not below `number`, up to 2^30. */
static inline int power_of_two_above(double number) {
    int power = 1;
    while (power < number && power < 1 << 30)
        power *= 2;
    return power;
}

static inline int round_up(int number, int multiple) {
    return (number + multiple - 1) / multiple * multiple;
}

static inline int least(int left, int right) {
    return left < right ? left : right;
}

static inline int greatest(int left, int right) {
    return left > right ? left : right;
}

#endif
