#include "ir/index/matrix_recurrence.h"

enum {
    MOST_EXPANDED = 256, /* values in one step or read; shared operands count each time */
    MOST_TERMS = 8,
    MOST_WRITES = 4,
    MOST_READS = 4,
};

/* A product of factors and, unless that is NULL, of the state before or after the step. */
typedef struct {
    const Value *state;
    ValueList factors;
} Term;

/* Of the terms of one sum, at most one has the state. */
typedef LIST(Term) TermList;

typedef struct {
    Program *program;
    MatrixRecurrence *found;
    const Value *current, *next;
    IndexSet channel;
    IndexSet spanned; /* what a sum of outer products varies along, and a mere key does not */
    bool *exposes;    /* by id: it uses the state other than through a read */
    bool in_read;     /* so the next state is not expanded */
    int budget;       /* negative once the expansion has failed */
} Matcher;

const Value *value_times(Program *program, const Value *left, const Value *right) {
    return value_is_real(left, 1)    ? right
           : value_is_real(right, 1) ? left
                                     : value_binary(program, OP_MULTIPLY, left, right);
}

bool value_uses_state(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, value->transient);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE)
            return true;
    return false;
}

/* Factors with few indices come first, so that their product is taken at those few points. */
static bool comes_before(const Value *one, const Value *other) {
    int own = __builtin_popcountll(one->free), theirs = __builtin_popcountll(other->free);
    return own != theirs ? own < theirs : one->id < other->id;
}

/* The factors stay ordered, so that equal products are one value. */
static void add_factor(Arena *arena, ValueList *factors, const Value *factor) {
    size_t place = factors->count;
    LIST_PUSH(arena, *factors, factor);
    for (; place > 0 && comes_before(factor, factors->items[place - 1]); place--)
        factors->items[place] = factors->items[place - 1];
    factors->items[place] = factor;
}

/* Of the factors that vary along one of `indices`, or else of those that do not. */
static const Value *product_of(Program *program, ValueList factors, IndexSet indices, bool varies) {
    const Value *product = value_real(program, 1);
    for (size_t i = 0; i < factors.count; i++)
        if (((factors.items[i]->free & indices) != 0) == varies)
            product = value_times(program, product, factors.items[i]);
    return product;
}

static const Value *plus(Program *program, const Value *sum, const Value *term) {
    return sum ? value_binary(program, OP_ADD, sum, term) : term;
}

static TermList single_term(const Matcher *matcher, const Value *state, const Value *factor) {
    Term term = {.state = state};
    TermList terms = {0};
    if (factor)
        add_factor(matcher->program->arena, &term.factors, factor);
    LIST_PUSH(matcher->program->arena, terms, term);
    return terms;
}

static void add_term(Matcher *matcher, TermList *terms, Term term) {
    Program *program = matcher->program;
    for (Term *other = terms->items; term.state && other < terms->items + terms->count; other++) {
        if (!other->state)
            continue;
        matcher->budget = other->state == term.state ? matcher->budget : -1;
        const Value *sum = plus(program, product_of(program, other->factors, 0, false),
                                product_of(program, term.factors, 0, false));
        *other = single_term(matcher, term.state, sum).items[0];
        return;
    }
    LIST_PUSH(program->arena, *terms, term);
    matcher->budget = terms->count <= MOST_TERMS ? matcher->budget : -1;
}

static TermList multiply_terms(Matcher *matcher, TermList left, TermList right) {
    TermList terms = {0};
    for (size_t i = 0; i < left.count * right.count && matcher->budget >= 0; i++) {
        const Term *sides[] = {&left.items[i / right.count], &right.items[i % right.count]};
        Term term = {.state = sides[0]->state ? sides[0]->state : sides[1]->state};
        matcher->budget = sides[0]->state && sides[1]->state ? -1 : matcher->budget;
        for (int side = 0; side < 2; side++)
            for (size_t k = 0; k < sides[side]->factors.count; k++)
                add_factor(matcher->program->arena, &term.factors, sides[side]->factors.items[k]);
        add_term(matcher, &terms, term);
    }
    return terms;
}

static TermList scale_terms(Matcher *matcher, TermList terms, const Value *factor) {
    return multiply_terms(matcher, terms, single_term(matcher, NULL, factor));
}

static TermList expand(Matcher *matcher, const Value *value);

static TermList expand_sum(Matcher *matcher, const Value *value) {
    Program *program = matcher->program;
    TermList terms = expand(matcher, value->operands[0]);
    TermList more = expand(matcher, value->operands[1]);
    if (value->op == OP_SUBTRACT)
        more = scale_terms(matcher, more, value_real(program, -1));
    for (size_t i = 0; i < more.count; i++)
        add_term(matcher, &terms, more.items[i]);
    if (!matcher->in_read &&
        matcher->exposes[value->operands[0]->id] != matcher->exposes[value->operands[1]->id])
        LIST_PUSH(program->arena, matcher->found->additions,
                  (StateAddition){value, matcher->exposes[value->operands[0]->id]});
    return terms;
}

/* Multiplies a value out. A sum stays one factor unless it has the state or outer products. */
static TermList expand(Matcher *matcher, const Value *value) {
    Program *program = matcher->program;
    const Value *const *operands = value->operands;
    if (--matcher->budget < 0)
        return (TermList){0};
    if (value == matcher->current || (matcher->in_read && value == matcher->next))
        return single_term(matcher, value, NULL);
    if (value->op == OP_MULTIPLY) {
        TermList left = expand(matcher, operands[0]);
        return multiply_terms(matcher, left, expand(matcher, operands[1]));
    }
    if (value->op == OP_NEGATE)
        return scale_terms(matcher, expand(matcher, operands[0]), value_real(program, -1));
    if (value->op == OP_DIVIDE && !value_uses_state(program, operands[1])) {
        TermList dividend = expand(matcher, operands[0]);
        return scale_terms(matcher, dividend,
                           value_binary(program, OP_DIVIDE, value_real(program, 1), operands[1]));
    }
    if ((value->op == OP_ADD || value->op == OP_SUBTRACT) &&
        (matcher->exposes[value->id] || !(matcher->spanned & ~value->free)))
        return expand_sum(matcher, value);
    if (matcher->exposes[value->id] ||
        ((value->free & matcher->channel) && value_uses_state(program, value)))
        matcher->budget = -1;
    return single_term(matcher, NULL, value);
}

static bool match_step(Matcher *matcher) {
    Program *program = matcher->program;
    MatrixRecurrence *found = matcher->found;
    matcher->budget = MOST_EXPANDED;
    TermList terms = expand(matcher, matcher->next);
    for (const Term *term = terms.items; term < terms.items + terms.count; term++) {
        if (term->state) {
            found->decay = term->factors;
            found->decays_by_channel =
                product_of(program, term->factors, matcher->channel, true)->free & matcher->channel;
            continue;
        }
        const Value *key = product_of(program, term->factors, matcher->channel, true);
        size_t place = 0;
        while (place < found->writes.count && found->writes.items[place].key != key)
            place++;
        if (place == found->writes.count)
            LIST_PUSH(program->arena, found->writes, (StateWrite){.key = key});
        found->writes.items[place].value =
            plus(program, found->writes.items[place].value,
                 product_of(program, term->factors, matcher->channel, false));
    }
    return matcher->budget >= 0 && matcher->exposes[matcher->next->id] && found->writes.count &&
           found->writes.count <= MOST_WRITES &&
           !value_uses_state(program, product_of(program, found->decay, 0, false));
}

/* Takes the decay out of the factors, if they have all of it. Both lists are ordered. */
static bool remove_decay(Arena *arena, ValueList *factors, ValueList decay) {
    ValueList others = {0};
    size_t matched = 0;
    for (size_t i = 0; i < factors->count; i++)
        if (matched < decay.count && factors->items[i] == decay.items[matched])
            matched++;
        else
            LIST_PUSH(arena, others, factors->items[i]);
    *factors = matched == decay.count ? others : *factors;
    return matched == decay.count;
}

static bool match_read(Matcher *matcher, StateRead *read) {
    Program *program = matcher->program;
    matcher->budget = MOST_EXPANDED;
    TermList terms = expand(matcher, read->sum->operands[0]);
    for (Term *term = terms.items; term < terms.items + terms.count; term++) {
        if (term->state)
            read->moment = term->state == matcher->next ? READ_AFTER
                           : remove_decay(program->arena, &term->factors, matcher->found->decay)
                               ? READ_DECAYED
                               : READ_BEFORE;
        const Value *along = product_of(program, term->factors, matcher->channel, true);
        const Value *scale = product_of(program, term->factors, matcher->channel, false);
        if (!(along->free & matcher->channel) || (term->state && value_uses_state(program, scale)))
            return false;
        if (term->state) {
            read->query = along;
            read->scale = scale;
            continue;
        }
        const Value *total = value_reduce(program, OP_SUM, matcher->channel, along);
        read->rest = plus(program, read->rest, value_times(program, total, scale));
    }
    return matcher->budget >= 0 && read->sum->bound == matcher->channel;
}

static IndexSet batch_of(const MatrixRecurrence *state) {
    IndexSet batch = 0;
    for (size_t i = 0; i < state->decay.count; i++)
        batch |= state->decay.items[i]->free;
    for (size_t i = 0; i < state->writes.count; i++)
        batch |= state->writes.items[i].key->free;
    for (const StateRead *read = state->reads.items; read < state->reads.items + state->reads.count;
         read++)
        batch |= read->query->free | (read->slope ? read->slope->free : 0);
    return batch;
}

/* Multiplies the weight by a product's factors that vary only along `head`, and returns the rest.
 */
static const Value *take_weight(Program *program, const Value **weight, const Value *product,
                                IndexSet head) {
    if (product->transient && !(product->free & ~head) && !value_uses_state(program, product)) {
        *weight = value_times(program, *weight, product);
        return value_real(program, 1);
    }
    if (product->op != OP_MULTIPLY)
        return product;
    const Value *left = take_weight(program, weight, product->operands[0], head);
    return value_times(program, left, take_weight(program, weight, product->operands[1], head));
}

/* A weight costs least where it joins a decay that the channels share. */
static void find_weights(Program *program, MatrixRecurrence *found) {
    IndexSet head = found->decays_by_channel ? 0 : batch_of(found);
    for (size_t i = 0; i < found->writes.count; i++) {
        StateWrite *write = &found->writes.items[i];
        write->weight = value_real(program, 1);
        write->value =
            head ? take_weight(program, &write->weight, write->value, head) : write->value;
    }
    for (size_t i = 0; i < found->reads.count; i++) {
        StateRead *read = &found->reads.items[i];
        read->weight = value_real(program, 1);
        read->scale = head ? take_weight(program, &read->weight, read->scale, head) : read->scale;
    }
}

/* The derivative of a value by a read, or NULL for 0. It fails unless the value is linear. */
static const Value *slope_of(Matcher *matcher, const Value *value, const Value *read) {
    Program *program = matcher->program;
    const Value *const *operands = value->operands;
    if (value == read)
        return value_real(program, 1);
    if (--matcher->budget < 0 || !value_is_under(program, read, &value, 1))
        return NULL;
    if (value->op == OP_ADD || value->op == OP_SUBTRACT || value->op == OP_NEGATE) {
        const Value *sum = value->op == OP_NEGATE ? NULL : slope_of(matcher, operands[0], read);
        const Value *last = slope_of(matcher, operands[value->operand_count - 1], read);
        last = last && value->op != OP_ADD ? value_unary(program, OP_NEGATE, last) : last;
        return last ? plus(program, sum, last) : sum;
    }
    int sides = value->op == OP_MULTIPLY ? 2 : value->op == OP_DIVIDE;
    for (int side = 0; side < sides; side++) {
        if (value_uses_state(program, operands[!side]))
            continue;
        const Value *slope = slope_of(matcher, operands[side], read);
        return slope ? value_binary(program, value->op, slope, operands[!side]) : NULL;
    }
    matcher->budget = -1;
    return NULL;
}

static bool match_feedback(Matcher *matcher) {
    Program *program = matcher->program;
    MatrixRecurrence *found = matcher->found;
    matcher->budget = MOST_EXPANDED;
    for (int i = 0; i < (int)found->writes.count; i++) {
        if (!value_uses_state(program, found->writes.items[i].value))
            continue;
        if (found->feedback >= 0)
            return false;
        found->feedback = i;
    }
    for (size_t i = 0; i < found->reads.count && found->feedback >= 0; i++) {
        StateRead *read = &found->reads.items[i];
        const Value *slope =
            slope_of(matcher, found->writes.items[found->feedback].value, read->sum);
        read->slope = slope ? value_times(program, slope, read->scale) : NULL;
    }
    return matcher->budget >= 0;
}

/* The roots of the fold's statements, and the steps of all states but one. */
static ValueList other_roots(const Program *program, const Stage *stage, int state) {
    ValueList roots = {0};
    for (size_t i = 0; i < stage->body.count; i++)
        statement_roots(program, stage->body.items[i], &roots);
    for (int other = stage->first_state; other < stage->first_state + stage->state_count; other++)
        if (other != state)
            LIST_PUSH(program->arena, roots, program->states.items[other].next);
    return roots;
}

/* False if anything but a read, or the state's own step, sees the state. */
static bool find_reads(Matcher *matcher, const Stage *stage, ValueList parts) {
    Program *program = matcher->program;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *value = parts.items[i];
        bool exposes = value == matcher->current;
        for (int k = 0; k < value->operand_count; k++)
            exposes |= matcher->exposes[value->operands[k]->id];
        if (exposes && value->op == OP_SUM)
            LIST_PUSH(program->arena, matcher->found->reads, (StateRead){.sum = value});
        matcher->exposes[value->id] = exposes && value->op != OP_SUM;
    }
    ValueList roots = other_roots(program, stage, matcher->found->state);
    for (size_t i = 0; i < roots.count; i++)
        if (matcher->exposes[roots.items[i]->id])
            return false;
    return matcher->found->reads.count && matcher->found->reads.count <= MOST_READS;
}

/* The first read of the first state says which axis is the channel. */
static const char *match_state(MatrixRecurrence *found, MatrixFold *fold, Program *program,
                               ValueList parts) {
    const Stage *stage = &program->stages.items[fold->stage];
    const State *state = &program->states.items[found->state];
    const Index *steps = &program->indices.items[stage->over];
    Matcher matcher = {program, found, value_state(program, found->state, STATE_CURRENT),
                       .next = state->next};
    matcher.exposes = ARENA_ARRAY(program->arena, bool, program->values.count);
    matcher.spanned = (state->axes | state->tasks) & ~(steps->low->free | steps->high->free);
    if (state->type != TYPE_F32 || !find_reads(&matcher, stage, parts))
        return "a state is no f32, or is seen other than through a few sums along one of its axes";
    fold->channel =
        fold->states.count ? fold->channel : innermost(found->reads.items[0].sum->bound);
    matcher.channel = INDEX_BIT(fold->channel);
    if (!(matcher.channel & state->axes))
        return "the states are not all summed along one axis of their own";
    ValueList uses = values_under(program, &state->next, 1);
    for (size_t i = 0; i < uses.count; i++)
        if (uses.items[i]->op == OP_STATE && uses.items[i] != matcher.current)
            return "the step of one state uses another";
    if (!match_step(&matcher))
        return "a step is not a multiple of the state plus a few outer products (to clear a state, "
               "multiply it by 0)";
    matcher.in_read = true;
    for (size_t i = 0; i < found->reads.count; i++)
        if (!match_read(&matcher, &found->reads.items[i]))
            return "a sum over the state is not its product with one vector";
    find_weights(program, found);
    return match_feedback(&matcher)
               ? NULL
               : "a step uses sums over the state in several outer products, or not linearly";
}

static bool is_narrow(const Value *value) {
    return type_is_float(value->type) && type_bits(value->type) <= 16;
}

static bool has_narrow_part(const Program *program, const Value *vector, int channel) {
    ValueList parts = values_under(program, &vector, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (is_narrow(parts.items[i]) && (parts.items[i]->free & INDEX_BIT(channel)))
            return true;
    return false;
}

static bool has_narrow_vectors(const Program *program, const MatrixRecurrence *state, int channel) {
    bool narrow = true;
    for (size_t i = 0; i < state->writes.count; i++)
        narrow &= has_narrow_part(program, state->writes.items[i].key, channel);
    for (size_t i = 0; i < state->reads.count; i++)
        narrow &= has_narrow_part(program, state->reads.items[i].query, channel);
    return narrow;
}

/* Whether the fold stores, and all that follows from its states is rounded to 16 bits first. */
static bool rounds_results(const Program *program, const Stage *stage, ValueList parts) {
    bool *is_precise = ARENA_ARRAY(program->arena, bool, program->values.count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *value = parts.items[i];
        is_precise[value->id] = value->op == OP_STATE;
        for (int k = 0; k < value->operand_count && !is_narrow(value); k++)
            is_precise[value->id] |= is_precise[value->operands[k]->id];
    }
    ValueList roots = {0};
    for (size_t i = 0; i < stage->body.count; i++)
        statement_roots(program, stage->body.items[i], &roots);
    for (size_t i = 0; i < roots.count; i++)
        if (is_precise[roots.items[i]->id])
            return false;
    return stage_writes(stage);
}

static const char *match_states(MatrixFold *fold, Program *program, ValueList parts) {
    const Stage *stage = &program->stages.items[fold->stage];
    const Index *steps = &program->indices.items[stage->over];
    IndexSet spanned = 0;
    fold->batch = steps->low->free | steps->high->free;
    for (int number = stage->first_state; number < stage->first_state + stage->state_count;
         number++) {
        MatrixRecurrence state = {.state = number, .feedback = -1};
        const char *obstacle = match_state(&state, fold, program, parts);
        if (obstacle)
            return obstacle;
        if (!has_narrow_vectors(program, &state, fold->channel))
            return "a vector that goes into the state, or that it is multiplied by, is not made "
                   "from 16-bit floats";
        if (fold->states.count &&
            fold->states.items[0].decays_by_channel != state.decays_by_channel)
            return "only some of the states have a decay for each channel";
        LIST_PUSH(program->arena, fold->states, state);
        fold->batch |= batch_of(&state) & ~INDEX_BIT(fold->channel) & ~INDEX_BIT(stage->over);
        spanned |= program->states.items[number].axes | program->states.items[number].tasks;
    }
    return spanned & ~INDEX_BIT(fold->channel) & ~fold->batch
               ? NULL
               : "no index of the state shares its decays and vectors, so no matrices multiply";
}

const char *find_matrix_fold(MatrixFold *fold, Program *program) {
    *fold = (MatrixFold){.stage = first_fold(program)};
    const Stage *stage = fold->stage < 0 ? NULL : &program->stages.items[fold->stage];
    int folds = 0;
    for (size_t i = 0; i < program->stages.count; i++)
        folds += program->stages.items[i].kind == STAGE_FOLD;
    if (!stage || folds > 1 || !stage->stepped || stage->mergeable || first_reshare(program))
        return "it needs a program whose one fold has `step: 1` and no `reduce`";
    ValueList roots = {0};
    stage_roots(program, stage, &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_CHUNK_BEGIN || parts.items[i]->op == OP_CHUNK_END ||
            (parts.items[i]->bound & INDEX_BIT(stage->over)))
            return "the fold's body takes its axis as a range";
    const char *obstacle = match_states(fold, program, parts);
    return obstacle || rounds_results(program, stage, parts)
               ? obstacle
               : "the fold's body stores nothing, or stores results of more than 16 bits";
}
