/* Peels the ends off a ragged range, where only those need a test. A causal convolution over packed
 * prompts asks for each tap whether it lies before its prompt:
 *
 *     y[t] = sum(j: w[j] * where(t - j >= first[b], x[t - j], saved[b, ...]))
 *
 * That statement becomes one for the first few `t`, and one without the test for all others. */
#include "compiler/search/nests/linear.h"
#include "compiler/search/nests/rewrites.h"

#include <math.h>
#include <stdlib.h>

enum {
    LONGEST_END = 16,
    RARE = 8, /* the ends hold at most one in this many of the workload's points */
};

typedef enum { END_LOW, END_HIGH } End;

typedef struct {
    int index;
    int64_t lengths[2];    /* by End */
    const Value **results; /* by id: what a test gives between the ends; or NULL */
} Peeling;

/* From how many points away from that end of the range the test has one result, and which. Infinite
 * if there is no such distance. */
static double reach_of_test(const Program *program, const Value *test, int index, End end,
                            bool *result) {
    const Index *range = &program->indices.items[index];
    Linear margin = {.constant = -(test->op == OP_LESS)};
    if (!add_multiple(&margin, test->operands[1], 1) ||
        !add_multiple(&margin, test->operands[0], -1))
        return INFINITY;
    int64_t slope = 0;
    for (int i = 0; i < margin.count; i++)
        if (margin.values[i]->op == OP_INDEX && margin.values[i]->ref == index) {
            slope = margin.factors[i];
            margin.factors[i] = 0;
        }
    if (llabs(slope) != 1 || !add_multiple(&margin, end ? range->high : range->low, slope))
        return INFINITY;

    /* The margin at the range's first or last point. */
    double at_end = (double)(margin.constant - (end ? slope : 0)), low = at_end, high = at_end;
    for (int i = 0; i < margin.count; i++) {
        if (!margin.factors[i])
            continue;
        ValueRange term = value_range(program, margin.values[i]);
        low += fmin(term.low * (double)margin.factors[i], term.high * (double)margin.factors[i]);
        high += fmax(term.low * (double)margin.factors[i], term.high * (double)margin.factors[i]);
    }
    bool grows = (slope > 0) == (end == END_LOW);
    bool orders = test->op == OP_LESS || test->op == OP_LESS_EQUAL;
    *result = orders ? grows : test->op == OP_NOT_EQUAL;
    return grows ? !orders - low : high + 1;
}

static bool find_ends(const Draft *draft, const Statement *statement, Peeling *peeling) {
    Program *program = draft->program;
    ValueList roots = {0};
    statement_roots(program, statement, &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    IndexSet index = INDEX_BIT(peeling->index);
    peeling->results = ARENA_ARRAY(program->arena, const Value *, program->values.count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *test = parts.items[i];
        if ((test->bound & index) || (bounds_indices(program, test->free | test->bound) & index))
            return false;
        if (!op_is_comparison(test->op) || !(test->free & index) ||
            test->operands[0]->type != TYPE_I64)
            continue;
        for (End end = END_LOW; end <= END_HIGH; end++) {
            bool result;
            double reach = reach_of_test(program, test, peeling->index, end, &result);
            if (!(reach > 0 && reach <= LONGEST_END))
                continue;
            peeling->lengths[end] = greatest((int)peeling->lengths[end], (int)reach);
            peeling->results[test->id] =
                value_constant(program, TYPE_BOOL, (Number){.integer = result});
        }
    }
    double peeled = (double)(peeling->lengths[END_LOW] + peeling->lengths[END_HIGH]);
    return peeled > 0 && RARE * peeled <= workload_points(draft, index) &&
           !(bounds_indices(program, statement->axes) & index);
}

static const Value *decide_tests(Program *program, const Value *value, const Value *original,
                                 void *peeling) {
    (void)program;
    const Value *result = ((const Peeling *)peeling)->results[original->id];
    return result ? result : value;
}

/* Adds a copy of the statement that holds along the index `part`, with `position` for the peeled
 * index. With `decided`, its tests have the results that they have between the ends. */
static Statement *add_part(Draft *draft, const Statement *whole, Peeling *peeling, bool decided,
                           int part, const Value *position) {
    Program *program = draft->program;
    Statement *copy = arena_copy(program->arena, whole, 1, sizeof *whole);
    const Value **places[2 + MAX_RANK] = {&copy->value, &copy->guard};
    for (int d = 0; d < MAX_RANK; d++)
        places[2 + d] = &copy->subscripts[d];
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const Value *value = *places[i];
        value = value && decided ? value_rewrite(program, value, decide_tests, peeling) : value;
        *places[i] = value ? value_replace_index(program, value, peeling->index, position) : NULL;
    }
    copy->axes = (copy->axes & ~INDEX_BIT(peeling->index)) | INDEX_BIT(part);
    int64_t holds;
    if (copy->guard && value_is_integer(copy->guard, &holds) && holds)
        copy->guard = NULL;
    LIST_PUSH(program->arena, *loose_statements(draft), copy);
    return copy;
}

/* A bound, moved into its range. That of an empty range may be an end of i64, and must not wrap. */
static const Value *moved_in(Program *program, const Value *bound, int64_t by) {
    const int64_t far = INT64_MAX / 2;
    ValueRange range = value_range(program, bound);
    if (by && (by > 0 ? range.high > (double)far : range.low < (double)-far))
        bound = value_with(program, by > 0 ? OP_MIN : OP_MAX, bound, by > 0 ? far : -far);
    return value_with(program, OP_ADD, bound, by);
}

static void peel(Draft *draft, const Statement *statement, Peeling *peeling) {
    Program *program = draft->program;
    Index whole = program->indices.items[peeling->index], middle = whole;
    middle.name = arena_format(program->arena, "%s_middle", whole.name);
    middle.low = moved_in(program, whole.low, peeling->lengths[END_LOW]);
    middle.high = moved_in(program, whole.high, -peeling->lengths[END_HIGH]);
    int number = (int)program->indices.count;
    LIST_PUSH(program->arena, program->indices, middle);
    program->tasks |= whole.kind == INDEX_TASK ? INDEX_BIT(number) : 0;
    draft->profile[number] = draft->profile[peeling->index];
    add_part(draft, statement, peeling, true, number, value_index(program, number));

    for (End end = END_LOW; end <= END_HIGH; end++) {
        if (!peeling->lengths[end])
            continue;
        const char *name =
            arena_format(program->arena, "%s_%s", whole.name, end ? "last" : "first");
        int part = add_axis(draft, name, value_integer(program, peeling->lengths[end]));
        const Value *position = value_binary(program, OP_ADD, end ? middle.high : whole.low,
                                             value_index(program, part));
        const Value *inside = value_inside(program, peeling->index, position);
        if (end == END_HIGH)
            inside = value_binary(program, OP_AND, inside,
                                  value_binary(program, OP_LESS_EQUAL, middle.low, position));
        Statement *copy = add_part(draft, statement, peeling, false, part, position);
        copy->guard = copy->guard ? value_binary(program, OP_AND, inside, copy->guard) : inside;
    }
}

void peel_ranges(Draft *draft) {
    enum { NEW_INDICES = 3 };
    Program *program = draft->program;
    StatementList *loose = loose_statements(draft), written = *loose;
    *loose = (StatementList){0};
    for (size_t i = 0; i < written.count; i++) {
        const Statement *statement = written.items[i];
        size_t before = loose->count;
        FOR_EACH_INDEX (index, statement->axes & ~draft->ranked) {
            Peeling peeling = {.index = index};
            if (loose->count == before && bounds_indices(program, INDEX_BIT(index)) &&
                program->indices.count + NEW_INDICES + MAX_RANK < MAX_INDICES &&
                !is_temporary(draft, statement->tensor) && find_ends(draft, statement, &peeling))
                peel(draft, statement, &peeling);
        }
        if (loose->count == before)
            LIST_PUSH(program->arena, *loose, statement);
    }
}
