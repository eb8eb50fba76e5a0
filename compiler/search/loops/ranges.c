/* Turns ranges into masks: k in 0 .. min(K, n[b]) becomes k in 0 .. K, and terms where k < n[b].
 * Tasks with different n[b] can then share a tile. */
#include "compiler/search/loops/loops.h"

#include "ir/index/bounds.h"

typedef struct {
    const Value *test; /* holds for the terms that count */
    int axis;
} Mask;

bool is_of_sizes(const Program *program, const Value *clamp) {
    ValueList parts = values_under(program, &clamp, 1);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if (part->op == OP_LOAD ||
            (part->op == OP_SYMBOL && !program->symbols.items[part->ref].is_size))
            return false;
    }
    return !clamp->free;
}

/* The bound of a range around all tasks' own, if a clamp or a task's range tells it; or NULL. */
static const Value *outer_bound(const Program *program, const Value *bound, bool is_upper) {
    if (!bound->free)
        return bound;
    int64_t offset;
    const Value *task = value_less_offset(bound, &offset);
    if (task->op == OP_INDEX && (is_upper ? offset <= 1 : offset >= 0)) {
        const Index *range = &program->indices.items[task->ref];
        const Value *end = is_upper ? range->high : range->low;
        return end->free ? NULL : end;
    }
    for (int side = 0; side < 2 && bound->op == (is_upper ? OP_MIN : OP_MAX); side++)
        if (is_of_sizes(program, bound->operands[side]))
            return bound->operands[side];
    return NULL;
}

static const Value *without_clamp(const Value *bound, const Value *outer) {
    for (int side = 0; side < 2 && (bound->op == OP_MIN || bound->op == OP_MAX); side++)
        if (bound->operands[side] == outer)
            return bound->operands[!side];
    return bound;
}

void narrow_range(Program *program, int axis, const Value *bound, bool is_upper) {
    Op op = is_upper ? OP_MIN : OP_MAX;
    Index *range = &program->indices.items[axis];
    const Value **end = is_upper ? &range->high : &range->low;
    const Value *outer = outer_bound(program, *end, is_upper);
    if (outer && outer != *end)
        bound = value_binary(program, op, without_clamp(*end, outer), bound);
    outer = outer ? outer : *end;
    bool stays_within = bound->free && outer_bound(program, bound, is_upper) == outer;
    *end = stays_within ? bound : value_binary(program, op, outer, bound);
}

IndexSet tidy_ranges(Program *program) {
    ValueList live = values_live(program);
    IndexSet used = 0, moving = 0, inner = inner_axes(program);
    for (size_t i = 0; i < live.count; i++)
        used |= live.items[i]->free | live.items[i]->bound;
    for (int axis = 0; axis < (int)program->indices.count; axis++) {
        Index *range = &program->indices.items[axis];
        if (!(inner & INDEX_BIT(axis)) || !bounds_indices(program, INDEX_BIT(axis)))
            continue;
        moving |= INDEX_BIT(axis);
        if (!(used & INDEX_BIT(axis)))
            range->low = range->high = value_integer(program, 0);
        for (int is_upper = 0; is_upper < 2; is_upper++) {
            const Value *end = is_upper ? range->high : range->low;
            const Value *outer = outer_bound(program, end, is_upper);
            if (outer && outer != end)
                narrow_range(program, axis, without_clamp(end, outer), is_upper);
        }
    }
    return moving;
}

/* The extent of a dimension that the axis subscripts by itself, in a load that every point of
 * `term` makes; or NULL. */
static const Value *extent_always_read(const Program *program, const Value *term, int axis,
                                       int depth) {
    enum { DEEPEST = 6 };
    bool is_guard = term->op == OP_SELECT || term->op == OP_AND || term->op == OP_OR;
    if (!(term->free & INDEX_BIT(axis)) || term->bound || depth > DEEPEST)
        return NULL;
    const Value *extent = NULL;
    for (int i = 0; i < (is_guard ? 1 : term->operand_count) && !extent; i++) {
        const Value *operand = term->operands[i];
        const Tensor *tensor = term->op == OP_LOAD ? &program->tensors.items[term->ref] : NULL;
        extent = tensor && !tensor->outside && operand->op == OP_INDEX && operand->ref == axis
                     ? tensor->shape[i]
                     : extent_always_read(program, operand, axis, depth + 1);
    }
    return extent;
}

/* An extent beyond which every sum along the axis would read outside a tensor; or NULL. It is
 * wanted only if another reduction has a result for each position. */
static const Value *extent_of_sums(Program *program, const ValueList *live, int axis) {
    const Value *extent = NULL;
    bool has_results = false;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        has_results |= value->bound && (value->free & INDEX_BIT(axis));
        if (!(value->bound & INDEX_BIT(axis)))
            continue;
        const Value *own =
            value->op == OP_SUM ? extent_always_read(program, value->operands[0], axis, 0) : NULL;
        if (!own)
            return NULL;
        extent = extent && extent != own ? value_binary(program, OP_MAX, extent, own) : own;
    }
    return has_results ? extent : NULL;
}

IndexSet bound_by_tensors(Program *program, IndexSet axes) {
    ValueList live = values_live(program);
    IndexSet changed = 0;
    FOR_EACH_INDEX (axis, axes & inner_axes(program)) {
        const Value *extent =
            axis_length_bound(program, axis) ? NULL : extent_of_sums(program, &live, axis);
        Index *range = &program->indices.items[axis];
        if (!extent)
            continue;
        range->high = value_binary(program, OP_MIN, range->high, extent);
        if (range->low->free)
            range->low = value_binary(program, OP_MAX, range->low, value_integer(program, 0));
        changed |= INDEX_BIT(axis);
    }
    return changed;
}

static const Value *add_mask(Program *program, const Value *value, const Value *original,
                             void *context) {
    (void)original;
    const Mask *mask = context;
    if (!(value->bound & INDEX_BIT(mask->axis)) || value->op == OP_REINDEX)
        return value;
    const Value *nothing = value_constant(program, value->type, reduction_identity(value));
    return value_reduce(program, value->op, value->bound,
                        value_select(program, mask->test, value->operands[0], nothing));
}

static bool widen(Program *program, int axis) {
    Index *range = &program->indices.items[axis];
    const Value *low = outer_bound(program, range->low, false);
    const Value *high = outer_bound(program, range->high, true);
    if (!low || !high)
        return false;
    const Value *index = value_index(program, axis), *test = NULL;
    if (low != range->low)
        test = value_binary(program, OP_LESS_EQUAL, without_clamp(range->low, low), index);
    if (high != range->high) {
        const Value *below =
            value_binary(program, OP_LESS, index, without_clamp(range->high, high));
        test = test ? value_binary(program, OP_AND, test, below) : below;
    }
    program_rewrite(program, add_mask, &(Mask){test, axis});
    range->low = low;
    range->high = high;
    return true;
}

IndexSet ranges_to_masks(Program *program) {
    ValueList live = values_live(program);
    IndexSet reduced = 0, axes = inner_axes(program), changed = 0;
    for (size_t i = 0; i < live.count; i++) {
        Op op = live.items[i]->op;
        reduced |= live.items[i]->bound;
        if (op != OP_SUM && op != OP_REDUCE_MAX && op != OP_REDUCE_MIN && op != OP_REINDEX)
            axes &= ~live.items[i]->bound;
    }
    axes &= reduced & ~axes_read_beyond(program, axes);
    FOR_EACH_INDEX (axis, axes)
        if (bounds_indices(program, INDEX_BIT(axis)) && widen(program, axis))
            changed |= INDEX_BIT(axis);
    return changed;
}
