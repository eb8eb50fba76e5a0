/* Accesses that pass through shared memory: they meet global memory in a layout that coalesces, and
 * the threads that compute in another. */
#include "compiler/emit/sandbox.h"
#include "compiler/search/freeze.h"

/* Rows along `inner` are an odd number of `unit` bytes apart, so that lanes which go down a column
 * meet different banks. The rows along `next` come first. */
static SharedLayout padded_layout(IndexSet indices, const int *sizes, int bytes, int inner,
                                  int next, int unit) {
    SharedLayout layout = {
        .element_bytes = bytes, .digit_count = 1, .digits = {{inner, 1, sizes[inner], bytes}}};
    unit = greatest(unit, bytes);
    layout.bytes = (round_up(sizes[inner] * bytes, unit) / unit | 1) * unit;
    for (IndexSet left = fragment_make(&(Layout){0}, indices, sizes).indices & ~INDEX_BIT(inner);
         left;) {
        int index = next >= 0 && (left & INDEX_BIT(next)) ? next : innermost(left);
        layout.digits[layout.digit_count++] = (SharedDigit){index, 1, sizes[index], layout.bytes};
        layout.bytes *= sizes[index];
        left &= ~INDEX_BIT(index);
    }
    layout.bytes = round_up(layout.bytes, SWIZZLE_LINE);
    return layout;
}

/* Gives the thread bits from `bit` on to digits of `index`, from `weight` up, while that pads its
 * size by an eighth at most, or by anything up to bit `forced`. Returns the next bit. */
static int spread_over(Layout *layout, int *sizes, int index, int weight, int bit, int forced,
                       int end) {
    int extent = sizes[index];
    for (; bit < end && weight < extent &&
           (bit < forced || 8 * round_up(extent, 2 * weight) <= 9 * round_up(extent, 2));
         weight *= 2)
        layout->bits[bit++] = (Digit){index, weight};
    sizes[index] = round_up(extent, weight);
    return bit;
}

/* Lays the box out over the threads, and rounds its sizes up to suit. */
static Layout box_layout(const Tiling *tiling, IndexSet carriers, int inner, int run, int *sizes) {
    Layout layout = {0};
    int end = LANE_BITS + tiling->warp_bits, outer = -1, outer_bit = 0;
    int bit = spread_over(&layout, sizes, inner, run, 0, run > 1 ? 1 : 3, end), inner_bits = bit;
    for (IndexSet left = carriers & ~INDEX_BIT(inner); left; left &= ~INDEX_BIT(innermost(left))) {
        int first = bit;
        bit = spread_over(&layout, sizes, innermost(left), 1, bit, 0, end);
        if (outer < 0 || (sizes[innermost(left)] >> (bit - first)) > (sizes[outer] >> outer_bit)) {
            outer = innermost(left);
            outer_bit = bit - first;
        }
    }
    /* Idle threads cost more than padding does. */
    if (outer >= 0)
        bit = spread_over(&layout, sizes, outer, 1 << outer_bit, bit, end, end);
    spread_over(&layout, sizes, inner, run << inner_bits, bit, end, end);
    return layout;
}

/* How many elements the box's rows start after an aligned vector, or -1 if that is not known. */
static int skew_of_rows(const Sketch *sketch, const Access *access, const Halo *halo, int run) {
    const Value *last = access->subscripts[sketch->program->tensors.items[access->tensor].rank - 1];
    int inner = access->window->carriers[access->contiguous];
    if (access->misaligned || element_stride(sketch->program, access, inner) != 1 ||
        value_slope(sketch->program, last, inner, false).least != 1)
        return -1;

    Sandbox *sandbox = sketch_sandbox(sketch, NULL);
    Builder *builder = sandbox_builder(sandbox);
    Reg offsets[MAX_INDICES];
    int64_t skew;
    sandbox_enter_tiles(sandbox, access->free | sketch->program->tasks);
    FOR_EACH_INDEX (index, access->free)
        offsets[index] = int_constant(builder, -halo->origins[index]);
    Reg first = sandbox_evaluate(sandbox, last, access->free, offsets);
    return reg_is_constant(builder, int_modulo(builder, first, int_constant(builder, run)), &skew)
               ? (int)skew
               : -1;
}

/* An index moves through the box by its step in its carrier's sum. */
static void read_by_windows(Staging *staging, const SlidingWindow *window, const int *sizes) {
    const SharedLayout *box = &staging->written;
    SharedLayout *read = &staging->read;
    *read = (SharedLayout){box->element_bytes, .bytes = box->bytes};
    for (const SharedDigit *digit = box->digits; digit < box->digits + box->digit_count; digit++) {
        staging->offset += staging->halo->origins[digit->index] * digit->stride;
        FOR_EACH_INDEX (index, window->members[digit->index])
            if (sizes[index] > 1)
                read->digits[read->digit_count++] =
                    (SharedDigit){index, 1, sizes[index], window->steps[index] * digit->stride};
    }
}

/* All that the tile's windows cover is loaded, each element once. */
static Staging stage_with_halo(const Sketch *sketch, const Tiling *tiling, const Access *access) {
    const SlidingWindow *window = access->window;
    int inner = window->carriers[access->contiguous], bytes = type_bytes(access->load->type);
    Halo *halo = ARENA_NEW(sketch->arena, Halo);
    for (int index = 0; index < MAX_INDICES; index++)
        halo->sizes[index] = 1;
    FOR_EACH_INDEX (index, access->free) {
        halo->carriers |= INDEX_BIT(window->carriers[index]);
        if (window->steps[index] < 0)
            halo->origins[window->carriers[index]] -=
                window->steps[index] * (tiling->sizes[index] - 1);
    }
    FOR_EACH_INDEX (carrier, halo->carriers)
        halo->sizes[carrier] = window_span(window, window->members[carrier], tiling->sizes);
    int skew = skew_of_rows(sketch, access, halo, VECTOR_BYTES / bytes);
    halo->origins[inner] += greatest(skew, 0);
    halo->sizes[inner] += greatest(skew, 0);

    Staging staging = {
        box_layout(tiling, halo->carriers, inner, skew < 0 ? 1 : VECTOR_BYTES / bytes, halo->sizes),
        .halo = halo};
    staging.written = padded_layout(halo->carriers, halo->sizes, bytes, inner, -1, VECTOR_BYTES);
    read_by_windows(&staging, window, tiling->sizes);
    return staging;
}

/* A factor lies along its task, so that a thread reads its part of a block in vectors. */
static Staging stage_as_it_is(const Sketch *sketch, const Tiling *tiling, const Access *access,
                              const Layout *computed) {
    IndexSet side = access->free & tiling->blocked;
    IndexSet indices =
        access->load ? access->free : statement_indices(sketch->program, access->store);
    int bytes = type_bytes(access->load ? access->load->type : access->store->value->type);
    return (Staging){
        access->load ? coalesced_layout(sketch, tiling, access, tiling->sizes) : *computed,
        .written =
            side ? padded_layout(indices, tiling->sizes, bytes, innermost(side), -1, VECTOR_BYTES)
                 : padded_layout(indices, tiling->sizes, bytes, access->contiguous,
                                 tiling->lanes_along, 4)};
}

const Staging *plan_staging(const Sketch *sketch, const Tiling *tiling, const Access *access,
                            const Layout *computed) {
    bool slides = has_halo(tiling, access);
    if (slides ? tile_elements(access->window->sliding, tiling->sizes) == 1
               : !is_staged(tiling, access, tiling->sizes))
        return NULL;
    Staging staging = slides ? stage_with_halo(sketch, tiling, access)
                             : stage_as_it_is(sketch, tiling, access, computed);
    return arena_copy(sketch->arena, &staging, 1, sizeof staging);
}
