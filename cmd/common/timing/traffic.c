/* Listing every element would take as long as running the program. But dimensions whose subscripts
 * share no index vary independently, so an access covers a product of small sets, one for each
 * group of dimensions. Each cell of a group gets a mask of the accesses that reach it, and an
 * element is touched if the masks of its cells share a bit. */
#include "cmd/common/timing/traffic.h"

#include "ir/eval/footprint.h"
#include "ir/eval/tasks.h"

enum { MASK_BITS = 32, MAX_CELLS = 1 << 26, MAX_WORK = 1 << 28, TASK_WORK = 32 };

typedef uint32_t Mask;
typedef unsigned DimensionSet;
typedef LIST(const Value *const *) AccessList; /* each is its subscripts */

typedef struct {
    Mask mask;
    int64_t count;
} Tally;

typedef LIST(Tally) TallyList;

typedef struct {
    const Program *program;
    Arena *arena;
    Evaluator *evaluator;
    const bool *evaluable; /* by value */
    bool estimated;
} Counter;

/* Some dimensions of a tensor, with a mask for each of their cells in row-major order. */
typedef struct {
    const HostTensor *tensor;
    DimensionSet dimensions;
    Mask *cells;
} Group;

static void add_tally(TallyList *list, Tally tally, Arena *arena) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].mask == tally.mask) {
            list->items[i].count += tally.count;
            return;
        }
    }
    if (tally.mask)
        LIST_PUSH(arena, *list, tally);
}

/* The indices that the subscripts in `dimensions` use, and those that their ranges depend on. */
static IndexSet indices_of(const Counter *counter, const Value *const *subscripts,
                           DimensionSet dimensions) {
    IndexSet used = 0;
    FOR_EACH_INDEX (dimension, dimensions) {
        used |= subscripts[dimension]->free;
    }
    return used | tasks_behind(counter->program, used);
}

/* The lowest of `remaining`, and all that any access ties to it. */
static DimensionSet next_group(const Counter *counter, AccessList accesses,
                               DimensionSet remaining) {
    DimensionSet group = remaining & -remaining, before = 0;
    while (group != before) {
        before = group;
        for (size_t i = 0; i < accesses.count; i++) {
            IndexSet used = indices_of(counter, accesses.items[i], group);
            FOR_EACH_INDEX (dimension, remaining) {
                if (used & indices_of(counter, accesses.items[i], 1U << dimension))
                    group |= 1U << dimension;
            }
        }
    }
    return group;
}

static void mark_strip(const Counter *counter, Group group, const Value *const *subscripts,
                       Strip strip, Mask bit) {
    int64_t cells[STRIP_LENGTH] = {0}; /* negative once outside the tensor */
    Estimate values[STRIP_LENGTH];
    FOR_EACH_INDEX (dimension, group.dimensions) {
        int64_t extent = group.tensor->shape[dimension];
        evaluate_strip(counter->evaluator, subscripts[dimension], strip, values);
        for (int i = 0; i < strip.count; i++) {
            int64_t at = values[i].number.integer;
            cells[i] = cells[i] < 0 || at < 0 || at >= extent ? -1 : cells[i] * extent + at;
        }
    }
    for (int i = 0; i < strip.count; i++)
        if (cells[i] >= 0)
            group.cells[cells[i]] |= bit;
}

/* False if the cells cannot be listed. */
static bool mark_access(const Counter *counter, Group group, const Value *const *subscripts,
                        Mask bit) {
    FOR_EACH_INDEX (dimension, group.dimensions) {
        if (!counter->evaluable[subscripts[dimension]->id])
            return false;
    }
    Evaluator *evaluator = counter->evaluator;
    IndexSet indices = indices_of(counter, subscripts, group.dimensions);
    IndexSet tasks = indices & counter->program->tasks, axes = indices & ~tasks;
    double work = 0;
    for (bool more = tasks_first(evaluator, tasks); more; more = tasks_next(evaluator, tasks)) {
        evaluator_bound(evaluator, axes);
        work += TASK_WORK + (double)evaluator_point_count(evaluator, axes);
        if (work > MAX_WORK)
            return false;
        for (StripWalk walk = strips_of(evaluator, axes); strips_next(evaluator, &walk);)
            mark_strip(counter, group, subscripts, walk.strip, bit);
    }
    return !evaluator->failed;
}

static TallyList tally_group(Counter *counter, Group group, AccessList accesses) {
    int64_t size = 1;
    FOR_EACH_INDEX (dimension, group.dimensions) {
        size *= group.tensor->shape[dimension];
    }
    TallyList tallies = {0};
    if (size > MAX_CELLS) {
        counter->estimated = true;
        add_tally(&tallies, (Tally){~(Mask)0, size}, counter->arena);
        return tallies;
    }
    group.cells = ARENA_ARRAY(counter->arena, Mask, (size_t)size);
    Mask everywhere = 0;
    for (size_t i = 0; i < accesses.count; i++) {
        Mask bit = (Mask)1 << i % MASK_BITS;
        if (!mark_access(counter, group, accesses.items[i], bit))
            everywhere |= bit;
    }
    counter->estimated |= everywhere != 0 || accesses.count > MASK_BITS;
    for (int64_t cell = 0; cell < size; cell++)
        add_tally(&tallies, (Tally){group.cells[cell] | everywhere, 1}, counter->arena);
    return tallies;
}

static TallyList multiply(TallyList left, TallyList right, Arena *arena) {
    TallyList product = {0};
    for (size_t i = 0; i < left.count; i++) {
        for (size_t j = 0; j < right.count; j++) {
            Tally a = left.items[i], b = right.items[j];
            add_tally(&product, (Tally){a.mask & b.mask, a.count * b.count}, arena);
        }
    }
    return product;
}

static int64_t count_bytes(Counter *counter, const HostTensor *tensor, AccessList accesses) {
    if (accesses.count == 0 || host_tensor_count(tensor) == 0)
        return 0;
    TallyList tallies = {0};
    add_tally(&tallies, (Tally){~(Mask)0, 1}, counter->arena);
    for (DimensionSet remaining = (1U << tensor->rank) - 1; remaining;) {
        Group group = {tensor, next_group(counter, accesses, remaining), NULL};
        tallies = multiply(tallies, tally_group(counter, group, accesses), counter->arena);
        remaining &= ~group.dimensions;
    }
    int64_t elements = 0, span = host_tensor_span(tensor);
    for (size_t i = 0; i < tallies.count; i++)
        elements += tallies.items[i].count;
    /* Under a stride of 0, elements share their bytes. */
    return (elements < span ? elements : span) * type_bytes(tensor->type);
}

static void keep(bool *live, const Value *value) {
    if (value)
        live[value->id] = true;
}

static void list_stores(const Program *program, AccessList *reads, AccessList *writes, bool *live,
                        Arena *arena) {
    for (size_t i = 0; i < program->stages.count; i++) {
        StatementList body = program->stages.items[i].body;
        for (size_t n = 0; n < body.count; n++) {
            const Statement *store = body.items[n];
            if (store->kind != STATEMENT_STORE && store->kind != STATEMENT_ADD)
                continue;
            LIST_PUSH(arena, writes[store->tensor], store->subscripts);
            if (store->kind == STATEMENT_ADD)
                LIST_PUSH(arena, reads[store->tensor], store->subscripts);
            keep(live, store->value);
            keep(live, store->guard);
            for (int d = 0; d < program->tensors.items[store->tensor].rank; d++)
                keep(live, store->subscripts[d]);
        }
    }
}

static void list_accesses(const Program *program, AccessList *reads, AccessList *writes,
                          Arena *arena) {
    bool *live = ARENA_ARRAY(arena, bool, program->values.count);
    list_stores(program, reads, writes, live, arena);
    for (size_t i = 0; i < program->states.count; i++) {
        keep(live, program->states.items[i].initial);
        keep(live, program->states.items[i].next);
        keep(live, program->states.items[i].merged);
    }
    for (size_t i = 0; i < program->indices.count; i++) {
        keep(live, program->indices.items[i].low);
        keep(live, program->indices.items[i].high);
    }
    for (size_t id = program->values.count; id-- > 0;) {
        const Value *value = program->values.items[id];
        for (int i = 0; live[id] && i < value->operand_count; i++)
            keep(live, value->operands[i]);
        if (live[id] && value->op == OP_LOAD)
            LIST_PUSH(arena, reads[value->ref], value->operands);
    }
}

Traffic traffic_count(const Arguments *arguments, Arena *arena) {
    const Program *program = arguments->program;
    AccessList *reads = ARENA_ARRAY(arena, AccessList, program->tensors.count);
    AccessList *writes = ARENA_ARRAY(arena, AccessList, program->tensors.count);
    list_accesses(program, reads, writes, arena);

    Diagnostics ignored = {.arena = arena};
    Counter counter = {program, arena, evaluator_create(arguments, arena, &ignored),
                       footprint_self_contained(program, arena), false};
    counter.evaluator->guessing = 1;
    Traffic traffic = {0};
    for (size_t i = 0; i < program->tensors.count; i++) {
        traffic.read += count_bytes(&counter, &arguments->tensors[i], reads[i]);
        traffic.written += count_bytes(&counter, &arguments->tensors[i], writes[i]);
    }
    traffic.estimated = counter.estimated;
    return traffic;
}
