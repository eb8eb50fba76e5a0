#include "cmd/common/timing/arithmetic.h"

#include "compiler/analysis/analysis.h"
#include "ir/eval/tasks.h"

/* A fold's chunks together cover its axis. */
static IndexSet with_whole_axes(const Program *program, IndexSet indices) {
    IndexSet whole = 0;
    FOR_EACH_INDEX (index, indices) {
        const Index *entry = &program->indices.items[index];
        whole |= INDEX_BIT(entry->kind == INDEX_CHUNK ? entry->axis : index);
    }
    return whole;
}

static double count_points(Evaluator *evaluator, const Program *program, IndexSet indices) {
    IndexSet behind = tasks_behind(program, indices), others = indices & ~behind;
    double total = 0;
    for (bool more = tasks_first(evaluator, behind); more; more = tasks_next(evaluator, behind)) {
        double points = 1;
        evaluator_bound(evaluator, others);
        FOR_EACH_INDEX (index, others)
            points *= (double)evaluator_point_count(evaluator, INDEX_BIT(index));
        total += points;
    }
    return total;
}

double arithmetic_count(const Arguments *arguments, Arena *arena) {
    const Program *program = arguments->program;
    Diagnostics ignored = {.arena = arena};
    Evaluator *evaluator = evaluator_create(arguments, arena, &ignored);
    ValueList live = values_live(program);
    double terms = 0;
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        if (value->op == OP_SUM && value->operands[0]->op == OP_MULTIPLY)
            terms += count_points(evaluator, program,
                                  with_whole_axes(program, value->free | value->bound));
    }
    return 2 * terms;
}
