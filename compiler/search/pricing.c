#include "compiler/search/pricing.h"

#include "compiler/search/rewrites.h"

#include <math.h>
#include <string.h>

/* All that the nest's kernel depends on, whatever other temporaries its schedule has. */
static const char *key_of(const Program *program) {
    Text all = {.arena = program->arena}, key = all;
    program_print(program, &all);
    for (const char *line = text_string(&all); *line;) {
        size_t length = strcspn(line, "\n") + 1;
        if (strncmp(line, "input ", strlen("input ")) != 0)
            text_append(&key, line, length);
        line += length;
    }
    return text_string(&key);
}

static double price_nest(Prices *prices, const Draft *draft, Schedule *schedule, int nest) {
    LowerInput input = nest_input(draft->input, schedule, nest);
    Price price = {.key = key_of(input.program)};
    for (size_t i = 0; i < prices->known.count; i++)
        if (strcmp(prices->known.items[i].key, price.key) == 0)
            return prices->known.items[i].us;
    price.us = lower_price(&input, input.program->arena);
    LIST_PUSH(input.program->arena, prices->known, price);
    return price.us;
}

/* Puts the aligned version in the nest's place, and the general one after it. */
static void add_version(const Draft *draft, Schedule *schedule, int place, Nest general) {
    Program *interface = program_copy(schedule->program);
    const Value *condition = alignment_condition(draft, general.program, interface);
    schedule->program = interface;
    schedule->nests.items[place].condition = condition;
    general.condition = value_unary(interface, OP_NOT, condition);
    LIST_PUSH(interface->arena, schedule->nests, general);
    Nest *next = &schedule->nests.items[place + 1];
    memmove(next + 1, next, (schedule->nests.count - (size_t)place - 2) * sizeof *next);
    *next = general;
}

double price_schedule(Prices *prices, const Draft *draft, Schedule *schedule, double limit) {
    double total = 0, longest = 0;
    for (int place = 0; place < (int)schedule->nests.count; place++) {
        Nest *nest = &schedule->nests.items[place];
        nest->us = price_nest(prices, draft, schedule, place);
        Nest general = *nest;
        nest->program = isfinite(nest->us) && schedule->nests.count < MOST_NESTS
                            ? aligned_version(draft, general.program)
                            : NULL;
        nest->us = nest->program ? price_nest(prices, draft, schedule, place) : INFINITY;
        bool gains = CLEAR_GAIN * nest->us < general.us;
        *nest = gains ? *nest : general;
        total += nest->us;
        if (total > limit)
            return INFINITY;
        schedule->lead = nest->us > longest ? place : schedule->lead;
        longest = fmax(longest, nest->us);
        if (gains)
            add_version(draft, schedule, place++, general);
    }
    return total;
}

static double access_bytes(const Draft *draft, int tensor, const Value *const *subscripts) {
    const Tensor *accessed = &draft->program->tensors.items[tensor];
    IndexSet indices = 0;
    for (int d = 0; d < accessed->rank; d++)
        indices |= subscripts[d]->free;
    indices |= bounds_indices(draft->program, indices);
    return fmin(workload_points(draft, indices) * type_bytes(accessed->type),
                tensor_bytes(&draft->program->tensors.items[tensor], draft->input->sizes));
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
