/* Accesses that pass through shared memory: they meet global memory in a layout that coalesces, and
 * the threads that compute in another. */
#include "compiler/lower/thread/emitter.h"

/* A load between its two halves. */
typedef struct {
    const Access *access;
    Tile loaded;
    View view;
    int origins[MAX_INDICES]; /* of a halo: where in the box the tile's first element is */
} Staged;

/* Rows along `inner` are an odd number of `unit` bytes apart, so that lanes which go down a column
 * meet different banks. The rows along `next` come first. */
static View padded_view(const Fragment *fragment, Type type, int inner, int next, int unit) {
    int bytes = type_bytes(type);
    View view = {.type = type, .layout = {.element_bytes = bytes, .digit_count = 1}};
    SharedLayout *layout = &view.layout;
    layout->digits[0] = (SharedDigit){inner, 1, fragment->sizes[inner], bytes};
    unit = greatest(unit, bytes);
    layout->bytes = (round_up(fragment->sizes[inner] * bytes, unit) / unit | 1) * unit;
    for (IndexSet left = fragment->indices & ~INDEX_BIT(inner); left;) {
        int index = next >= 0 && (left & INDEX_BIT(next)) ? next : innermost(left);
        layout->digits[layout->digit_count++] =
            (SharedDigit){index, 1, fragment->sizes[index], layout->bytes};
        layout->bytes *= fragment->sizes[index];
        left &= ~INDEX_BIT(index);
    }
    layout->bytes = round_up(layout->bytes, SWIZZLE_LINE);
    return view;
}

/* A factor lies along its task, so that a thread reads its part of a block in vectors. */
static View view_for(const Emitter *emitter, const Access *access, const Fragment *fragment,
                     Type type) {
    IndexSet side = access->free & emitter->tiling->blocked;
    return side ? padded_view(fragment, type, innermost(side), -1, VECTOR_BYTES)
                : padded_view(fragment, type, access->contiguous, emitter->tiling->lanes_along, 4);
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
static Layout box_layout(const Emitter *emitter, IndexSet carriers, int inner, int run,
                         int *sizes) {
    Layout layout = {0};
    int end = LANE_BITS + emitter->tiling->warp_bits, outer = -1, outer_bit = 0;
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
static int skew_of_rows(Emitter *emitter, const Access *access, int run) {
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    const Value *last = access->subscripts[tensor->rank - 1];
    int inner = access->window->carriers[access->contiguous];
    int64_t skew;
    if (access->misaligned || element_stride(emitter->program, access, inner) != 1 ||
        value_slope(emitter->program, last, inner, false).least != 1)
        return -1;
    Reg first = emit_tile(emitter, last, &(Layout){0}).elements[0];
    first = int_modulo(emitter->builder, first, int_constant(emitter->builder, run));
    return reg_is_constant(emitter->builder, first, &skew) ? (int)skew : -1;
}

/* Loads all that the tile's windows cover, each element once. For each dimension one index runs
 * over the whole box, and the others stay at the start of their tiles. */
static void load_halo(Emitter *emitter, Staged *staged) {
    const Access *access = staged->access;
    const SlidingWindow *window = access->window;
    const int *sizes = emitter->scope->sizes;
    int inner = window->carriers[access->contiguous];
    int run = VECTOR_BYTES / type_bytes(access->load->type);
    IndexSet carriers = 0;
    Reg offsets[MAX_INDICES];
    FOR_EACH_INDEX (index, access->free) {
        carriers |= INDEX_BIT(window->carriers[index]);
        if (window->steps[index] < 0)
            staged->origins[window->carriers[index]] -= window->steps[index] * (sizes[index] - 1);
    }
    FOR_EACH_INDEX (index, access->free)
        offsets[index] = int_constant(emitter->builder, -staged->origins[index]);
    point_open(emitter, access->free, offsets);
    int skew = skew_of_rows(emitter, access, run);
    scope_close(emitter);

    staged->origins[inner] += greatest(skew, 0);
    offsets[inner] = int_constant(emitter->builder, -staged->origins[inner]);
    point_open(emitter, access->free, offsets);
    int *box = emitter->scope->sizes;
    FOR_EACH_INDEX (carrier, carriers)
        box[carrier] = window_span(window, window->members[carrier], sizes);
    box[inner] += greatest(skew, 0);
    Layout layout = box_layout(emitter, carriers, inner, skew < 0 ? 1 : run, box);
    staged->loaded = load_directly(emitter, access->load, &layout);
    scope_close(emitter);
    staged->view =
        padded_view(&staged->loaded.fragment, access->load->type, inner, -1, VECTOR_BYTES);
}

static void read_halo(Emitter *emitter, const Staged *staged, Tile *tile) {
    Builder *builder = emitter->builder;
    const SlidingWindow *window = staged->access->window;
    const SharedLayout *box = &staged->view.layout;
    Transfers transfers =
        transfers_create(emitter, T_LOAD_SHARED, staged->view.type, tile->fragment.count);
    Reg coordinates[MAX_INDICES], first = staged->view.base;
    int strides[MAX_INDICES] = {0};
    thread_coordinates(emitter, &tile->fragment.layout, tile->fragment.indices, &(Point){0},
                       coordinates);
    for (const SharedDigit *digit = box->digits; digit < box->digits + box->digit_count; digit++) {
        first = int_offset(builder, first, (int64_t)staged->origins[digit->index] * digit->stride);
        FOR_EACH_INDEX (index, window->members[digit->index] & tile->fragment.indices) {
            strides[index] = window->steps[index] * digit->stride;
            first = int_add(builder, first, int_scale(builder, coordinates[index], strides[index]));
        }
    }
    for (int i = 0; i < transfers.count; i++) {
        Point point = fragment_point(&tile->fragment, i);
        int offset = 0;
        FOR_EACH_INDEX (index, tile->fragment.indices)
            offset += point.at[index] * strides[index];
        transfers.addresses[i] = int_offset(builder, first, offset);
    }
    emit_transfers(emitter, &transfers, tile->elements);
}

bool is_staged_here(const Emitter *emitter, const Access *access) {
    const int *sizes = emitter->scope->sizes;
    return has_halo(emitter->tiling, access) ? tile_elements(access->window->sliding, sizes) > 1
                                             : is_staged(emitter->tiling, access, sizes);
}

/* All are on their way from memory before any is waited for, and they share the barriers. */
static void stage_together(Emitter *emitter, Staged *all, size_t count, const Layout *layout,
                           Tile *tiles) {
    int bytes = 0;
    for (Staged *staged = all; staged < all + count; staged++) {
        const Access *access = staged->access;
        if (has_halo(emitter->tiling, access)) {
            load_halo(emitter, staged);
        } else {
            Layout own =
                coalesced_layout(emitter->sketch, emitter->tiling, access, emitter->scope->sizes);
            staged->loaded = load_directly(emitter, access->load, &own);
            staged->view = view_for(emitter, access, &staged->loaded.fragment, access->load->type);
        }
        bytes += staged->view.layout.bytes;
    }
    Reg base = claim_scratch(emitter, bytes);
    for (Staged *staged = all; staged < all + count; staged++) {
        staged->view.base = base;
        base = int_offset(emitter->builder, base, staged->view.layout.bytes);
        view_write(emitter, &staged->view, &staged->loaded);
    }
    emit_barrier(emitter);
    for (size_t i = 0; i < count; i++) {
        tiles[i] = tile_create(emitter, layout, all[i].access->free);
        if (has_halo(emitter->tiling, all[i].access))
            read_halo(emitter, &all[i], &tiles[i]);
        else
            view_read(emitter, &all[i].view, &tiles[i]);
    }
}

Tile load_staged(Emitter *emitter, const Access *access, const Layout *layout) {
    Tile tile;
    stage_together(emitter, &(Staged){.access = access}, 1, layout, &tile);
    return tile;
}

void stage_factors(Emitter *emitter, const Value *sum, const Layout *layout) {
    ValueList parts = values_under(emitter->program, sum->operands, 1);
    LIST(Staged) all = {0};
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if (part->op != OP_LOAD)
            continue;
        const Access *access = access_of_load(&emitter->sketch->analysis, part);
        if (is_staged_here(emitter, access))
            LIST_PUSH(emitter->arena, all, (Staged){.access = access});
    }
    if (!all.count)
        return;
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, all.count);
    stage_together(emitter, all.items, all.count, layout, tiles);
    for (size_t i = 0; i < all.count; i++)
        remember_tile(emitter, all.items[i].access->load, tiles[i]);
}

Tile stage_for_store(Emitter *emitter, const Access *access, const Tile *values) {
    Layout own = coalesced_layout(emitter->sketch, emitter->tiling, access, emitter->scope->sizes);
    Tile result = tile_create(emitter, &own, values->fragment.indices);
    View view = view_for(emitter, access, &values->fragment, access->store->value->type);
    view.base = claim_scratch(emitter, view.layout.bytes);
    view_write(emitter, &view, values);
    emit_barrier(emitter);
    view_read(emitter, &view, &result);
    return result;
}
