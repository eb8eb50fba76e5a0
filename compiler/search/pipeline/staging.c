/* Accesses that pass through shared memory: they meet global memory in a layout that coalesces, and
 * the threads that compute in another. */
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

/* An index moves through the buffer by its step in the sum that a halo axis is read at. */
const HaloSchedule *plan_halo(const Sketch *sketch, const Tiling *tiling, const Value *read) {
    const Halo *halo = sketch->analysis.traits[read->id].halo;
    const int *sizes = tiling->sizes;
    Staging *staging = ARENA_NEW(sketch->arena, Staging);
    *staging = (Staging){halo_layout(sketch, tiling, halo),
                         padded_layout(halo->source->free, sizes, type_bytes(read->type),
                                       halo->inner, -1, VECTOR_BYTES)};
    const SharedLayout *box = &staging->written;
    HaloSchedule plan = {staging, .read = {box->element_bytes, .bytes = box->bytes}};
    const Value *const *position = read->operands + 1;
    FOR_EACH_INDEX (axis, halo->axes) {
        IndexSum sum;
        value_as_sum(*position++, &sum);
        plan.margins[axis] = sum.shift - halo_start(halo, axis, sizes) + tiling->skews[axis];
    }
    for (const SharedDigit *digit = box->digits; digit < box->digits + box->digit_count; digit++) {
        const IndexSum *sum =
            halo->axes & INDEX_BIT(digit->index) ? &halo->sums[digit->index] : NULL;
        plan.offset += plan.margins[digit->index] * digit->stride;
        FOR_EACH_INDEX (index, sum ? sum->indices : INDEX_BIT(digit->index))
            if (sizes[index] > 1)
                plan.read.digits[plan.read.digit_count++] = (SharedDigit){
                    index, 1, sizes[index], (sum ? sum->steps[index] : 1) * digit->stride};
    }
    return arena_copy(sketch->arena, &plan, 1, sizeof plan);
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
    if (!is_staged(tiling, access, tiling->sizes) || (access->free & sketch->analysis.halo_axes))
        return NULL;
    Staging staging = stage_as_it_is(sketch, tiling, access, computed);
    return arena_copy(sketch->arena, &staging, 1, sizeof staging);
}
