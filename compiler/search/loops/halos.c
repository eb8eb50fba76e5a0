#include "compiler/search/loops/halos.h"

#include "compiler/search/loops/loops.h"
#include "ir/thread/integer/facts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST_SUBSCRIPT = 6, /* above its sums */
    WIDEST_SPREAD = 32,    /* between the constants of one sum */
    LARGEST_STENCIL = 1024,
    MOST_COMPARED = 256, /* reads, each with all others */
};

/* One of the largest sums within a read's subscripts: unit * (sum + shift) + rest. */
typedef struct {
    const Value *value, *rest;
    IndexSum sum;
    int unit;
} Term;

typedef struct {
    const Value *value;
    const Value *source; /* or NULL for a load */
    IndexSet places;     /* the tensor's dimensions, or the temporary's axes */
    const Value *subscripts[MAX_INDICES];
    Term terms[MAX_RANK];
    int count;
} Read;

static const Value *scaled(Program *program, const Value *value, int factor) {
    return value_binary(program, OP_MULTIPLY, value, value_integer(program, factor));
}

/* Where all indices take steps of two, the elements between are never read. */
static Term term_of(Program *program, const Value *value, IndexSum sum) {
    Term term = {value, .sum = sum};
    const Value *zeros[MAX_INDICES];
    FOR_EACH_INDEX (index, sum.indices) {
        term.unit = (int)common_divisor(term.unit, sum.steps[index]);
        zeros[index] = value_integer(program, 0);
    }
    term.unit = term.unit && (sum.indices & (sum.indices - 1)) ? term.unit : 1;
    FOR_EACH_INDEX (index, sum.indices)
        term.sum.steps[index] /= term.unit;
    int remainder = (sum.shift % term.unit + term.unit) % term.unit;
    term.sum.shift = (sum.shift - remainder) / term.unit;
    term.rest = value_integer(program, remainder);
    if (!sum.has_rest)
        return term;
    int64_t offset;
    const Value *at_zero = value_substitute(program, value, sum.indices, zeros);
    const Value *bare = value_less_offset(at_zero, &offset);
    bool parts = offset == sum.shift && bare->op != OP_CONSTANT;
    term.rest = parts ? value_binary(program, OP_ADD, bare, term.rest) : at_zero;
    term.sum.shift = parts ? term.sum.shift : 0;
    return term;
}

static int place_of_term(const Read *read, const Value *value) {
    int place = 0;
    while (place < read->count && read->terms[place].value != value)
        place++;
    return place;
}

static bool find_terms(Program *program, Read *read, const Value *part, int depth) {
    IndexSum sum;
    if (!part->free || place_of_term(read, part) < read->count)
        return true;
    if (value_as_sum(part, &sum)) {
        if (read->count == MAX_RANK)
            return false;
        read->terms[read->count++] = term_of(program, part, sum);
        return true;
    }
    bool found = depth < DEEPEST_SUBSCRIPT && (part->op == OP_LOAD || op_is_elementwise(part->op));
    for (int k = 0; k < part->operand_count && found; k++)
        found = find_terms(program, read, part->operands[k], depth + 1);
    return found;
}

/* `value` is a load, or reads `source`: as a reindexing, or in place. */
static bool take_apart(Program *program, Read *read, const Value *value, const Value *source,
                       bool in_place) {
    *read = (Read){value, .source = source};
    const Value *const *operand = value->operands + (source != NULL);
    IndexSet given = !source ? INDEX_BIT(value->operand_count) - 1 : in_place ? 0 : value->bound;
    read->places = given | (source ? source->free & ~program->tasks : 0);
    bool found = !value->transient;
    FOR_EACH_INDEX (place, found ? read->places : 0) {
        read->subscripts[place] =
            given & INDEX_BIT(place) ? *operand++ : value_index(program, place);
        found = found && find_terms(program, read, read->subscripts[place], 0);
    }
    return found;
}

/* A part of a subscript, with each term replaced. */
static const Value *with_terms(Program *program, const Read *read, const Value *part,
                               const Value *const *replacements) {
    int place = place_of_term(read, part);
    if (!part->free || place < read->count)
        return part->free ? replacements[place] : part;
    const Value *operands[MAX_RANK];
    for (int k = 0; k < part->operand_count; k++)
        operands[k] = with_terms(program, read, part->operands[k], replacements);
    Value model = *part;
    model.operands = operands;
    return value_build(program, &model);
}

static bool differ_by_constants(Program *program, const Read *one, const Read *other) {
    if (one->source != other->source || one->places != other->places ||
        one->count != other->count || (!one->source && one->value->ref != other->value->ref))
        return false;
    const Value *theirs[MAX_RANK];
    for (int k = 0; k < one->count; k++) {
        const Term *a = &one->terms[k], *b = &other->terms[k];
        if (a->unit != b->unit || a->rest != b->rest || a->sum.indices != b->sum.indices ||
            memcmp(a->sum.steps, b->sum.steps, sizeof a->sum.steps) != 0 ||
            abs(a->sum.shift - b->sum.shift) > WIDEST_SPREAD)
            return false;
        theirs[k] = b->value;
    }
    FOR_EACH_INDEX (place, one->places)
        if (with_terms(program, one, one->subscripts[place], theirs) != other->subscripts[place])
            return false;
    return true;
}

typedef LIST(const Read *) ReadList;

static double extent_of(const Program *program, const IndexProfile *profile, int index) {
    int64_t fixed = index_fixed_extent(program, index);
    return fmax(fixed >= 0             ? (double)fixed
                : profile[index].known ? profile[index].mean
                                       : GUESSED_EXTENT,
                1);
}

/* Fills in the extents, and returns whether the reads overlap and fit in one box. */
static bool measure(const Program *program, const IndexProfile *profile, ReadList reads,
                    Shifted *shifted) {
    const Read *first = reads.items[0];
    IndexSet seen = first->source ? first->source->free & ~first->places : 0, twice = 0,
             sliding = 0;
    double stencil = 1;
    for (int k = 0; k < first->count; k++) {
        const IndexSum *sum = &first->terms[k].sum;
        int low = sum->shift, high = low;
        for (size_t i = 0; i < reads.count; i++) {
            low = least(low, reads.items[i]->terms[k].sum.shift);
            high = greatest(high, reads.items[i]->terms[k].sum.shift);
        }
        double span = high - low + 1, points = fmin(span, (double)reads.count);
        stencil *= span;
        FOR_EACH_INDEX (index, sum->indices) {
            span += abs(sum->steps[index]) * (extent_of(program, profile, index) - 1);
            points *= sum->steps[index] ? extent_of(program, profile, index) : 0;
        }
        /* Reads that differ along a sum need its axis, even if they overlap only along another. */
        shifted->extents[k] = points > span || high > low ? span : 0;
        sliding |= points > span ? sum->indices : 0;
        twice |= seen & sum->indices;
        seen |= sum->indices;
    }
    for (int k = 0; k < first->count; k++)
        if (shifted->extents[k] > 0 && (first->terms[k].sum.indices & twice))
            return false;
    return sliding && stencil <= LARGEST_STENCIL;
}

static void add_read(Program *program, ReadList *reads, const Value *value, const Value *source,
                     bool in_place) {
    Read read;
    for (size_t i = 0; i < reads->count && in_place; i++)
        if (reads->items[i]->value == value && reads->items[i]->source == source)
            return;
    if (reads->count < MOST_COMPARED && take_apart(program, &read, value, source, in_place))
        LIST_PUSH(program->arena, *reads, arena_copy(program->arena, &read, 1, sizeof read));
}

static ReadList list_reads(Program *program) {
    ValueList live = values_live(program);
    bool *is_operand = ARENA_ARRAY(program->arena, bool, program->values.count);
    for (size_t i = 0; i < live.count; i++)
        for (int k = live.items[i]->op == OP_REINDEX; k < live.items[i]->operand_count; k++)
            is_operand[live.items[i]->operands[k]->id] = true;
    ReadList reads = {0};
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        if (value->op == OP_LOAD)
            add_read(program, &reads, value, NULL, false);
        if (value->op != OP_REINDEX || is_halo_read(program, value))
            continue;
        add_read(program, &reads, value, value->operands[0], false);
        if (is_operand[value->operands[0]->id])
            add_read(program, &reads, value->operands[0], value->operands[0], true);
    }
    return reads;
}

ShiftedList find_shifted(Program *program, const IndexProfile *profile) {
    ReadList reads = list_reads(program);
    ShiftedList found = {0};
    for (size_t i = 0; i < reads.count; i++) {
        const Read *first = reads.items[i];
        if (!first)
            continue;
        Shifted shifted = {.source = first->source};
        ReadList alike = {0};
        for (size_t k = i; k < reads.count; k++) {
            if (k > i && !(reads.items[k] && differ_by_constants(program, first, reads.items[k])))
                continue;
            LIST_PUSH(program->arena, alike, reads.items[k]);
            LIST_PUSH(program->arena, shifted.reads, reads.items[k]->value);
            reads.items[k] = NULL;
        }
        if (measure(program, profile, alike, &shifted))
            LIST_PUSH(program->arena, found, shifted);
    }
    return found;
}

/* What a rewrite has made for one Shifted. */
typedef struct {
    const Value *source; /* as it is by now, but not yet read from the halo */
    int axes[MAX_RANK];  /* by sum; 0 until it has one, since that is an index of the program */
} Progress;

struct HaloRewrite {
    ShiftedList shifted;
    IndexProfile *profile;
    Progress *progress;
};

HaloRewrite *halo_rewrite_create(Program *program, ShiftedList shifted, IndexProfile *profile) {
    HaloRewrite rewrite = {shifted, profile, ARENA_ARRAY(program->arena, Progress, shifted.count)};
    return arena_copy(program->arena, &rewrite, 1, sizeof rewrite);
}

static int add_halo_axis(Program *program, IndexProfile *profile, const IndexSum *sum,
                         double extent) {
    const int64_t far = INT64_C(1) << 62;
    int axis = (int)program->indices.count;
    profile[axis] = (IndexProfile){true, extent, .longest = (int64_t)fmin(extent, EXTENT_LIMIT)};
    const char *name = program->indices.items[index_after(sum->indices, -1)].name;
    LIST_PUSH(program->arena, program->indices,
              (Index){arena_format(program->arena, "%s_halo", name), program->location, INDEX_HALO,
                      value_integer(program, -far), .high = value_integer(program, far)});
    return axis;
}

static const Value *position_of(Program *program, const IndexSum *sum) {
    const Value *position = value_integer(program, 0);
    FOR_EACH_INDEX (index, sum->indices)
        position = value_binary(program, OP_ADD, position,
                                scaled(program, value_index(program, index), sum->steps[index]));
    return value_binary(program, OP_ADD, position, value_integer(program, sum->shift));
}

/* What the read gives, with its terms replaced; or NULL. A temporary is 0 outside its ranges. */
static const Value *source_at(Program *program, const Read *read, const Value *const *terms) {
    const Value *subscripts[MAX_INDICES];
    const Value *inside = value_constant(program, TYPE_BOOL, (Number){.integer = 1});
    IndexSet moved = 0;
    FOR_EACH_INDEX (place, read->places) {
        subscripts[place] = with_terms(program, read, read->subscripts[place], terms);
        if (!read->source || subscripts[place] == value_index(program, place))
            continue;
        moved |= INDEX_BIT(place);
        inside =
            value_binary(program, OP_AND, inside, value_inside(program, place, subscripts[place]));
    }
    if (!read->source)
        return value_load(program, read->value->ref, subscripts);
    const Value *value =
        value_substitute(program, simplify_value(program, read->source), moved, subscripts);
    return value ? value_select(program, inside, value,
                                value_constant(program, value->type, (Number){0}))
                 : NULL;
}

static const Value *read_from_halo(Program *program, const HaloRewrite *rewrite, size_t number,
                                   const Read *read) {
    const double *extents = rewrite->shifted.items[number].extents;
    int *axes = rewrite->progress[number].axes;
    const Value *terms[MAX_RANK], *operands[1 + MAX_RANK];
    Value model = {
        .op = OP_REINDEX, .type = read->value->type, .operand_count = 1, .operands = operands};
    IndexSet sliding = 0;
    for (int k = 0; k < read->count; k++) {
        const Term *term = &read->terms[k];
        terms[k] = term->value;
        if (extents[k] == 0)
            continue;
        /* The lowering adds a chunk for each axis of a sum that it folds. */
        if (!axes[k] && program->indices.count + MAX_RANK >= MAX_INDICES)
            return read->value;
        axes[k] =
            axes[k] ? axes[k] : add_halo_axis(program, rewrite->profile, &term->sum, extents[k]);
        terms[k] =
            value_binary(program, OP_ADD,
                         scaled(program, value_index(program, axes[k]), term->unit), term->rest);
        operands[model.operand_count++] = position_of(program, &term->sum);
        model.bound |= INDEX_BIT(axes[k]);
        sliding |= term->sum.indices;
    }
    operands[0] = source_at(program, read, terms);
    program->location = read->value->location;
    program->statement = read->value->statement;
    bool suits = operands[0] && model.bound && !(model.bound & ~operands[0]->free) &&
                 !(operands[0]->free & sliding) && reads_at_sums(&model);
    return suits ? value_build(program, &model) : read->value;
}

const Value *read_from_halos(Program *program, const Value *value, const Value *original,
                             void *context) {
    const HaloRewrite *rewrite = context;
    for (size_t i = 0; i < rewrite->shifted.count; i++) {
        const Shifted *shifted = &rewrite->shifted.items[i];
        Progress *progress = &rewrite->progress[i];
        bool in_place = original == shifted->source;
        progress->source = in_place ? value : progress->source;
        for (size_t k = 0; k < shifted->reads.count && shifted->chosen; k++) {
            Read read;
            bool is_as_found =
                in_place || (value->op == original->op && value->bound == original->bound);
            if (shifted->reads.items[k] == original && is_as_found &&
                take_apart(program, &read, value, progress->source, in_place))
                value = read_from_halo(program, rewrite, i, &read);
        }
    }
    return value;
}

bool stage_windows(Sketch *sketch) {
    Program *program = sketch->program;
    Analysis *analysis = &sketch->analysis;
    bool gains = false;
    for (size_t i = 0; i < analysis->accesses.count; i++)
        gains |= gains_from_halo(sketch, &analysis->accesses.items[i]);
    if (!gains)
        return false;
    ShiftedList shifted = find_shifted(program, sketch->profile);
    for (Shifted *one = shifted.items; one < shifted.items + shifted.count; one++)
        one->chosen =
            !one->source && gains_from_halo(sketch, access_of_load(analysis, one->reads.items[0]));
    program_rewrite(program, read_from_halos,
                    halo_rewrite_create(program, shifted, sketch->profile));
    FOR_EACH_INDEX (axis, halo_axes(program))
        sketch->extents[axis] = sketch->profile[axis].mean;
    analyze(analysis, program);
    limit_runs(sketch);
    return true;
}
