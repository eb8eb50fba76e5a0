#include "ir/schedule/kernel.h"

#include "ir/support/numbers.h"

/* The digits of `number` that `mask` has, side by side. */
static int gather_digits(int number, int mask) {
    int gathered = 0;
    for (int weight = 1; mask; mask &= mask - 1, weight *= 2)
        gathered += number & mask & -mask ? weight : 0;
    return gathered;
}

/* An odd factor of the length stays outermost. */
int compact_place(const CompactState *compact, int length, int position) {
    int binary = length & -length, place = position & -binary, weight = 1;
    const int groups[] = {compact->vector, compact->lead, binary - COMPACT_RUN, 2, 1};
    for (int i = 0, taken = 0; i < (int)COUNT_OF(groups); taken |= groups[i++]) {
        place += gather_digits(position, groups[i] & ~taken) * weight;
        weight <<= __builtin_popcount((unsigned)(groups[i] & ~taken));
    }
    return place;
}

int compact_block(const CompactState *compact, int position) {
    return gather_digits(position, compact->blocks);
}

int compact_blocks(const CompactState *compact) {
    return 1 << __builtin_popcount((unsigned)compact->blocks);
}

int compact_bytes(const CompactState *compact, IndexSet indices, const int *sizes) {
    int rows = (int)tile_elements(indices, sizes) / sizes[innermost(indices)];
    return part_state_bytes(TYPE_F16, indices, sizes) +
           round_up(rows * compact_blocks(compact), SWIZZLE_LINE);
}
