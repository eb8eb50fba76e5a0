#include "compiler/cost/roofline.h"

#include "compiler/cost/constants.h"

#include <math.h>

static double access_bytes(CallSize call, int tensor, const Value *const *subscripts) {
    const Tensor *accessed = &call.program->tensors.items[tensor];
    IndexSet indices = 0;
    bool is_gathered = false;
    ValueList parts = values_under(call.program, subscripts, (size_t)accessed->rank);
    for (size_t i = 0; i < parts.count; i++) {
        indices |= parts.items[i]->free;
        is_gathered |= parts.items[i]->op == OP_LOAD;
    }
    double bytes = call_points(call, indices | bounds_indices(call.program, indices)) *
                   type_bytes(accessed->type);
    /* A workload says how much is gathered, but seldom how large the pool is. */
    return is_gathered ? bytes : fmin(bytes, tensor_bytes(accessed, call.sizes));
}

static double touched_bytes(CallSize call, const ValueList *live) {
    const Program *program = call.program;
    double *loaded = ARENA_ARRAY(program->arena, double, program->tensors.count), bytes = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *load = live->items[i];
        if (load->op == OP_LOAD)
            loaded[load->ref] =
                fmax(loaded[load->ref], access_bytes(call, load->ref, load->operands));
    }
    for (size_t i = 0; i < program->tensors.count; i++)
        bytes += loaded[i];
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++) {
            const Statement *statement = program->stages.items[i].body.items[j];
            if (statement_writes(statement))
                bytes += access_bytes(call, statement->tensor, statement->subscripts);
        }
    return bytes;
}

static double arithmetic_cycles(const CostModel *model, CallSize call, const ValueList *live) {
    double cycles = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        Contraction contraction;
        double rate = contraction_match(&contraction, call.program, value)
                          ? atom_rate(model, LAST_TENSOR_ATOM, contraction.type)
                          : atom_rate(model, ATOM_FFMA, TYPE_F32);
        if (op_is_reduction(value->op))
            cycles += call_points(call, value->free | value->bound) / rate;
    }
    return cycles;
}

double roofline_us(const CostModel *model, int sms, CallSize call) {
    ValueList live = values_live(call.program);
    return model->launch_us + fmax(transfer_us(touched_bytes(call, &live), model->memory_gb_per_s),
                                   cycles_us(model, arithmetic_cycles(model, call, &live) / sms));
}
