/* Evaluates topk, argtopk and cutoff. Each row is sorted once, and kept while it is good. */
#include "ir/eval/slot.h"

#include "ir/index/build.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    Estimate x, weight;
    int64_t position;
    /* Unless 0, rounding may put another element in its place, which moves its value by so much. */
    float doubt;
} Element;

typedef struct {
    Element *elements; /* in falling order */
    int64_t capacity;
    uint64_t era; /* in which it was sorted */
} Row;

struct RankedRows {
    LIST(Row) rows; /* by the key of their other axes */
    uint64_t checked, era;
};

static int by_position(const Element *left, const Element *right) {
    return (left->position > right->position) - (left->position < right->position);
}

static int by_integer(const void *left, const void *right) {
    int64_t a = ((const Element *)left)->x.number.integer;
    int64_t b = ((const Element *)right)->x.number.integer;
    return a == b ? by_position(left, right) : a > b ? -1 : 1;
}

static int by_real(const void *left, const void *right) {
    float a = ((const Element *)left)->x.number.real, b = ((const Element *)right)->x.number.real;
    int nans = (isnan(a) != 0) - (isnan(b) != 0);
    return nans ? nans : a > b ? -1 : a < b ? 1 : by_position(left, right);
}

static double height_of(Type type, Estimate x) {
    return type != TYPE_F32       ? (double)x.number.integer
           : isnan(x.number.real) ? -INFINITY
                                  : x.number.real;
}

/* Going one way through a sorted row, notes where one of the elements passed may overtake the next.
 */
static void find_doubts(Type type, Element *elements, int64_t count, int direction) {
    double nearest = INFINITY, nearest_inexact = INFINITY;
    for (int64_t n = 0, i = direction > 0 ? 0 : count - 1; n < count; n++, i += direction) {
        double own = direction * height_of(type, elements[i].x), error = elements[i].x.error;
        double rival = error != 0 ? nearest : nearest_inexact;
        if (rival < INFINITY && (rival <= own + error || isinf(error)))
            elements[i].doubt =
                fmaxf(elements[i].doubt, nextafterf((float)fmax(error, own - rival), INFINITY));
        double reach = isinf(error) ? -INFINITY : own - error;
        nearest = fmin(nearest, reach);
        nearest_inexact = error != 0 ? fmin(nearest_inexact, reach) : nearest_inexact;
    }
}

static void sort_row(Evaluator *evaluator, const Value *value, Row *row, int64_t count) {
    Type type = value->operands[0]->type;
    if (row->capacity < count) {
        row->capacity = count > 2 * row->capacity ? count : 2 * row->capacity;
        row->elements = ARENA_ARRAY(evaluator->arena, Element, (size_t)row->capacity);
    }
    Element *next = row->elements;
    for (StripWalk walk = strips_of(evaluator, value->bound); strips_next(evaluator, &walk);) {
        Estimate xs[STRIP_LENGTH], weights[STRIP_LENGTH] = {0};
        evaluate_strip(evaluator, value->operands[0], walk.strip, xs);
        if (value->op == OP_CUTOFF)
            evaluate_strip(evaluator, value->operands[1], walk.strip, weights);
        for (int i = 0; i < walk.strip.count; i++) {
            if (type == TYPE_F32)
                xs[i].number.real += 0.0F; /* -0 comes back as 0 */
            weights[i].number.real = fmaxf(weights[i].number.real, 0);
            *next++ = (Element){xs[i], weights[i], .position = walk.strip.first + i};
        }
    }
    if (evaluator->failed)
        return;
    qsort(row->elements, (size_t)count, sizeof(Element), type == TYPE_F32 ? by_real : by_integer);
    find_doubts(type, row->elements, count, 1);
    find_doubts(type, row->elements, count, -1);
    for (Element *element = row->elements; element < next; element++)
        element->x.error = fmaxf(element->x.error, element->doubt);
}

/* NULL after a fault. */
static const Element *sorted_row(Evaluator *evaluator, const Value *value, int64_t count) {
    ValueSlot *slot = &evaluator->slots[value->id];
    RankedRows *all = slot->rows =
        slot->rows ? slot->rows : ARENA_NEW(evaluator->arena, RankedRows);
    IndexSet indices = ranked_rows(evaluator->program, value);
    all->era += evaluator_outdates(evaluator, all->checked, indices, slot->expiry);
    all->checked = evaluator->clock;
    uint64_t step, key = evaluator_key(evaluator, indices & ~evaluator->program->tasks,
                                       (Strip){.axis = NO_AXIS, .count = 1}, &step);
    while (all->rows.count <= key)
        LIST_PUSH(evaluator->arena, all->rows, (Row){0});
    Row *row = &all->rows.items[key];
    if (row->era != all->era)
        sort_row(evaluator, value, row, count);
    row->era = all->era;
    return evaluator->failed ? NULL : row->elements;
}

/* The first of `count` elements at which the weights reach the amount, if rounding moves both by
 * `leaning` times their errors; or the last. */
static int64_t place_of_amount(const Element *elements, int64_t count, Estimate amount,
                               int leaning) {
    Sum sum = {0};
    for (int64_t i = 0; i < count; i++) {
        sum_add(&sum, TYPE_F32, &elements[i].weight, 1);
        Estimate total = sum_result(&sum, TYPE_F32, 0x1p-23);
        double slack = leaning ? leaning * ((double)total.error + amount.error) : 0;
        if (total.number.real + slack >= amount.number.real)
            return i;
    }
    return count - 1;
}

static Estimate find_cutoff(Type type, const Element *elements, int64_t count, Estimate amount) {
    int64_t first = place_of_amount(elements, count, amount, 1);
    int64_t last = place_of_amount(elements, count, amount, -1);
    Estimate result = elements[place_of_amount(elements, count, amount, 0)].x;
    float error = result.error;
    for (int64_t i = first; i <= last; i++) {
        float distance = number_distance(type, elements[i].x.number, result.number);
        error = fmaxf(error, distance + elements[i].x.error);
    }
    return (Estimate){result.number, error};
}

Estimate evaluate_ranking(Evaluator *evaluator, const Value *value) {
    Type type = value->operands[0]->type;
    Estimate argument = evaluate_point(evaluator, value->operands[value->operand_count - 1]);
    Estimate nothing = {.number = op_identity(value->op, value->type)};
    int64_t count = (int64_t)evaluator_point_count(evaluator, value->bound);
    int64_t place = value->op == OP_CUTOFF ? 0 : argument.number.integer;
    if (value->op != OP_CUTOFF && argument.error != 0)
        nothing.error = INFINITY;
    const Element *row = place >= 0 && place < count ? sorted_row(evaluator, value, count) : NULL;
    if (!row)
        return nothing;
    if (value->op == OP_TOPK)
        return (Estimate){row[place].x.number, row[place].x.error + nothing.error};
    if (value->op == OP_ARGTOPK)
        return (Estimate){.number.integer = row[place].position,
                          .error = row[place].doubt != 0 ? INFINITY : nothing.error};
    while (type == TYPE_F32 && count > 0 && isnan(row[count - 1].x.number.real))
        count--;
    return count ? find_cutoff(type, row, count, argument) : nothing;
}
