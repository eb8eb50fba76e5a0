/* The tiles of halo axes, which follow from those of the indices that read along them, and the
 * layout in which threads fill a halo's buffer. */
#include "compiler/search/sketch.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Layout layout;
    int *sizes;
    IndexSet padded; /* the indices whose sizes may be rounded up to suit the layout */
} Spreader;

/* Gives the thread bits from `bit` on to digits of `index`, from `weight` up, while that pads its
 * size by an eighth at most, or by anything up to bit `forced`. Returns the next bit. */
static int spread_over(Spreader *spreader, int index, int weight, int bit, int forced, int end) {
    int extent = spreader->sizes[index];
    bool pads = spreader->padded & INDEX_BIT(index);
    for (; bit < end && weight < extent &&
           (pads ? bit < forced || 8 * round_up(extent, 2 * weight) <= 9 * round_up(extent, 2)
                 : extent % (2 * weight) == 0);
         weight *= 2)
        spreader->layout.bits[bit++] = (Digit){index, weight};
    spreader->sizes[index] = pads ? round_up(extent, weight) : extent;
    return bit;
}

/* Lanes go along `inner` first, each with a run of neighbours. */
static void spread_threads(Spreader *spreader, const Tiling *tiling, const Halo *halo, int run) {
    const int *sizes = spreader->sizes;
    int end = LANE_BITS + tiling->warp_bits, inner = halo->inner, outer = -1, outer_bit = 0;
    int bit = spread_over(spreader, inner, run, 0, run > 1 ? 1 : 3, end), inner_bits = bit;
    for (IndexSet left = halo->source->free & ~INDEX_BIT(inner); left;
         left &= ~INDEX_BIT(innermost(left))) {
        int index = innermost(left), first = bit;
        bit = spread_over(spreader, index, 1, bit, 0, end);
        if ((spreader->padded & INDEX_BIT(index)) &&
            (outer < 0 || (sizes[index] >> (bit - first)) > (sizes[outer] >> outer_bit))) {
            outer = index;
            outer_bit = bit - first;
        }
    }
    /* Idle threads cost more than padding does. */
    if (outer >= 0)
        bit = spread_over(spreader, outer, 1 << outer_bit, bit, end, end);
    spread_over(spreader, inner, run << inner_bits, bit, end, end);
}

/* The neighbours that a thread computes together; of a plain load, those that it moves at once. */
static int wanted_run(const Sketch *sketch, const Halo *halo) {
    const Value *source = halo->source;
    if (source->op != OP_LOAD)
        return VECTOR_BYTES / greatest(type_bytes(source->type), 2);
    const Access *access = access_of_load(&sketch->analysis, source);
    const Value *last = source->operands[source->operand_count - 1];
    bool is_dense = access->contiguous == halo->inner && last->op == OP_INDEX &&
                    element_stride(sketch->program, access, halo->inner) == 1;
    return is_dense && !access->misaligned ? access->run : 1;
}

static int run_of(const Sketch *sketch, const Tiling *tiling, const Halo *halo) {
    bool is_skewed = (halo->axes & INDEX_BIT(halo->inner)) && tiling->runs[halo->inner] == 1;
    return is_skewed && halo->source->op == OP_LOAD ? 1 : wanted_run(sketch, halo);
}

Layout halo_layout(const Sketch *sketch, const Tiling *tiling, const Halo *halo) {
    int sizes[MAX_INDICES];
    Spreader spreader = {.sizes = memcpy(sizes, tiling->sizes, sizeof sizes)};
    spread_threads(&spreader, tiling, halo, run_of(sketch, tiling, halo));
    return spreader.layout;
}

int halo_start(const Halo *halo, int axis, const int *sizes) {
    const IndexSum *sum = &halo->sums[axis];
    int start = sum->shift;
    FOR_EACH_INDEX (index, sum->indices)
        start += least(sum->steps[index], 0) * (sizes[index] - 1);
    return start;
}

/* How far each tile's first read along the axis lies past a multiple of `run`; or -1 if that
 * differs from tile to tile. */
static int skew_along(const Sketch *sketch, const Tiling *tiling, const Halo *halo, int run) {
    const IndexSum *sum = &halo->sums[halo->inner];
    int64_t start = halo_start(halo, halo->inner, tiling->sizes);
    FOR_EACH_INDEX (index, sum->indices) {
        bool is_halo = sketch->analysis.halo_axes & INDEX_BIT(index);
        int64_t low = 0, fixed = index_fixed_extent(sketch->program, index);
        int64_t pitch = is_halo                                       ? tiling->runs[index]
                        : fixed >= 0 && fixed <= tiling->sizes[index] ? 0
                                                                      : tiling->sizes[index];
        if (pitch * sum->steps[index] % run ||
            (!is_halo && !(sketch->analysis.aligned & INDEX_BIT(index)) &&
             !value_is_integer(sketch->program->indices.items[index].low, &low)))
            return -1;
        start += low % run * sum->steps[index];
    }
    return (int)((start % run + run) % run);
}

static int span_along(const Halo *halo, int axis, const int *sizes) {
    const IndexSum *sum = &halo->sums[axis];
    int64_t span = 1 + halo->spreads[axis];
    FOR_EACH_INDEX (index, sum->indices)
        span += (int64_t)abs(sum->steps[index]) * (sizes[index] - 1);
    return (int)(span < EXTENT_LIMIT / 4 ? span : EXTENT_LIMIT / 4);
}

/* Returns whether an axis had to grow. */
static bool fit_halo(const Sketch *sketch, Tiling *tiling, const Halo *halo) {
    if ((halo->axes & INDEX_BIT(halo->inner)) && !tiling->runs[halo->inner]) {
        int run = wanted_run(sketch, halo), skew = skew_along(sketch, tiling, halo, run);
        tiling->runs[halo->inner] = skew < 0 ? 1 : run;
        tiling->skews[halo->inner] = greatest(skew, 0);
    }
    bool grows = false;
    FOR_EACH_INDEX (axis, halo->axes) {
        int needed = span_along(halo, axis, tiling->sizes) + tiling->skews[axis];
        grows |= needed > tiling->sizes[axis];
        tiling->sizes[axis] = greatest(tiling->sizes[axis], needed);
    }
    if (grows)
        spread_threads(&(Spreader){.sizes = tiling->sizes, .padded = halo->axes}, tiling, halo,
                       run_of(sketch, tiling, halo));
    return grows;
}

/* From the outermost halo inwards. Two may share an axis, which then suits the larger. */
void size_halos(const Sketch *sketch, Tiling *tiling) {
    const Analysis *analysis = &sketch->analysis;
    FOR_EACH_INDEX (axis, analysis->halo_axes) {
        tiling->sizes[axis] = 1;
        tiling->runs[axis] = tiling->skews[axis] = 0;
    }
    for (bool grows = true; grows;) {
        grows = false;
        for (size_t i = analysis->halos.count; i-- > 0;)
            grows |= fit_halo(sketch, tiling, analysis->halos.items[i]);
    }
}

bool halos_hold_reads(const Sketch *sketch, const Tiling *tiling) {
    bool hold = true;
    for (size_t i = 0; i < sketch->analysis.halos.count; i++) {
        const Halo *halo = sketch->analysis.halos.items[i];
        for (size_t k = 0; k < halo->reads.count; k++)
            hold &= reads_at_sums(halo->reads.items[k]);
        FOR_EACH_INDEX (axis, halo->axes)
            hold &=
                span_along(halo, axis, tiling->sizes) + tiling->skews[axis] <= tiling->sizes[axis];
    }
    return hold;
}

const Halo *halo_over(const Sketch *sketch, IndexSet indices) {
    const Analysis *analysis = &sketch->analysis;
    for (size_t i = 0; i < analysis->halos.count; i++)
        if (analysis->halos.items[i]->axes & indices)
            return analysis->halos.items[i];
    return NULL;
}
