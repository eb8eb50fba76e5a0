/* The least time that a program can take, whatever its schedule. */
#include "compiler/search/nests/pricing.h"

#include <math.h>

static double access_bytes(const Draft *draft, int tensor, const Value *const *subscripts) {
    const Tensor *accessed = &draft->program->tensors.items[tensor];
    IndexSet indices = 0;
    bool is_gathered = false;
    ValueList parts = values_under(draft->program, subscripts, (size_t)accessed->rank);
    for (size_t i = 0; i < parts.count; i++) {
        indices |= parts.items[i]->free;
        is_gathered |= parts.items[i]->op == OP_LOAD;
    }
    double bytes = workload_points(draft, indices | bounds_indices(draft->program, indices)) *
                   type_bytes(accessed->type);
    /* A workload says how much is gathered, but seldom how large the pool is. */
    return is_gathered ? bytes : fmin(bytes, tensor_bytes(accessed, draft->input->sizes));
}

static double memory_us(const Draft *draft, const ValueList *live) {
    const Program *program = draft->program;
    double *loaded = ARENA_ARRAY(program->arena, double, program->tensors.count), bytes = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *load = live->items[i];
        if (load->op == OP_LOAD)
            loaded[load->ref] =
                fmax(loaded[load->ref], access_bytes(draft, load->ref, load->operands));
    }
    for (size_t i = 0; i < program->tensors.count; i++)
        bytes += loaded[i];
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++) {
            const Statement *statement = program->stages.items[i].body.items[j];
            if (statement_writes(statement))
                bytes += access_bytes(draft, statement->tensor, statement->subscripts);
        }
    return bytes / draft->input->model->memory_gb_per_s / 1e3;
}

static double arithmetic_us(const Draft *draft, const ValueList *live) {
    enum { LANES_PER_SM = 128 };
    const CostModel *model = draft->input->model;
    double cycles = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        Contraction contraction;
        double rate = contraction_match(&contraction, draft->program, value)
                          ? model->group_products * 2 / type_bytes(contraction.type)
                          : LANES_PER_SM;
        if (op_is_reduction(value->op))
            cycles += workload_points(draft, value->free | value->bound) / rate;
    }
    return cycles / draft->input->target->typical_sms / model->clock_ghz / 1e3;
}

double roofline_us(const Draft *draft) {
    ValueList live = values_live(draft->program);
    return draft->input->model->launch_us +
           fmax(memory_us(draft, &live), arithmetic_us(draft, &live));
}
