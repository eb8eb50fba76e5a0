/* Writes one nest of a stage graph as a program. */
#include "compiler/search/loops/loops.h"
#include "compiler/search/stages/graph.h"

typedef struct {
    const StageGraph *graph;
    int number, first_passed;
    const Edge *edges;
    size_t edge_count;
} Writer;

static const Value *rounded_up(Program *program, const Value *count, int multiple) {
    const Value *unit = value_integer(program, multiple);
    count = value_binary(program, OP_ADD, count, value_integer(program, multiple - 1));
    return value_binary(program, OP_MULTIPLY, value_binary(program, OP_FLOOR_DIVIDE, count, unit),
                        unit);
}

/* The tasks, then the axes, each in the program's order. */
static int list_dimensions(const Writer *writer, const Edge *edge, int *indices) {
    int rank = 0;
    FOR_EACH_INDEX (task, edge->indices & writer->graph->tasks)
        indices[rank++] = task;
    FOR_EACH_INDEX (axis, edge->indices & ~writer->graph->tasks)
        indices[rank++] = axis;
    return rank;
}

/* Rows are whole vectors. In shared memory they are an odd number of them apart, so that
 * neighbouring rows fall into different banks. */
static Tensor tensor_for(const Writer *writer, Program *program, const Edge *edge) {
    int indices[MAX_RANK], vector = VECTOR_BYTES / type_bytes(edge->value->type);
    Tensor tensor = {edge->name,
                     edge->value->location,
                     edge->nest == writer->number ? ROLE_OUTPUT : ROLE_INPUT,
                     edge->value->type,
                     list_dimensions(writer, edge, indices),
                     .strided = true,
                     .align = SWIZZLE_LINE};
    const Value *stride = value_integer(program, 1);
    for (int d = tensor.rank - 1; d >= 0; d--) {
        bool is_row = d == tensor.rank - 1;
        const Value *extent = d < edge->task_rank
                                  ? value_integer(program, writer->graph->sizes[indices[d]])
                                  : axis_length_bound(program, indices[d]);
        tensor.shape[d] = extent = is_row ? rounded_up(program, extent, vector) : extent;
        tensor.strides[d] = stride;
        if (is_row && writer->graph->in_shared)
            extent = value_binary(program, OP_BIT_OR, extent, value_integer(program, vector));
        stride = value_binary(program, OP_MULTIPLY, stride, extent);
    }
    return tensor;
}

static void list_subscripts(const Writer *writer, Program *program, const Edge *edge,
                            const Value **subscripts) {
    int indices[MAX_RANK], rank = list_dimensions(writer, edge, indices);
    for (int d = 0; d < rank; d++) {
        int64_t low;
        subscripts[d] = value_index(program, indices[d]);
        const Value *first = program->indices.items[indices[d]].low;
        if (d >= edge->task_rank && !(value_is_integer(first, &low) && low == 0))
            subscripts[d] = value_binary(program, OP_SUBTRACT, subscripts[d], first);
    }
}

static const Value *load_passed(Program *program, const Value *value, const Value *original,
                                void *context) {
    const Writer *writer = context;
    for (size_t i = 0; i < writer->edge_count; i++) {
        const Value *subscripts[MAX_RANK];
        if (writer->edges[i].value != original || writer->edges[i].nest >= writer->number)
            continue;
        list_subscripts(writer, program, &writer->edges[i], subscripts);
        return value_load(program, writer->first_passed + (int)i, subscripts);
    }
    return value;
}

static void store_passed(const Writer *writer, Program *program, StatementList *body) {
    for (size_t i = 0; i < writer->edge_count; i++) {
        const Edge *edge = &writer->edges[i];
        if (edge->nest != writer->number)
            continue;
        Statement *store = ARENA_NEW(program->arena, Statement);
        *store = (Statement){STATEMENT_STORE,
                             edge->origin ? edge->origin->location : edge->value->location,
                             edge->origin ? edge->origin->stage : "state",
                             edge->origin ? edge->origin->text : edge->name,
                             edge->name,
                             .axes = edge->value->free & ~program->tasks,
                             .value = edge->value,
                             .tensor = writer->first_passed + (int)i};
        list_subscripts(writer, program, edge, store->subscripts);
        LIST_PUSH(program->arena, *body, store);
    }
}

/* The nest's own stages, which load and store what crosses its edges. */
static Program *cut_out(const Writer *writer, const Program *whole) {
    const NestSpan *span = &writer->graph->partition->spans.items[writer->number];
    Program *program = program_copy(whole);
    for (size_t i = 0; i < writer->edge_count; i++)
        LIST_PUSH(program->arena, program->tensors, tensor_for(writer, program, &writer->edges[i]));
    const Stage *own = arena_copy(program->arena, program->stages.items + span->first,
                                  (size_t)(span->end - span->first), sizeof(Stage));
    program->stages.count = 0;
    for (int i = 0; i < span->end - span->first; i++) {
        LIST_PUSH(program->arena, program->stages, own[i]);
        program->stages.items[program->stages.count - 1].reshared.count = 0;
    }
    if (program->stages.items[program->stages.count - 1].kind == STAGE_FOLD)
        LIST_PUSH(program->arena, program->stages, (Stage){STAGE_MAP, own->location, .over = -1});

    store_passed(writer, program, &program->stages.items[program->stages.count - 1].body);
    program_rewrite(program, load_passed, (void *)writer);
    return program_clone(program);
}

/* Every task tile has as many pieces, so a ragged axis needs a bound; and the tasks that it depends
 * on, a tile each. */
static bool runs_in_pieces(const Sketch *whole, Program *program, int axis) {
    return axis >= 0 && axis_length_bound(program, axis) &&
           !(bounds_indices(program, INDEX_BIT(axis)) & ~whole->analysis.single) &&
           (independent_axes(program) & INDEX_BIT(axis));
}

static const Value **place_edges(const Writer *writer, Program *program) {
    const Value **offsets = ARENA_ARRAY(program->arena, const Value *, writer->edge_count + 1);
    offsets[0] = value_integer(program, 0);
    for (size_t i = 0; i < writer->edge_count; i++) {
        const Tensor *tensor = &program->tensors.items[(size_t)writer->first_passed + i];
        const Value *bytes = value_integer(program, type_bytes(tensor->type));
        if (tensor->rank)
            bytes = value_binary(
                program, OP_MULTIPLY, bytes,
                value_binary(program, OP_MULTIPLY, tensor->shape[0], tensor->strides[0]));
        offsets[i + 1] =
            value_binary(program, OP_ADD, offsets[i], rounded_up(program, bytes, SWIZZLE_LINE));
    }
    return offsets;
}

/* `tile.AXIS` sets the pieces of an axis that has any. The pins for products pass over a nest
 * that has none, if another has. */
static void narrow_pins(Sketch *sketch, int own_axis) {
    const Partition *partition = sketch->graph->partition;
    Options *options = &sketch->options;
    for (size_t i = 0; i < partition->spans.count; i++)
        if (partition->spans.items[i].over >= 0 && partition->spans.items[i].over != own_axis)
            options->tile[partition->spans.items[i].over] = (Pin){0};
    if (!has_tensor_products(sketch->graph->whole))
        return;
    options->pipeline = (Pin){0};
    /* Ping-pong runs on from piece to piece, so all nests have it or none. */
    options->waves.value = greatest(options->waves.value, WAVES_INTRA);
    if (!has_tensor_products(sketch))
        options->waves = options->multiplier = options->epilogue = (Pin){.value = 0};
    if (sketch->graph->whole->options.multiplier.value == ATOM_FFMA)
        options->multiplier = sketch->graph->whole->options.multiplier;
}

GraphNest graph_nest_create(const StageGraph *graph, int number, Diagnostics *diagnostics) {
    const Sketch *whole = graph->whole;
    const Partition *partition = graph->partition;
    Writer writer = {graph, number, (int)whole->program->tensors.count, partition->edges.items,
                     partition->edges.count};
    int over = partition->spans.items[number].over;
    Sketch *sketch = arena_copy(whole->arena, whole, 1, sizeof *whole);
    sketch->diagnostics = diagnostics;
    sketch->graph = graph;
    sketch->first_passed = writer.first_passed;
    sketch->program = cut_out(&writer, whole->program);

    simplify_values(sketch->program);
    shrink_scaled_codes(sketch->program);
    if (runs_in_pieces(whole, sketch->program, over))
        make_tasks(sketch, INDEX_BIT(over));
    if (whole->demoted)
        make_tasks(sketch, whole->demoted & independent_axes(sketch->program));
    promote_axes(sketch);
    introduce_fold(sketch);
    shorten_exponentials(sketch->program);
    GraphNest nest = {sketch, place_edges(&writer, sketch->program)};
    if (!program_verify(sketch->program, diagnostics))
        return (GraphNest){0};
    analyze(&sketch->analysis, sketch->program);
    /* A task tile must start at the same place in every nest. */
    sketch->analysis.aligned &= ~graph->tasks;
    sketch->analysis.single |= whole->analysis.single & graph->tasks;
    limit_runs(sketch);
    narrow_pins(sketch, over);
    return nest;
}
