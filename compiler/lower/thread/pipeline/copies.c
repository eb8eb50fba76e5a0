/* The copies of one chunk. They are worked out, page tables and all, before the wait for a stage.
 */
#include "compiler/lower/thread/pipeline/ring.h"

typedef struct {
    const CopyOrder *order;
    CopyList list;
} Copying;

static void add_copy(Emitter *emitter, Copying *copying, Instruction copy) {
    copy.operands =
        arena_copy(emitter->arena, copy.operands, (size_t)copy.operand_count, sizeof(Reg));
    copy.location = emitter->builder->location;
    LIST_PUSH(emitter->arena, copying->list, copy);
}

/* Any coordinate this far out reads zeros, and fits the instruction. */
static Reg box_coordinate(Emitter *emitter, Reg subscript) {
    Builder *builder = emitter->builder;
    Facts facts = int_facts(builder, subscript);
    if (facts.low < INT32_MIN || facts.high > INT32_MAX)
        subscript =
            int_max(builder, int_min(builder, subscript, int_constant(builder, EXTENT_LIMIT)),
                    int_constant(builder, -EXTENT_LIMIT));
    return int_as(builder, subscript, REG_I32);
}

void box_open(Emitter *emitter, const Access *access, const Boxes *boxes, Reg number,
              Reg *coordinates) {
    Builder *builder = emitter->builder;
    const SharedLayout *layout = &boxes->layout;
    Reg offsets[MAX_INDICES];
    FOR_EACH_INDEX (index, access->free)
        offsets[index] = int_constant(builder, 0);
    for (int i = layout->box_digits; i < layout->digit_count; i++) {
        const SharedDigit *digit = &layout->digits[i];
        Reg value =
            integer_digit(builder, number, digit->stride / shared_box_bytes(layout), digit->count);
        offsets[digit->index] = int_scale(builder, value, digit->weight);
    }
    point_open(emitter, access->free, offsets);
    for (int i = 0; i < boxes->map.rank; i++)
        coordinates[i] =
            box_coordinate(emitter, emit_single(emitter, access->subscripts[boxes->dimensions[i]]));
    if (!boxes->row_counter)
        return;
    coordinates[boxes->row_counter] = int_as(
        builder, int_divide(builder, coordinates[0], int_constant(builder, boxes->map.box[0])),
        REG_I32);
    coordinates[0] = emit_i32(builder, 0);
}

/* Whether any of the next `length` positions of a chunk index is within its range. */
static Reg reaches_range(Emitter *emitter, const Chunks *chunks, int index, int length) {
    const Span *span = &chunks->spans[index];
    return int_within(emitter->builder, emitter->scope->bases[index],
                      int_offset(emitter->builder, span->low, 1 - length), span->high);
}

/* A box wholly beyond the range is moved out of the tensor, where it costs no traffic and still
 * counts its bytes. */
static void skip_idle_box(Emitter *emitter, const Chunks *chunks, const SharedLayout *layout,
                          Reg *outermost) {
    for (int i = layout->box_digits; i < layout->digit_count; i++) {
        const SharedDigit *digit = &layout->digits[i];
        if (chunks->indices & INDEX_BIT(digit->index))
            *outermost = emit_select(emitter->builder,
                                     reaches_range(emitter, chunks, digit->index, digit->weight),
                                     *outermost, emit_i32(emitter->builder, (int32_t)EXTENT_LIMIT));
    }
}

/* One box to a thread. */
static void list_boxes(Emitter *emitter, const Buffer *buffer, Copying *copying) {
    Builder *builder = emitter->builder;
    const Sketch *sketch = emitter->sketch;
    const Access *access = access_of_load(&sketch->analysis, buffer->load);
    const Boxes *boxes = &buffer->boxes;
    int box_bytes = shared_box_bytes(&boxes->layout);
    int end, start = boxes_of_piece(&sketch->pipeline, buffer, copying->order->piece, &end);
    int count = (end - start) / (buffer->multicast ? 2 : 1);
    Reg first = int_offset(builder,
                           int_scale(builder, integer_digit(builder, emitter->cta, 1, 2),
                                     buffer->multicast ? count : 0),
                           start);
    /* A warp issues its boxes one after another, so they are dealt round the warps. */
    int warps = sketch->pipeline.copying_warps;
    Reg turn = warps == 1
                   ? emitter->thread
                   : int_add(builder, int_scale(builder, thread_bits(emitter, 0, LANE_BITS), warps),
                             integer_digit(builder, emitter->thread, WARP_SIZE, warps));
    for (int done = 0; done < count; done += warps * WARP_SIZE) {
        Reg mine = int_offset(builder, turn, done);
        Reg box = int_add(builder, first, count == 1 ? int_constant(builder, 0) : mine);
        Reg to = int_add(builder, int_offset(builder, copying->order->stage, buffer->offset),
                         int_scale(builder, box, box_bytes));
        Reg operands[4 + MAX_MAP_RANK] = {
            int_less(builder, mine, int_constant(builder, count)), int_as(builder, to, REG_I32),
            emitter->maps[access - sketch->analysis.accesses.items], copying->order->full};
        box_open(emitter, access, boxes, box, operands + 4);
        skip_idle_box(emitter, copying->order->chunks, &boxes->layout,
                      &operands[3 + boxes->map.rank]);
        scope_close(emitter);
        add_copy(emitter, copying,
                 (Instruction){T_COPY_TENSOR,
                               .mode = buffer->streamed ? CACHE_EVICT_FIRST : CACHE_NORMAL,
                               .immediate = buffer->multicast ? 3 : 0, .operands = operands,
                               .operand_count = 4 + boxes->map.rank});
    }
}

/* Rows that belong to no task, or to no position of the fold, are zeroed and not read. */
static Reg is_vector_wanted(Emitter *emitter, const Access *access, const Copying *copying,
                            const int *spans) {
    Builder *builder = emitter->builder;
    Reg wanted = copying->order->wanted;
    FOR_EACH_INDEX (index, access->free & copying->order->chunks->indices)
        wanted = emit_and(builder, wanted,
                          reaches_range(emitter, copying->order->chunks, index, spans[index]));
    FOR_EACH_INDEX (task, access->free & emitter->program->tasks)
        if (spans[task] == 1 && bounds_indices(emitter->program, INDEX_BIT(task)))
            wanted = emit_and(builder, wanted,
                              emit_single(emitter, emitter->sketch->analysis.inside[task]));
    return wanted;
}

/* One vector to a thread, in rounds. */
static void list_vectors(Emitter *emitter, const Buffer *buffer, Copying *copying) {
    Builder *builder = emitter->builder;
    const Sketch *sketch = emitter->sketch;
    const Access *access = access_of_load(&sketch->analysis, buffer->load);
    int inner = access->contiguous, vector = buffer->vector_bytes / type_bytes(buffer->load->type);
    int sizes[MAX_INDICES], spans[MAX_INDICES], runs[MAX_INDICES] = {0};
    FOR_EACH_INDEX (index, access->free) {
        spans[index] = access_repeats(access, index, emitter->scope->sizes[index]) *
                       (index == inner ? vector : 1);
        sizes[index] = emitter->scope->sizes[index] / spans[index];
    }
    runs[inner] = 1;
    Layout layout =
        streaming_layout(sketch, sizes, runs, access->free,
                         LANE_BITS + __builtin_ctz((unsigned)sketch->pipeline.copying_warps));
    Fragment vectors = fragment_make(&layout, access->free, sizes);
    View view = {int_offset(builder, copying->order->stage, buffer->offset), buffer->load->type,
                 buffer->boxes.layout};
    Reg owner = thread_owns(emitter, &vectors);
    for (int i = 0; i < vectors.count; i++) {
        Point point = fragment_point(&vectors, i);
        Reg offsets[MAX_INDICES];
        thread_coordinates(emitter, &layout, access->free, &point, offsets);
        FOR_EACH_INDEX (index, access->free)
            offsets[index] = int_scale(builder, offsets[index], spans[index]);
        point_open(emitter, access->free, offsets);
        Fragment single = fragment_make(&layout, 0, sizes);
        Transfers from = locate(emitter, access, emitter->readable[access->tensor], &single);
        Reg valid = emit_and(builder, from.conditions[0],
                             is_vector_wanted(emitter, access, copying, spans));
        scope_close(emitter);
        add_copy(
            emitter, copying,
            (Instruction){T_COPY_ASYNC, .immediate = buffer->vector_bytes,
                          OPERANDS(owner,
                                   int_as(builder, view_address(emitter, &view, offsets), REG_I32),
                                   int_as(builder, from.addresses[0], REG_I64), valid)});
    }
}

CopyList list_copies(Emitter *emitter, const CopyOrder *order) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    Copying copying = {order, {0}};
    /* A load in a subscript comes from global memory, even if it has a buffer too. */
    emitter->copying = true;
    for (CopyMethod method = COPY_TENSOR; method >= COPY_ASYNC; method--) {
        for (size_t i = 0; i < pipeline->buffers.count; i++) {
            const Buffer *buffer = &pipeline->buffers.items[i];
            emitter->builder->location = buffer->load->location;
            if (buffer->ring == order->ring && buffer->method == method &&
                is_passed(emitter->sketch, buffer->load->ref) == order->passed)
                (method == COPY_TENSOR ? list_boxes : list_vectors)(emitter, buffer, &copying);
        }
    }
    emitter->copying = false;
    return copying.list;
}

void issue_copies(Emitter *emitter, const CopyList *copies) {
    for (size_t i = 0; i < copies->count; i++) {
        emitter->builder->location = copies->items[i].location;
        emit(emitter->builder, REG_BOOL, &copies->items[i]);
    }
}
