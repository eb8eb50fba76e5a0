#include "compiler/graph/bundles/slabs.h"

#include "compiler/analysis/analysis.h"
#include "ir/index/build.h"
#include "ir/index/rewrite.h"
#include "ir/support/numbers.h"

static bool takes_tiles_in_order(const KernelSchedule *schedule) {
    const TileScheduler *scheduler = &schedule->frame.scheduler;
    const Order *order = &scheduler->order;
    return schedule->nests.count == 1 && scheduler->rules.policy == POLICY_CYCLIC &&
           scheduler->rules.reduce <= REDUCE_NONE && !scheduler->chain.link_chunks &&
           !scheduler->ctas_per_sm && !order->tickets && !order->reversed && !order->band &&
           !order->fastest_count && !order->heavy && !order->sorted;
}

Slabs find_slabs(const KernelSchedule *schedule) {
    const NestTiles *tiles = &schedule->nests.items->tiles;
    const Program *program = tiles->program;
    if (!program->tasks || !takes_tiles_in_order(schedule))
        return (Slabs){0};
    Slabs slabs = {program, __builtin_ctzll(program->tasks), .ctas = 1};
    slabs.length = greatest(tiles->sizes[slabs.task], 1);
    FOR_EACH_INDEX (task, program->tasks) {
        int64_t low, extent = task == slabs.task ? 1 : index_fixed_extent(program, task);
        int64_t count = (extent - 1) / greatest(tiles->sizes[task], 1) + 1;
        if (!value_is_integer(program->indices.items[task].low, &low) || low != 0 || extent <= 0 ||
            count > INT32_MAX / slabs.ctas)
            return (Slabs){0};
        slabs.ctas *= (int)count;
    }
    return slabs;
}

static bool is_in_slab(Slabs slabs, int tensor, int accessed, const Value *const *subscripts) {
    return tensor_base(slabs.program, accessed) != tensor ||
           (accessed == tensor && subscripts[0]->op == OP_INDEX &&
            subscripts[0]->free == INDEX_BIT(slabs.task));
}

bool slabs_divide(Slabs slabs, int tensor) {
    const Program *program = slabs.program;
    const Tensor *declared = program ? &program->tensors.items[tensor] : NULL;
    if (!declared || !declared->rank || declared->strided ||
        declared->shape[0] != program->indices.items[slabs.task].high)
        return false;
    bool inside = true;
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->op == OP_LOAD)
            inside &= is_in_slab(slabs, tensor, live.items[i]->ref, live.items[i]->operands);
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t n = 0; n < body->count; n++)
            if (body->items[n]->kind == STATEMENT_STORE || body->items[n]->kind == STATEMENT_ADD)
                inside &=
                    is_in_slab(slabs, tensor, body->items[n]->tensor, body->items[n]->subscripts);
    }
    return inside;
}
