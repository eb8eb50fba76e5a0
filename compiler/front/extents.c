/* The axes of states and reshared temporaries. The compiler sets room aside for those, so an extent
 * that depends on loaded data needs a bound that a launch knows. */
#include "compiler/front/checker.h"

#include "ir/index/bounds.h"
#include "ir/index/rewrite.h"

enum { SUM_CAPACITY = 64 };

/* The ragged terms of a sum, each with how often it counts. */
typedef struct {
    const Value *terms[SUM_CAPACITY];
    int counts[SUM_CAPACITY];
    int steps;
} RaggedSum;

/* False if the sum is too long to follow. */
static bool add_terms(Checker *checker, RaggedSum *sum, const Value *value, int sign) {
    if (!traits_of(checker, value).ragged)
        return true;
    if (++sum->steps == SUM_CAPACITY)
        return false;
    if (value->op == OP_ADD || value->op == OP_SUBTRACT)
        return add_terms(checker, sum, value->operands[0], sign) &&
               add_terms(checker, sum, value->operands[1], value->op == OP_ADD ? sign : -sign);
    int slot = 0;
    while (sum->terms[slot] && sum->terms[slot] != value)
        slot++;
    sum->terms[slot] = value;
    sum->counts[slot] += sign;
    return true;
}

/* A window such as `start[b] .. start[b] + 16` has loaded bounds, but not a loaded extent. */
static bool has_ragged_extent(Checker *checker, const Index *index) {
    RaggedSum extent = {0};
    if (!add_terms(checker, &extent, index->high, 1) ||
        !add_terms(checker, &extent, index->low, -1))
        return true;
    for (int i = 0; extent.terms[i]; i++)
        if (extent.counts[i])
            return true;
    return false;
}

void note_kept(Checker *checker, const Binding *binding, Location location) {
    FOR_EACH_INDEX (axis, binding->axes.set)
        if (has_ragged_extent(checker, &checker->program->indices.items[axis]) &&
            !axis_length_bound(checker->program, axis))
            LIST_PUSH(checker->arena, checker->unbounded,
                      (UnboundedAxis){axis, binding->name, location});
}

/* Whether a range that left some tensor would make `value` read outside that. */
static bool always_subscripts(const Program *program, const Value *value, int axis, int depth) {
    enum { DEEPEST = 6 };
    bool is_guard = value->op == OP_SELECT || value->op == OP_AND || value->op == OP_OR;
    if (!(value->free & INDEX_BIT(axis)) || value->op == OP_REINDEX || depth > DEEPEST)
        return false;
    for (int i = 0; i < (is_guard ? 1 : value->operand_count); i++) {
        const Value *operand = value->operands[i];
        if (value->op == OP_LOAD && operand->op == OP_INDEX && operand->ref == axis
                ? !program->tensors.items[value->ref].outside
                : always_subscripts(program, operand, axis, depth + 1))
            return true;
    }
    return false;
}

void note_ranked(Checker *checker, const Value *x, int axis) {
    Program *program = checker->program;
    if (program->indices.items[axis].kind == INDEX_AXIS && !axis_length_bound(program, axis) &&
        always_subscripts(program, x, axis, 0))
        LIST_PUSH(checker->arena, checker->unbounded, (UnboundedAxis){.axis = axis});
}

/* Takes in each dimension that the axis, or a chunk of it, subscripts by itself. The access may be
 * guarded, so the longest counts. */
static void add_dimensions(Program *program, int axis, int tensor, const Value *const *subscripts,
                           const Value **room) {
    const Tensor *declared = &program->tensors.items[tensor];
    for (int d = 0; d < declared->rank; d++) {
        if (subscripts[d]->op != OP_INDEX)
            continue;
        const Index *index = &program->indices.items[subscripts[d]->ref];
        if ((index->kind == INDEX_CHUNK ? index->axis : subscripts[d]->ref) == axis)
            *room = value_binary(program, OP_MAX, *room ? *room : declared->shape[d],
                                 declared->shape[d]);
    }
}

static const Value *find_room(Program *program, int axis) {
    const Value *room = NULL;
    for (size_t i = 0; i < program->values.count; i++) {
        const Value *value = program->values.items[i];
        if (value->op == OP_LOAD)
            add_dimensions(program, axis, value->ref, value->operands, &room);
    }
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t k = 0; k < program->stages.items[i].body.count; k++) {
            const Statement *statement = program->stages.items[i].body.items[k];
            if (statement_writes(statement))
                add_dimensions(program, axis, statement->tensor, statement->subscripts, &room);
        }
    return room;
}

void check_kept_extents(Checker *checker) {
    Program *program = checker->program;
    Index *indices = program->indices.items;
    for (size_t i = 0; i < checker->unbounded.count; i++) {
        const UnboundedAxis *kept = &checker->unbounded.items[i];
        const Index *axis = &indices[kept->axis];
        const Value *room = find_room(program, kept->axis);
        if (!room)
            REFUSE(
                checker, kept->location,
                "bound it, as in min(length[b], 64), or let it subscript a tensor by itself",
                "'%s' outlives its stage, so its axis '%s', whose extent is loaded, needs a bound",
                kept->name, axis->name);
        /* Axes of one range may stand for each other, and so must keep one range. */
        for (Index *index = indices; index < indices + program->indices.count; index++)
            if (index->kind != INDEX_TASK && index->low == axis->low && index->high == axis->high)
                index->room = room;
    }
}
