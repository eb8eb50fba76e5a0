/* Tiles on demand: finds a value's tile, or makes it in the outermost scope that can. */
#include "compiler/lower/thread/emitter.h"

/* A load kept across a loop may take this many registers. */
enum { MOST_HOISTED_WORDS = 64 };
/* So many quotients repay the reciprocal of their divisor. */
enum { LEAST_SHARING = 4 };

struct Memo {
    Memo *next;
    const Scope *scope;
    Tile tile;
};

Tile tile_create(Emitter *emitter, const Layout *layout, IndexSet indices) {
    Fragment fragment = fragment_make(layout, indices, emitter->scope->sizes);
    return (Tile){fragment, ARENA_ARRAY(emitter->arena, Reg, (size_t)fragment.count)};
}

Tile tile_filled(Emitter *emitter, const Layout *layout, IndexSet indices, Reg element) {
    Tile tile = tile_create(emitter, layout, indices);
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] = element;
    return tile;
}

Reg tile_at(const Tile *tile, const Point *point) {
    return tile->elements[fragment_register(&tile->fragment, point)];
}

Reg integer_digit(Builder *builder, Reg number, int weight, int count) {
    return int_modulo(builder, int_divide(builder, number, int_constant(builder, weight)),
                      int_constant(builder, count));
}

Reg thread_bits(Emitter *emitter, int first, int count) {
    return integer_digit(emitter->builder, emitter->thread, 1 << first, 1 << count);
}

/* Neighbouring thread bits that go to neighbouring digits move as one field. */
static Reg thread_coordinate(Emitter *emitter, const Layout *layout, int index) {
    Builder *builder = emitter->builder;
    Reg coordinate = int_constant(builder, 0);
    for (int bit = 0, count; bit < MAX_THREAD_BITS; bit += count) {
        Digit digit = layout->bits[bit];
        count = 1;
        if (!digit.weight || digit.index != index)
            continue;
        while (bit + count < MAX_THREAD_BITS &&
               digit_equal(layout->bits[bit + count], (Digit){index, digit.weight << count}))
            count++;
        coordinate = int_add(builder, coordinate,
                             int_scale(builder, thread_bits(emitter, bit, count), digit.weight));
    }
    return coordinate;
}

void thread_coordinates(Emitter *emitter, const Layout *layout, IndexSet indices,
                        const Point *point, Reg *coordinates) {
    FOR_EACH_INDEX (index, indices)
        coordinates[index] = int_offset(emitter->builder, thread_coordinate(emitter, layout, index),
                                        point->at[index]);
}

Reg thread_leads(Emitter *emitter) {
    return int_equal(emitter->builder, emitter->thread, int_constant(emitter->builder, 0));
}

Reg thread_owns(Emitter *emitter, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    unsigned repeats = (unsigned)int_facts(builder, emitter->thread).high &
                       ~layout_thread_mask(&fragment->layout, fragment->indices);
    if (!repeats)
        return emit_bool(builder, true);
    Reg copy = int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, repeats));
    return int_equal(builder, copy, int_constant(builder, 0));
}

static bool changes(const Scope *scope, const Value *value) {
    return (scope->binds & value->free) || (scope->steps && value->transient);
}

Scope *home_of(const Emitter *emitter, const Value *value) {
    Scope *scope = emitter->scope;
    while (scope->parent && !scope->closed_in && !changes(scope, value))
        scope = scope->parent;
    return scope;
}

Scope *move_to(Emitter *emitter, Scope *scope) {
    Scope *previous = emitter->scope;
    emitter->scope = scope;
    emitter->builder->block = scope->block;
    return previous;
}

static const Tile *recall(const Emitter *emitter, const Value *value, const Layout *layout) {
    for (Memo **link = &emitter->memos[value->id], *memo; (memo = *link);) {
        if (memo->scope->ended) {
            *link = memo->next;
            continue;
        }
        link = &memo->next;
        if (!layout_equal(&memo->tile.fragment.layout, layout))
            continue;
        const Scope *scope = emitter->scope;
        while (scope && scope != memo->scope && !changes(scope, value))
            scope = scope->parent;
        if (scope == memo->scope)
            return &memo->tile;
    }
    return NULL;
}

Tile remember_tile(Emitter *emitter, const Value *value, Tile tile) {
    Memo *memo = ARENA_NEW(emitter->arena, Memo);
    *memo = (Memo){emitter->memos[value->id], emitter->scope, tile};
    emitter->memos[value->id] = memo;
    return tile;
}

static Tile emit_index(Emitter *emitter, int index, const Layout *layout) {
    Builder *builder = emitter->builder;
    Tile tile = tile_create(emitter, layout, INDEX_BIT(index));
    Reg first =
        int_add(builder, emitter->scope->bases[index], thread_coordinate(emitter, layout, index));
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] = int_offset(builder, first, fragment_point(&tile.fragment, i).at[index]);
    return tile;
}

/* The tile in hand, cut to each task's own range. */
static Tile emit_chunk_bound(Emitter *emitter, const Value *value, const Layout *layout) {
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[value->ref];
    const Scope *step = emitter->scope;
    while (!step->steps)
        step = step->parent;
    Tile tile = emit_spread(emitter, range->low, layout, value->free);
    Tile high = emit_spread(emitter, range->high, layout, value->free);
    Reg first = step->bases[value->ref], end = int_offset(builder, first, step->sizes[value->ref]);
    for (int i = 0; i < tile.fragment.count; i++) {
        Reg last = int_max(builder, tile.elements[i], high.elements[i]);
        Reg edge = int_min(builder, value->op == OP_CHUNK_BEGIN ? first : end, last);
        tile.elements[i] = int_max(builder, tile.elements[i], edge);
    }
    return tile;
}

static bool is_used_once(const Emitter *emitter, const Value *value) {
    return emitter->sketch->analysis.traits[value->id].uses == 1;
}

/* A maximum that is taken off its own terms must cancel one exactly, so they are rounded as it was.
 */
static bool is_shift(const Program *program, const Value *addend, const Value *term) {
    ValueList parts = values_under(program, &addend, (term->free & ~addend->free) != 0);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_REDUCE_MAX || parts.items[i]->op == OP_REDUCE_MIN)
            return true;
    return false;
}

/* A sum may start a product's accumulators at the other, or be one FMA. */
static bool emit_fused_sum(Emitter *emitter, const Value *value, const Layout *layout, Tile *tile) {
    for (int side = 1; side >= 0; side--) {
        const Value *term = value->operands[side], *addend = value->operands[!side];
        if (is_used_once(emitter, term) && tensor_product(emitter->tiling, term) &&
            term->free == value->free && term->transient == value->transient &&
            layout_equal(layout, &emitter->tiling->natural[term->id]) &&
            !recall(emitter, term, layout) &&
            (value->type == TYPE_F32
                 ? !product_is_float8(emitter->tiling->products[term->id])
                 : accumulator_of(emitter->sketch, emitter->tiling, term) >= 0)) {
            *tile = emit_product(emitter, term, addend);
            return true;
        }
    }
    for (int side = 0; side < 2 && value->type == TYPE_F32; side++) {
        const Value *term = value->operands[side];
        if (!is_used_once(emitter, term) || term->op != OP_MULTIPLY ||
            is_shift(emitter->program, value->operands[!side], term) ||
            is_shift(emitter->program, term, value->operands[!side]))
            continue;
        Tile a = emit_spread(emitter, term->operands[0], layout, value->free);
        Tile b = emit_spread(emitter, term->operands[1], layout, value->free);
        *tile = emit_spread(emitter, value->operands[!side], layout, value->free);
        for (int i = 0; i < tile->fragment.count; i++)
            tile->elements[i] =
                emit_fma(emitter->builder, a.elements[i], b.elements[i], tile->elements[i]);
        return true;
    }
    return false;
}

static Tile emit_elementwise(Emitter *emitter, const Value *value, const Layout *layout) {
    Tile tile;
    if (value->op == OP_ADD &&
        (value->type == TYPE_F32 || emitter->sketch->analysis.traits[value->id].collective) &&
        emit_fused_sum(emitter, value, layout, &tile))
        return tile;
    const Reg *operands[3] = {0};
    for (int k = 0; k < value->operand_count; k++)
        operands[k] = emit_spread(emitter, value->operands[k], layout, value->free).elements;
    tile = tile_create(emitter, layout, value->free);
    if (value->op == OP_SHIFTED_EXP) {
        scalar_shifted_exp(emitter->builder, operands[0], operands[1], operands[2], value->ref,
                           tile.fragment.count, tile.elements);
        return tile;
    }
    if (value->op == OP_DIVIDE && !value->rough &&
        tile.fragment.count >=
            LEAST_SHARING * emit_tile(emitter, value->operands[1], layout).fragment.count) {
        scalar_divide_together(emitter->builder, operands[0], operands[1], tile.fragment.count,
                               tile.elements);
        return tile;
    }
    Type operand_type = value->operands[value->operand_count - 1]->type;
    for (int i = 0; i < tile.fragment.count; i++) {
        Reg elements[3];
        for (int k = 0; k < value->operand_count; k++)
            elements[k] = operands[k][i];
        tile.elements[i] = value->rough ? scalar_apply_rough(emitter->builder, value->op, elements)
                                        : scalar_apply(emitter->builder, value->op, value->type,
                                                       operand_type, elements);
    }
    return tile;
}

/* A value that has a layout of its own is made once in it, and converted from there. */
static Tile emit_anchored(Emitter *emitter, const Value *value, const Layout *layout) {
    const Layout *natural = &emitter->tiling->natural[value->id];
    if (!layout_equal(layout, natural)) {
        Tile tile = emit_tile(emitter, value, natural);
        return convert_layout(emitter, &tile, value->type, layout);
    }
    if (value->op == OP_STATE)
        return emitter->states[value->ref].tiles[value->version];
    if (op_is_scan(value->op))
        return emit_scan(emitter, value);
    return tensor_product(emitter->tiling, value) ? emit_product(emitter, value, NULL)
                                                  : emit_reduction(emitter, value);
}

/* An anchored tile is converted as late as it can be: once, and at its narrowest. */
static bool converts_here(const Emitter *emitter, const Value *value, const Layout *layout) {
    return value->free && emitter->tiling->anchored[value->id] &&
           !layout_equal(layout, &emitter->tiling->natural[value->id]);
}

static Tile compute(Emitter *emitter, const Value *value, const Layout *layout) {
    if (converts_here(emitter, value, layout))
        return emit_anchored(emitter, value, layout);
    switch (value->op) {
    case OP_INDEX:
        return emit_index(emitter, value->ref, layout);
    case OP_CHUNK_BEGIN:
    case OP_CHUNK_END:
        return emit_chunk_bound(emitter, value, layout);
    case OP_LOAD:
        return emit_load(emitter, value, layout);
    case OP_REINDEX:
        return emit_reindex(emitter, value, layout);
    case OP_STATE:
        if (state_in_memory(emitter->tiling, &emitter->program->states.items[value->ref]))
            return load_memory_state(emitter, value->ref, layout);
        return emit_anchored(emitter, value, layout);
    default:
        return value->bound ? emit_anchored(emitter, value, layout)
                            : emit_elementwise(emitter, value, layout);
    }
}

/* Arithmetic on indices is cheaper to repeat than to keep. */
static bool is_worth_hoisting(const Emitter *emitter, const Value *value,
                              const Fragment *fragment) {
    const Traits *traits = &emitter->sketch->analysis.traits[value->id];
    return traits->collective ||
           (traits->loads && fragment->count <= MOST_HOISTED_WORDS * 4 / type_bytes(value->type));
}

Tile emit_tile(Emitter *emitter, const Value *value, const Layout *layout) {
    Builder *builder = emitter->builder;
    if (value->op == OP_CONSTANT)
        return tile_filled(emitter, layout, 0,
                           scalar_constant(builder, value->type, value->constant));
    if (value->op == OP_SYMBOL)
        return tile_filled(emitter, layout, 0, emitter->symbols[value->ref]);
    Fragment fragment = fragment_make(layout, value->free, emitter->scope->sizes);
    const Tile *known = recall(emitter, value, &fragment.layout);
    if (known)
        return *known;

    Location location = builder->location;
    builder->location = value->location;
    Scope *here =
        move_to(emitter, is_worth_hoisting(emitter, value, &fragment) ? home_of(emitter, value)
                                                                      : emitter->scope);
    Tile tile = remember_tile(emitter, value, compute(emitter, value, &fragment.layout));
    move_to(emitter, here);
    builder->location = location;
    return tile;
}

Tile emit_spread(Emitter *emitter, const Value *value, const Layout *layout, IndexSet indices) {
    Tile source = emit_tile(emitter, value, layout);
    Tile tile = tile_create(emitter, layout, indices);
    bool same = source.fragment.indices == tile.fragment.indices;
    for (int i = 0; i < tile.fragment.count; i++) {
        Point point = same ? (Point){0} : fragment_point(&tile.fragment, i);
        tile.elements[i] = same ? source.elements[i] : tile_at(&source, &point);
    }
    return tile;
}

Reg emit_single(Emitter *emitter, const Value *value) {
    return emit_tile(emitter, value, &(Layout){0}).elements[0];
}

/* A fused index may need 64 bits, but what is left of its range in one tile does not. */
Tile emit_inside(Emitter *emitter, int index, const Layout *layout) {
    Builder *builder = emitter->builder;
    Reg base = emitter->scope->bases[index];
    if (!index_is_fused(emitter->program, index) || int_facts(builder, base).high < EXTENT_LIMIT)
        return emit_tile(emitter, emitter->sketch->analysis.inside[index], layout);
    Reg high = emit_single(emitter, emitter->program->indices.items[index].high);
    Reg left = int_max(builder, int_subtract(builder, high, base), int_constant(builder, 0));
    left = int_min(builder, left, int_constant(builder, emitter->scope->sizes[index]));
    Tile tile = tile_create(emitter, layout, INDEX_BIT(index));
    Reg first = thread_coordinate(emitter, &tile.fragment.layout, index);
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] = int_less(
            builder, int_offset(builder, first, fragment_point(&tile.fragment, i).at[index]), left);
    return tile;
}

Tile emit_mask(Emitter *emitter, IndexSet indices, const Layout *layout) {
    indices &= ~emitter->scope->inside;
    IndexSet all = indices | bounds_indices(emitter->program, indices);
    Tile mask = tile_filled(emitter, layout, all, emit_bool(emitter->builder, true));
    FOR_EACH_INDEX (index, indices) {
        Tile inside = emit_inside(emitter, index, layout);
        for (int i = 0; i < mask.fragment.count; i++) {
            Point point = fragment_point(&mask.fragment, i);
            mask.elements[i] =
                emit_and(emitter->builder, mask.elements[i], tile_at(&inside, &point));
        }
    }
    return mask;
}
