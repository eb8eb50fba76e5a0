/* Whether the parts of a split fold hold a state in f16. An SM stores only 32 bytes a cycle, and
 * the memory idles while the last parts are stored and merged.
 *
 * That is for attention's output. The program rounds each weight to 16 bits, and so each term of
 * the sum, by at least as much as a part is rounded here. */
#include "compiler/search/sketch.h"
#include "ir/index/approximation.h"
#include "ir/index/rewrite.h"

enum { FEWEST_WORDS = 64 }; /* of a thread: the merge of a smaller state is all latency */

static bool is_state(const Value *value, int state, StateVersion version) {
    return value->op == OP_STATE && value->ref == state && value->version == version;
}

static bool reads_state(const Program *program, const Value *value, int state) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE && parts.items[i]->ref == state)
            return true;
    return false;
}

/* Whether the term is one side of the state times a weight that is the same along each row. */
static bool weighs_side(const Program *program, const Value *term, int state,
                        StateVersion version) {
    IndexSet along = INDEX_BIT(innermost(state_indices(&program->states.items[state])));
    for (int side = 0; side < 2 && term->op == OP_MULTIPLY; side++) {
        const Value *weight = term->operands[!side];
        if (is_state(term->operands[side], state, version) && is_weight(weight) &&
            !(weight->free & along))
            return true;
    }
    return false;
}

/* Whether its two sides are weighed and added, and all other states have an element for a row. */
static bool is_merged_by_weights(const Program *program, const Stage *fold, int number) {
    const State *state = &program->states.items[number];
    IndexSet indices = state_indices(state), rows = indices & ~INDEX_BIT(innermost(indices));
    for (int i = fold->first_state; i < fold->first_state + fold->state_count; i++) {
        const State *other = &program->states.items[i];
        if (i != number &&
            ((state_indices(other) & ~rows) || reads_state(program, other->merged, number)))
            return false;
    }
    const Value *sum = state->merged;
    for (int side = 0; side < 2 && sum->op == OP_ADD; side++)
        if (weighs_side(program, sum->operands[side], number, STATE_LEFT) &&
            weighs_side(program, sum->operands[!side], number, STATE_RIGHT))
            return !(rows & ~program->tasks);
    return false;
}

static bool is_narrow_cast(const Value *value) {
    return value->op == OP_CAST && type_is_float(value->type) && type_bits(value->type) <= 16;
}

static bool sums_rounded_weights(const Sketch *sketch, int state) {
    const Value *term = sketch->analysis.accumulations[state].term;
    const Product *product = term ? tensor_product(&sketch->tiling, term) : NULL;
    for (int side = 0; product && side < 2; side++) {
        const Value *factor = product->contraction.factors[side];
        ValueList parts = values_under(sketch->program, &factor, 1);
        for (size_t i = 0; is_narrow_cast(factor) && i < parts.count; i++)
            if (parts.items[i]->op == OP_SHIFTED_EXP || is_weight(parts.items[i]))
                return true;
    }
    return false;
}

static bool scales_or_adds(const Value *value, int side) {
    return value->op == OP_MULTIPLY || value->op == OP_ADD || value->op == OP_SUBTRACT ||
           (value->op == OP_DIVIDE && !side) || (value->op == OP_SELECT && side);
}

/* Whether the later stages only scale the state or add to it, and then round it to 16 bits. */
static bool ends_narrow(const Sketch *sketch, int state) {
    const Program *program = sketch->program;
    ValueList roots = {0};
    for (size_t i = (size_t)sketch->work.split_stage + 1; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    bool *is_wide = ARENA_ARRAY(sketch->arena, bool, program->values.count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *value = parts.items[i];
        is_wide[value->id] = is_state(value, state, STATE_FINAL);
        for (int side = 0; side < value->operand_count && !is_narrow_cast(value); side++) {
            if (is_wide[value->operands[side]->id] && !scales_or_adds(value, side))
                return false;
            is_wide[value->id] |= is_wide[value->operands[side]->id];
        }
    }
    for (size_t i = 0; i < roots.count; i++)
        if (is_wide[roots.items[i]->id])
            return false;
    return true;
}

/* A vector takes the highest digits that a thread has in its registers. A row must fill lines. */
static CompactState lay_out(const Sketch *sketch, int state) {
    const Tiling *tiling = &sketch->tiling;
    const Layout *layout = &tiling->states[state];
    IndexSet indices = state_indices(&sketch->program->states.items[state]);
    int along = innermost(indices), length = tiling->sizes[along];
    CompactState compact = {.blocks = layout_digit_mask(layout, along)};
    compact.vector = ((length & -length) - 1) & -2 * COMPACT_RUN & ~compact.blocks;
    while (1 << __builtin_popcount((unsigned)compact.vector) > COMPACT_VECTOR)
        compact.vector &= compact.vector - 1;
    /* The memory pipeline takes the vectors of eight lanes at a time. */
    for (int bit = 0; bit < 3; bit++)
        if (layout->bits[bit].weight && layout->bits[bit].index == along)
            compact.lead = layout->bits[bit].weight;
    bool suits = 1 << __builtin_popcount((unsigned)compact.vector) == COMPACT_VECTOR &&
                 fragment_make(layout, indices, tiling->sizes).count >= FEWEST_WORDS;
    return suits ? compact : (CompactState){0};
}

CompactState choose_compact_state(const Sketch *sketch) {
    const Program *program = sketch->program;
    const Work *work = &sketch->work;
    if (work->on_host || work->rules.policy != POLICY_CAPACITY ||
        work->rules.reduce != REDUCE_SLICED || sketch->options.batch_invariant.value)
        return (CompactState){0};
    const Stage *fold = &program->stages.items[work->split_stage];
    for (int i = fold->first_state; i < fold->first_state + fold->state_count; i++) {
        if (program->states.items[i].type != TYPE_F32 || !sums_rounded_weights(sketch, i) ||
            !is_merged_by_weights(program, fold, i) || !ends_narrow(sketch, i))
            continue;
        CompactState compact = lay_out(sketch, i);
        compact.state = compact.vector ? i - fold->first_state : 0;
        return compact;
    }
    return (CompactState){0};
}
