/* Tries the laws of a fold on states that it can reach. Made-up data may break what a program
 * rightly expects of its inputs, so a law counts as broken only if every sample breaks it. */
#include "compiler/front/laws/laws.h"

#include "compiler/front/laws/probe.h"
#include "compiler/front/limit.h"
#include "ir/eval/estimate.h"

#include <inttypes.h>
#include <math.h>

enum { CHUNK_LENGTH = 2, STEP_BUDGET = 1 << 21 /* for all the probes of a program */ };

static const Sample samples[] = {
    {8, 0.5F, false}, {3, 1, true}, {128, 0.0625F, false}, {1, 2, false}, {2, -0.5F, true}};

/* The moments that the laws speak of. USED is the state after a first chunk. */
typedef enum {
    START,
    USED,
    START_THEN_NOTHING,
    USED_THEN_NOTHING,
    START_WITH_START,
    START_WITH_USED,
    USED_WITH_START,
    MOMENT_COUNT
} MomentName;

typedef struct {
    MomentName before, after; /* the state must be the same at both */
    const char *action;
} Law;

static const Law laws[] = {
    {START, START_THEN_NOTHING, "an empty chunk"},
    {USED, USED_THEN_NOTHING, "an empty chunk"},
    {START, START_WITH_START, "merging the initial state with itself"},
    {USED, START_WITH_USED, "merging with the initial state on the left"},
    {USED, USED_WITH_START, "merging with the initial state on the right"},
};

/* What the samples have shown of one law and one state. */
typedef struct {
    bool held, broken;
    Number before, after; /* of the first that broke it */
} Evidence;

typedef struct {
    const Program *program;
    const Stage *fold;
    Diagnostics *diagnostics;
    double tolerance;
    int64_t steps; /* of each probe */
    Evidence evidence[COUNT_OF(laws)][LIMIT_STATES];
} Trial;

/* Laws hold to the rounding of the narrowest cast, with room for a guard such as `n + 1e-4`. */
static double find_tolerance(const Program *program) {
    static const double by_bytes[] = {[1] = 0.15, [2] = 0.02, [4] = 0.002};
    double tolerance = by_bytes[4];
    for (size_t i = 0; i < program->values.count; i++) {
        const Value *value = program->values.items[i];
        if (value->op == OP_CAST && value->transient && type_is_float(value->type))
            tolerance = fmax(tolerance, fmax(by_bytes[type_bytes(value->type)],
                                             0.6 * type_spacing(value->type, 1)));
    }
    return tolerance;
}

static bool same(const Trial *trial, Type type, Number a, Number b) {
    if (!type_is_float(type))
        return a.integer == b.integer;
    if (!isfinite(a.real) || !isfinite(b.real))
        return a.real == b.real || (isnan(a.real) && isnan(b.real));
    return fabsf(a.real - b.real) <= trial->tolerance * (0.1 + fabsf(a.real));
}

/* Puts each task index and axis near the start of its range. False if the assumptions cannot be
 * met, or an axis of the state has no point. */
static bool choose_point(Probe *probe) {
    const Program *program = probe->program;
    IndexSet needed = 0;
    if (!probe_meet_assumptions(probe))
        return false;
    for (int i = 0; i < probe->fold->state_count; i++)
        needed |= program->states.items[probe->fold->first_state + i].axes;
    for (int i = 0; i < (int)program->indices.count; i++) {
        int64_t low = probe_value(probe, program->indices.items[i].low).integer;
        int64_t high = probe_value(probe, program->indices.items[i].high).integer;
        if (high <= low && (needed & INDEX_BIT(i)))
            return false;
        probe->point[i] = low < high && low + 1 < high ? low + 1 : low;
    }
    return true;
}

/* Returns whether the range has a first chunk. */
static bool lay_out_moments(Probe *probe, Moment *moments) {
    const Index *over = &probe->program->indices.items[probe->fold->over];
    int64_t low = probe_value(probe, over->low).integer;
    int64_t high = probe_value(probe, over->high).integer;
    int64_t end = low;
    while (end < high && end - low < (probe->fold->stepped ? 1 : CHUNK_LENGTH))
        end++;
    const Moment *start = &moments[START];
    const Moment *used = &moments[USED];
    moments[START] = (Moment){.kind = MOMENT_INITIAL};
    moments[USED] = (Moment){MOMENT_NEXT, .from = {start}, low, end};
    moments[START_THEN_NOTHING] = (Moment){MOMENT_NEXT, .from = {start}, low, low};
    moments[USED_THEN_NOTHING] = (Moment){MOMENT_NEXT, .from = {used}, end, end};
    moments[START_WITH_START] = (Moment){MOMENT_MERGED, .from = {NULL, start, start}};
    moments[START_WITH_USED] = (Moment){MOMENT_MERGED, .from = {NULL, start, used}};
    moments[USED_WITH_START] = (Moment){MOMENT_MERGED, .from = {NULL, used, start}};
    for (int i = 0; i < MOMENT_COUNT; i++)
        moments[i].serial = i;
    return end > low;
}

/* Whether a moment is one that real data could bring about. A loaded initial state is not: the
 * made-up numbers need not agree with each other. Nor is one that has overflowed. */
static bool is_credible(const Trial *trial, Probe *probe, const Moment *moments, MomentName name) {
    for (int i = 0; i < trial->fold->state_count; i++) {
        int number = trial->fold->first_state + i;
        const State *state = &trial->program->states.items[number];
        if (name == START && !trial->fold->mergeable && state->initial->op != OP_CONSTANT)
            return false;
        Number value = probe_state(probe, number, &moments[name]);
        if (type_is_float(state->type) && !isfinite(value.real) &&
            !same(trial, state->type, value, probe_state(probe, number, &moments[START])))
            return false;
    }
    return true;
}

/* Returns whether every law that could be tried held. */
static bool try_sample(Trial *trial, Sample sample, Arena *arena) {
    const Stage *fold = trial->fold;
    Probe probe = probe_start(trial->program, fold, sample, trial->steps, arena);
    Moment moments[MOMENT_COUNT];
    if (!choose_point(&probe))
        return false;
    bool has_chunk = lay_out_moments(&probe, moments);
    bool all_held = has_chunk;
    for (size_t k = 0; k < COUNT_OF(laws); k++) {
        const Law *law = &laws[k];
        bool applies = moments[law->after].kind == MOMENT_MERGED ? fold->mergeable : !fold->stepped;
        if (!applies || (law->before == USED && !has_chunk) ||
            !is_credible(trial, &probe, moments, law->before))
            continue;
        for (int i = 0; i < fold->state_count; i++) {
            int state = fold->first_state + i;
            Evidence *evidence = &trial->evidence[k][i];
            Number before = probe_state(&probe, state, &moments[law->before]);
            Number after = probe_state(&probe, state, &moments[law->after]);
            bool held = same(trial, trial->program->states.items[state].type, before, after);
            if (probe.steps_left < 0)
                break;
            if (!held && !evidence->broken)
                *evidence = (Evidence){evidence->held, true, before, after};
            evidence->held |= held;
            all_held = all_held && held;
        }
    }
    return all_held;
}

static const char *number_text(Arena *arena, Type type, Number number) {
    if (!type_is_float(type))
        return arena_format(arena, "%" PRId64, number.integer);
    return isnan(number.real) ? "NaN" : arena_format(arena, "%.4g", number.real);
}

/* A state that starts at an infinity, which is how a NaN most often comes about. */
static const State *find_infinite_start(const Trial *trial) {
    for (int i = 0; i < trial->fold->state_count; i++) {
        const State *state = &trial->program->states.items[trial->fold->first_state + i];
        if (state->initial->op == OP_CONSTANT && type_is_float(state->type) &&
            isinf(state->initial->constant.real))
            return state;
    }
    return NULL;
}

static void report(const Trial *trial, const Law *law, const State *state,
                   const Evidence *evidence) {
    Diagnostics *diagnostics = trial->diagnostics;
    const char *change =
        arena_format(diagnostics->arena, "%s changes '%s' from %s to %s", law->action, state->name,
                     number_text(diagnostics->arena, state->type, evidence->before),
                     number_text(diagnostics->arena, state->type, evidence->after));
    bool is_nan = type_is_float(state->type) && isnan(evidence->after.real);
    const State *infinite = is_nan ? find_infinite_start(trial) : NULL;
    if (infinite) {
        bool negative = infinite->initial->constant.real < 0;
        diagnose(diagnostics, SEVERITY_ERROR, infinite->location, "'%s' starts at %s, and %s",
                 infinite->name, negative ? "-inf" : "inf", change);
        diagnose_hint(diagnostics, "start it at '%slowest': inf - inf and 0 * inf are NaN",
                      negative ? "" : "-");
        return;
    }
    bool merges = law->after >= START_WITH_START;
    diagnose(diagnostics, SEVERITY_ERROR, state->location, "%s%s",
             merges ? "the initial state is not neutral in 'reduce': " : "", change);
    if (is_nan)
        diagnose_hint(diagnostics, "any part of the range may be empty: guard a division by a "
                                   "count, as in where(n > 0, total / n, 0)");
    else if (merges)
        diagnose_hint(diagnostics, "every part of the range starts from it: start a sum at 0 and a "
                                   "maximum at 'lowest', and add any offset in 'finalize'");
    else
        diagnose_hint(diagnostics, "the compiler picks the chunks, and some may be empty; for a "
                                   "recurrence over single indices, add 'step: 1'");
}

static void try_fold(Trial *trial) {
    const Stage *fold = trial->fold;
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        if (try_sample(trial, samples[i], trial->diagnostics->arena))
            return;
    for (size_t k = 0; k < COUNT_OF(laws); k++)
        for (int i = 0; i < fold->state_count; i++)
            if (trial->evidence[k][i].broken && !trial->evidence[k][i].held) {
                report(trial, &laws[k], &trial->program->states.items[fold->first_state + i],
                       &trial->evidence[k][i]);
                return;
            }
}

void check_laws(const Program *program, Diagnostics *diagnostics) {
    LIST(const Stage *) folds = {0};
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        if (stage->state_count && (stage->mergeable || !stage->stepped))
            LIST_PUSH(diagnostics->arena, folds, stage);
    }
    double tolerance = find_tolerance(program);
    for (size_t i = 0; i < folds.count; i++)
        try_fold(&(Trial){program, folds.items[i], diagnostics, tolerance,
                          .steps = STEP_BUDGET / (int64_t)(folds.count * COUNT_OF(samples))});
}
