#include "compiler/search/nests/pricing.h"

#include "compiler/cost/roofline.h"
#include "compiler/search/nests/rewrites.h"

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

/* Whether a rewrite made it for other calls than the workload, in which it has no tasks. */
static bool is_spare(const Draft *draft, const Program *nest) {
    FOR_EACH_INDEX (task, nest->tasks)
        if ((size_t)task >= draft->input->program->indices.count && draft->ranked &&
            workload_points(draft, INDEX_BIT(task)) == 0)
            return true;
    return false;
}

static Quote price_nest(KnownPrices *prices, const Draft *draft, Schedule *schedule, int nest) {
    LowerInput input = nest_input(draft->input, schedule, nest);
    KnownPrice new = {.key = key_of(input.program)};
    for (size_t i = 0; i < prices->known.count; i++)
        if (strcmp(prices->known.items[i].key, new.key) == 0)
            return prices->known.items[i].price;
    new.price = lower_price(&input, input.program->arena);
    if (isfinite(new.price.us) && is_spare(draft, input.program))
        new.price.us = 0;
    LIST_PUSH(input.program->arena, prices->known, new);
    return new.price;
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

double price_schedule(KnownPrices *prices, const Draft *draft, Schedule *schedule, double limit) {
    double total = 0, longest = 0;
    for (int place = 0; place < (int)schedule->nests.count; place++) {
        Nest *nest = &schedule->nests.items[place];
        nest->price = price_nest(prices, draft, schedule, place);
        Nest general = *nest;
        nest->program = isfinite(nest->price.us) && schedule->nests.count < MOST_NESTS
                            ? aligned_version(draft, general.program)
                            : NULL;
        nest->price = nest->program ? price_nest(prices, draft, schedule, place) : general.price;
        bool gains = CLEAR_GAIN * nest->price.us < general.price.us;
        *nest = gains ? *nest : general;
        total += nest->price.us;
        if (total > limit)
            return INFINITY;
        schedule->lead = nest->price.us > longest ? place : schedule->lead;
        longest = fmax(longest, nest->price.us);
        if (gains)
            add_version(draft, schedule, place++, general);
    }
    return total;
}

double draft_roofline_us(const Draft *draft) {
    return roofline_us(draft->input->model, draft->input->target->typical_sms,
                       draft_call_size(draft));
}
