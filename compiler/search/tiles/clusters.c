/* The tiles of a row that is spread over a cluster. */
#include "compiler/search/sketch.h"

#include <math.h>

enum {
    WORKING_REGISTERS = 16, /* of a thread, beside its part of the rows */
    FEW_OPERATIONS = 8,     /* on each element; with more, it needs three times as many */
    FUNCTION_REGISTERS = 8, /* more, if one of those few is long, as an exact division is */
    THREAD_HELD = 64,       /* the most words that a thread holds */
    USUAL_HELD = 16384,     /* words that a CTA holds, so that an SM has room for two or more */
    MOST_HELD = 24576,      /* the same, if even the largest cluster needs more */
};

int spread_ctas(const Sketch *sketch, const Tiling *tiling) {
    return (int)fmin(tiles_along(sketch, tiling, sketch->spread), INT32_MAX);
}

int usable_sms(const Sketch *sketch, const Tiling *tiling) {
    return cost_model_cluster_sms(
        sketch->model, sketch->input->sms ? sketch->input->sms : sketch->target->typical_sms,
        least(spread_ctas(sketch, tiling), PLAN_MOST_CLUSTER));
}

const char *spread_objection(const Sketch *sketch, const Tiling *tiling) {
    int ctas = spread_ctas(sketch, tiling);
    if (!sketch->spread || (ctas > 1 && ctas <= sketch->target->most_cluster))
        return NULL;
    return arena_format(sketch->arena, "%s would take %d CTAs, and a cluster has from 2 to %d",
                        sketch->program->indices.items[innermost(sketch->spread)].name, ctas,
                        sketch->target->most_cluster);
}

bool refuse_spread(const Sketch *sketch, const char *reason) {
    return diagnose(sketch->diagnostics, SEVERITY_ERROR, sketch->options.spread.location,
                    "spread=true is not possible: %s", reason);
}

/* The values along the row that this reduction takes in, and that are needed again after it. */
static int rows_held_across(const Sketch *sketch, const Value *reduction) {
    const ValueList *live = &sketch->analysis.live;
    bool *is_before = ARENA_ARRAY(sketch->arena, bool, sketch->analysis.value_count);
    ValueList before = values_under(sketch->program, &reduction, 1);
    for (size_t i = 0; i < before.count; i++)
        is_before[before.items[i]->id] = true;
    bool *is_held = ARENA_ARRAY(sketch->arena, bool, sketch->analysis.value_count);
    int rows = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *user = live->items[i];
        for (int k = 0; k < user->operand_count && !is_before[user->id]; k++) {
            const Value *value = user->operands[k];
            if (!is_before[value->id] || is_held[value->id] || !(value->free & sketch->spread) ||
                !sketch->analysis.traits[value->id].loads)
                continue;
            is_held[value->id] = true;
            rows++;
        }
    }
    return rows;
}

/* For each element of the tile. Of what is loaded only for the stores, as a norm's gain is, about
 * half is in flight at once. */
static double words_held(const Sketch *sketch) {
    const ValueList *live = &sketch->analysis.live;
    ValueList reductions = {0};
    double words = 1;
    for (size_t i = 0; i < live->count; i++) {
        if (!(live->items[i]->bound & sketch->spread))
            continue;
        LIST_PUSH(sketch->arena, reductions, live->items[i]);
        words = fmax(words, rows_held_across(sketch, live->items[i]));
    }
    for (size_t i = 0; i < live->count; i++) {
        const Value *load = live->items[i];
        if (load->op == OP_LOAD && (load->free & sketch->spread) &&
            !value_is_under(sketch->program, load, reductions.items, reductions.count))
            words += type_bytes(load->type) / 4.0 / 2;
    }
    return words;
}

/* Clusters of a power of two leave the fewest SMs idle. */
int spread_size(const Sketch *sketch, double beside) {
    enum { SIGNIFICANT_STEPS = 8 };
    double extent = sketch->extents[innermost(sketch->spread)], words = beside * words_held(sketch);
    int ctas = 2;
    while (2 * ctas <= sketch->target->most_cluster && extent * words > (double)ctas * USUAL_HELD)
        ctas *= 2;
    int size = (int)ceil(extent / ctas);
    size = round_up(size, greatest(power_of_two_above(size) / SIGNIFICANT_STEPS, 1));
    return size * words <= MOST_HELD ? size : 0;
}

/* The fewer the threads, the more of an SM's registers are left for the rows. */
int spread_warp_bits(const Sketch *sketch, double elements) {
    int bits = 0;
    while (elements * words_held(sketch) > (double)THREAD_HELD * (WARP_SIZE << bits))
        bits++;
    return bits;
}

static int working_registers(const Sketch *sketch) {
    int operations = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        operations +=
            op_is_elementwise(value->op) && value->op != OP_CAST && (value->free & sketch->spread);
    }
    if (operations > FEW_OPERATIONS)
        return 3 * WORKING_REGISTERS;
    return has_long_functions(sketch) ? WORKING_REGISTERS + FUNCTION_REGISTERS : WORKING_REGISTERS;
}

int spread_resident_ctas(const Sketch *sketch, const Tiling *tiling) {
    int elements = 1;
    for (size_t i = 0; i < tiling->holdings.count; i++) {
        const Holding *holding = &tiling->holdings.items[i];
        elements = greatest(elements,
                            fragment_make(&holding->layout, holding->indices, tiling->sizes).count);
    }
    int registers =
        round_up(working_registers(sketch) + (int)ceil(elements * words_held(sketch)), 8);
    return greatest(least(REGISTERS_PER_SM / (registers * tiling_threads(tiling)), 8), 1);
}
