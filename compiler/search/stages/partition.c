/* Finds a program's nests, and the values that pass between them. */
#include "compiler/search/stages/graph.h"

#include "compiler/search/scheduler/problem.h"

typedef struct {
    const Program *program;
    Partition *partition;
    Arena *arena;
    ValueList bounds; /* of all indices, and what they are made of */
    bool by_reshare;  /* the program has one; else only its folds part the nests */
    int last_shared;  /* the fold that all pieces of the next nest share, or -1 */
} Cutter;

static bool has_effect(const Stage *stage) {
    bool effect = stage->kind == STAGE_FOLD || stage->reshared.count;
    for (size_t i = 0; i < stage->body.count; i++)
        effect |= statement_writes(stage->body.items[i]);
    return effect;
}

/* Each map with `over` is a nest, and so is what lies between two, up to a second fold. A stage
 * that only defines temporaries goes with the next. */
static void find_spans(const Cutter *cutter) {
    Partition *partition = cutter->partition;
    int first = 0, last_effect = -1, last_fold = -1, count = (int)cutter->program->stages.count;
    for (int i = 0; i < count; i++) {
        const Stage *stage = &cutter->program->stages.items[i];
        if (!has_effect(stage))
            continue;
        if (stage->kind == STAGE_MAP && stage->over >= 0 && cutter->by_reshare) {
            if (last_effect >= first) {
                LIST_PUSH(cutter->arena, partition->spans, (NestSpan){first, i, -1});
                first = i;
            }
            LIST_PUSH(cutter->arena, partition->spans, (NestSpan){first, i + 1, stage->over});
            first = i + 1;
        } else if (last_fold >= first &&
                   (stage->kind == STAGE_FOLD || last_fold == cutter->last_shared)) {
            LIST_PUSH(cutter->arena, partition->spans, (NestSpan){first, i, -1});
            first = i;
        }
        last_fold = stage->kind == STAGE_FOLD ? i : last_fold;
        last_effect = i;
    }
    if (last_effect >= first || !partition->spans.count)
        LIST_PUSH(cutter->arena, partition->spans, (NestSpan){first, count, -1});
    partition->spans.items[partition->spans.count - 1].end = count;
}

static const Statement *definition_of(const Stage *stage, const Value *value) {
    for (size_t i = 0; i < stage->body.count; i++)
        if (stage->body.items[i]->kind == STATEMENT_DEFINE && stage->body.items[i]->value == value)
            return stage->body.items[i];
    return NULL;
}

/* A piece needs these to find its place, before it can read a slot. */
static bool places_pieces(const Cutter *cutter, const Value *value) {
    bool places = value->op == OP_INDEX;
    for (size_t i = 0; i < cutter->bounds.count; i++)
        places |= cutter->bounds.items[i] == value;
    return places;
}

/* The edge by which nest `reader` gets the value; it has no value if the nest computes it. */
static Edge edge_into(const Cutter *cutter, int reader, const Value *value) {
    const Program *program = cutter->program;
    Edge edge = {.indices = value->free | bounds_indices(program, value->free & ~program->tasks)};
    edge.task_rank = __builtin_popcountll(edge.indices & program->tasks);
    for (edge.nest = 0; edge.nest < reader; edge.nest++) {
        const NestSpan *span = &cutter->partition->spans.items[edge.nest];
        for (int i = span->first; i < span->end; i++) {
            const Stage *stage = &program->stages.items[i];
            if (value->op == OP_STATE && program->states.items[value->ref].stage == i)
                edge.name = program->states.items[value->ref].name;
            for (size_t k = 0; k < stage->reshared.count && value->free; k++)
                if (stage->reshared.items[k] == value && !places_pieces(cutter, value))
                    edge.origin = definition_of(stage, value);
        }
        edge.name = edge.origin ? edge.origin->name : edge.name;
        edge.value = edge.name ? value : NULL;
        if (edge.value)
            break;
    }
    return edge;
}

static void add_edge(const Cutter *cutter, Edge edge) {
    for (size_t i = 0; i < cutter->partition->edges.count; i++)
        if (cutter->partition->edges.items[i].value == edge.value)
            return;
    LIST_PUSH(cutter->arena, cutter->partition->edges, edge);
}

/* The values that a nest computes itself. Those that it must be passed become edges. */
static ValueList walk_nest(const Cutter *cutter, int nest) {
    const Program *program = cutter->program;
    const NestSpan *span = &cutter->partition->spans.items[nest];
    bool *seen = ARENA_ARRAY(cutter->arena, bool, program->values.count);
    ValueList wanted = {0}, own = {0};
    for (int i = span->first; i < span->end; i++)
        stage_roots(program, &program->stages.items[i], &wanted);
    for (size_t i = 0; i < cutter->partition->edges.count; i++)
        if (cutter->partition->edges.items[i].nest == nest)
            LIST_PUSH(cutter->arena, wanted, cutter->partition->edges.items[i].value);
    while (wanted.count) {
        const Value *value = wanted.items[--wanted.count];
        if (seen[value->id])
            continue;
        seen[value->id] = true;
        Edge edge = edge_into(cutter, nest, value);
        if (edge.value) {
            add_edge(cutter, edge);
            continue;
        }
        LIST_PUSH(cutter->arena, own, value);
        for (int k = 0; k < value->operand_count; k++)
            LIST_PUSH(cutter->arena, wanted, value->operands[k]);
    }
    return own;
}

/* Whether a stage before `end` overwrites what one of these values loads. */
static bool reads_overwritten(const Program *program, const ValueList *values, int end) {
    bool *stored = ARENA_ARRAY(program->arena, bool, program->tensors.count);
    for (const Stage *stage = program->stages.items; stage < program->stages.items + end; stage++)
        for (size_t i = 0; i < stage->body.count; i++)
            if (stage->body.items[i]->kind == STATEMENT_STORE)
                stored[stage->body.items[i]->tensor] = true;
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i]->op == OP_LOAD && stored[values->items[i]->ref])
            return true;
    return false;
}

static ValueList list_bounds(const Program *program) {
    ValueList bounds = {0};
    for (size_t i = 0; i < program->indices.count; i++) {
        LIST_PUSH(program->arena, bounds, program->indices.items[i].low);
        LIST_PUSH(program->arena, bounds, program->indices.items[i].high);
    }
    return values_under(program, bounds.items, bounds.count);
}

static const char *objection_to_indices(const Cutter *cutter) {
    const Program *program = cutter->program;
    if (reads_overwritten(program, &cutter->bounds, (int)program->stages.count))
        return "the range of an index depends on a tensor that the program overwrites";
    return bounds_indices(program, bounds_indices(program, program->tasks))
               ? "a ragged task index bounds another task index"
               : NULL;
}

static const char *objection_to_edges(const Cutter *cutter) {
    Program *program = program_copy(cutter->program);
    bool reshares = !cutter->by_reshare;
    for (size_t i = 0; i < cutter->partition->edges.count; i++) {
        const Edge *edge = &cutter->partition->edges.items[i];
        reshares |= edge->origin != NULL;
        if (__builtin_popcountll(edge->indices) > MAX_RANK)
            return arena_format(cutter->arena, "'%s' has more than %d indices", edge->name,
                                MAX_RANK);
        FOR_EACH_INDEX (axis, edge->indices & ~program->tasks)
            if (!axis_length_bound(program, axis))
                return arena_format(cutter->arena,
                                    "the length of '%s' along %s has no bound at launch",
                                    edge->name, program->indices.items[axis].name);
    }
    return reshares ? NULL : "no later stage reads a reshared temporary";
}

const char *partition_stages(Partition *partition, const Sketch *whole) {
    const Program *program = whole->program;
    Arena *arena = whole->arena;
    Cutter cutter = {program,
                     partition,
                     arena,
                     list_bounds(program),
                     first_reshare(program),
                     whole->demoted ? first_fold(program) : -1};
    *partition = (Partition){0};
    find_spans(&cutter);
    if (partition->spans.count < 2)
        return cutter.by_reshare ? "no later stage reads a reshared temporary"
                                 : "the program has no reshare, and no second fold or long product";
    if (partition->spans.count > MOST_KERNEL_NESTS)
        return arena_format(arena, "it would have more than %d stages", MOST_KERNEL_NESTS);
    for (int nest = (int)partition->spans.count - 1; nest >= 0; nest--) {
        ValueList own = walk_nest(&cutter, nest);
        if (reads_overwritten(program, &own, partition->spans.items[nest].first))
            return "a stage reads a tensor that an earlier one overwrites";
    }
    const char *objection = objection_to_edges(&cutter);
    return objection ? objection : objection_to_indices(&cutter);
}
