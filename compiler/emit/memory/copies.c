/* The copies that fill one stage of a ring. Their addresses, page-table lookups included, are
 * computed before the wait for that stage to be free. */
#include "compiler/emit/memory/rings.h"

enum { VECTOR_WORDS = VECTOR_BYTES / 4 };

typedef LIST(Instruction) CopyList;

/* The copies of one sub-buffer, while they are listed. */
typedef struct {
    int ring, sub_buffer;
    Reg stage, full; /* addresses */
    bool of_edges;   /* list only the copies of an earlier nest's results; else only the others */
    Reg half;        /* of the multicast buffers, that this CTA copies for itself alone; or 0 */
    CopyList list;
} Batch;

static const TileOp *buffer_of(const TileOp *copy) {
    return copy->operands.items[COPY_BUFFER];
}

static void add_copy(Emitter *emitter, Batch *batch, Instruction copy) {
    copy.operands =
        arena_copy(emitter->arena, copy.operands, (size_t)copy.operand_count, sizeof(Reg));
    copy.location = emitter->builder->location;
    LIST_PUSH(emitter->arena, batch->list, copy);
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

void box_open(Emitter *emitter, const Mirror *mirror, Reg number, Reg *coordinates) {
    Builder *builder = emitter->builder;
    const Boxes *boxes = &mirror->boxes;
    const SharedLayout *layout = &boxes->layout;
    Reg offsets[MAX_INDICES];
    FOR_EACH_INDEX (index, mirror_indices(mirror))
        offsets[index] = int_constant(builder, 0);
    for (int i = layout->box_digits; i < layout->digit_count; i++) {
        const SharedDigit *digit = &layout->digits[i];
        Reg value =
            integer_digit(builder, number, digit->stride / shared_box_bytes(layout), digit->count);
        offsets[digit->index] = int_scale(builder, value, digit->weight);
    }
    for (int i = 0; i < layout->shifts.count; i++)
        offsets[layout->shifts.items[i].index] =
            int_constant(builder, shift_origin(&layout->shifts.items[i]));
    point_open(emitter, mirror_indices(mirror), offsets);
    int scale = base_elements(emitter, mirror->tensor);
    for (int i = 0; i < boxes->map.rank; i++) {
        Reg subscript = emit_single(emitter, mirror->subscripts[boxes->dimensions[i]]);
        bool is_dense = boxes->dimensions[i] == boxes->dimensions[0];
        coordinates[i] =
            box_coordinate(emitter, int_scale(builder, subscript, is_dense ? scale : 1));
    }
    if (!boxes->row_counter)
        return;
    coordinates[boxes->row_counter] =
        int_as(builder,
               int_divide(builder, coordinates[0],
                          int_constant(builder, (int64_t)boxes->map.box[0] * scale)),
               REG_I32);
    coordinates[0] = emit_i32(builder, 0);
}

/* The spans of the indices that a copy masks, by index. */
static const Span *masked_spans(Emitter *emitter, const TileOp *copy) {
    Span *spans = ARENA_ARRAY(emitter->arena, Span, MAX_INDICES);
    FOR_EACH_INDEX (index, copy->masked)
        spans[index] = index_span(emitter, index);
    return spans;
}

/* Whether any of the next `length` positions of an index is within its range. */
static Reg reaches_range(Emitter *emitter, const Span *spans, int index, int length) {
    return int_within(emitter->builder, emitter->scope->bases[index],
                      int_offset(emitter->builder, spans[index].low, 1 - length),
                      spans[index].high);
}

/* The boxes of a buffer that start within a sub-buffer. Returns the first, and sets `end`. */
static int boxes_within(const Emitter *emitter, const TileOp *buffer, int sub_buffer, int *end) {
    const Mirror *mirror = buffer->buffer.mirror;
    int box_bytes = shared_box_bytes(&mirror->boxes.layout), edges[2];
    int bytes = emitter->tiles->rings[mirror->ring].stage_bytes /
                emitter->frame->rings.items[mirror->ring].sub_buffers;
    for (int i = 0; i < 2; i++) {
        int start = greatest(bytes * (sub_buffer + i) - buffer->buffer.offset, 0);
        edges[i] = least(round_up(start, box_bytes), mirror->boxes.layout.bytes) / box_bytes;
    }
    *end = edges[1];
    return edges[0];
}

/* One box to a thread. A box wholly beyond the range is moved out of the tensor, where it costs no
 * traffic and still counts its bytes. */
static void list_boxes(Emitter *emitter, const TileOp *copy, Batch *batch) {
    Builder *builder = emitter->builder;
    const TileOp *buffer = buffer_of(copy);
    const Mirror *mirror = buffer->buffer.mirror;
    const SharedLayout *layout = &mirror->boxes.layout;
    const Span *spans = masked_spans(emitter, copy);
    Reg wanted = single_of(emitter, copy->operands.items[COPY_WANTED]);
    bool multicast = mirror->multicast && !batch->half;
    if (multicast && emitter->shares_loads)
        wanted = wanted ? emit_and(builder, wanted, emitter->shares_loads) : emitter->shares_loads;
    int end, start = boxes_within(emitter, buffer, batch->sub_buffer, &end);
    int count = (end - start) / (mirror->multicast ? 2 : 1), rank = mirror->boxes.map.rank;
    Reg half = batch->half ? batch->half : integer_digit(builder, emitter->cta, 1, 2);
    Reg first = int_offset(builder, int_scale(builder, half, mirror->multicast ? count : 0), start);

    /* A warp issues its boxes one after another, so they go round-robin to the warps. */
    int warps = (int)(int_facts(builder, emitter->thread).high + 1) / WARP_SIZE;
    Reg first_box =
        warps == 1 ? emitter->thread
                   : int_add(builder, int_scale(builder, thread_bits(emitter, 0, LANE_BITS), warps),
                             integer_digit(builder, emitter->thread, WARP_SIZE, warps));
    for (int done = 0; done < count; done += warps * WARP_SIZE) {
        Reg mine = int_offset(builder, first_box, done);
        Reg box = int_add(builder, first, count == 1 ? int_constant(builder, 0) : mine);
        Reg to = int_add(builder, int_offset(builder, batch->stage, buffer->buffer.offset),
                         int_scale(builder, box, shared_box_bytes(layout)));
        Reg has_box = int_less(builder, mine, int_constant(builder, count));
        Reg operands[4 + MAX_MAP_RANK] = {wanted ? emit_and(builder, has_box, wanted) : has_box,
                                          int_as(builder, to, REG_I32),
                                          result_of(emitter, buffer)->address, batch->full};
        box_open(emitter, mirror, box, operands + 4);
        for (const SharedDigit *digit = layout->digits + layout->box_digits;
             digit < layout->digits + layout->digit_count; digit++)
            if (copy->masked & INDEX_BIT(digit->index))
                operands[3 + rank] =
                    emit_select(builder, reaches_range(emitter, spans, digit->index, digit->weight),
                                operands[3 + rank], emit_i32(builder, (int32_t)EXTENT_LIMIT));
        scope_close(emitter);
        add_copy(emitter, batch,
                 (Instruction){T_COPY_TENSOR,
                               .mode = mirror->streamed ? CACHE_EVICT_FIRST : CACHE_NORMAL,
                               .immediate = multicast ? 3 : 0, .operands = operands,
                               .operand_count = 4 + rank});
    }
}

/* A thread's vectors, as if each were one element. */
static Fragment vectors_of(Emitter *emitter, const Mirror *mirror) {
    int *sizes = ARENA_ARRAY(emitter->arena, int, MAX_INDICES);
    FOR_EACH_INDEX (index, mirror_indices(mirror))
        sizes[index] = emitter->scope->sizes[index] / mirror->spans[index];
    return fragment_make(&mirror->vectors, mirror_indices(mirror), sizes);
}

static Point place_vector(Emitter *emitter, const Mirror *mirror, const Fragment *vectors,
                          int number, Reg *offsets) {
    Point point = fragment_point(vectors, number);
    thread_coordinates(emitter, &mirror->vectors, mirror_indices(mirror), &point, offsets);
    FOR_EACH_INDEX (index, mirror_indices(mirror))
        offsets[index] = int_scale(emitter->builder, offsets[index], mirror->spans[index]);
    return point;
}

/* Seeing that a row stays put, the optimizer would keep a pointer for it and advance that. A
 * producer has no registers for those, and from the row's number its address takes one instruction.
 */
static Reg row_for_round(Builder *builder, Reg row) {
    Reg kept = emit(builder, reg_type(builder, row),
                    &(Instruction){T_KEEP, OPERANDS(row), .result_count = 1});
    return int_assume(builder, kept, int_facts(builder, row));
}

/* Returns the vector's global address. Rows that belong to no task, or to no position of the fold,
 * are not `valid`: they are zeroed and not read. */
static Reg locate_vector(Emitter *emitter, const TileOp *copy, const Span *spans,
                         const Point *vector, const Reg *offsets, Reg *valid) {
    Builder *builder = emitter->builder;
    const Mirror *mirror = buffer_of(copy)->buffer.mirror;
    Reg wanted = single_of(emitter, copy->operands.items[COPY_WANTED]);
    point_open(emitter, mirror_indices(mirror), offsets);
    IndexSet untested = mirror_indices(mirror) & emitter->program->tasks;
    for (size_t i = COPY_SUBSCRIPTS; i < copy->operands.count; i++) {
        const TileOp *rows = copy->operands.items[i];
        if (!rows)
            continue;
        remember_tile(
            emitter, mirror->subscripts[i - COPY_SUBSCRIPTS],
            tile_single(emitter,
                        row_for_round(builder, tile_at(&result_of(emitter, rows)->tile, vector))));
        untested &= ~rows->indices;
    }
    Fragment single = fragment_make(&(Layout){0}, 0, emitter->scope->sizes);
    Transfers from =
        locate(emitter, (Elements){mirror->tensor, .expressions = mirror->subscripts}, &single);
    wanted = wanted ? wanted : emit_bool(builder, true);
    FOR_EACH_INDEX (index, copy->masked)
        wanted =
            emit_and(builder, wanted, reaches_range(emitter, spans, index, mirror->spans[index]));
    FOR_EACH_INDEX (task, untested)
        if (mirror->spans[task] == 1 && bounds_indices(emitter->program, INDEX_BIT(task)))
            wanted =
                emit_and(builder, wanted, emit_inside(emitter, task, &(Layout){0}).elements[0]);
    scope_close(emitter);
    *valid = emit_and(builder, from.conditions[0], wanted);
    return from.addresses[0];
}

/* One vector to a thread, in rounds. */
static void list_vectors(Emitter *emitter, const TileOp *copy, Batch *batch) {
    Builder *builder = emitter->builder;
    const TileOp *buffer = buffer_of(copy);
    const Mirror *mirror = buffer->buffer.mirror;
    const Span *spans = masked_spans(emitter, copy);
    Fragment vectors = vectors_of(emitter, mirror);
    View view = {int_offset(builder, batch->stage, buffer->buffer.offset), buffer->type,
                 &mirror->boxes.layout};
    Reg owner = thread_owns(emitter, &vectors), offsets[MAX_INDICES], valid;
    for (int i = 0; i < vectors.count; i++) {
        Point point = place_vector(emitter, mirror, &vectors, i, offsets);
        Reg from = locate_vector(emitter, copy, spans, &point, offsets, &valid);
        Reg to = int_as(builder, view_address(emitter, &view, offsets), REG_I32);
        add_copy(emitter, batch,
                 (Instruction){T_COPY_ASYNC, .immediate = mirror->vector_bytes,
                               OPERANDS(owner, to, int_as(builder, from, REG_I64), valid)});
    }
}

/* The scope of the tile that a copy is for. */
static void copy_open(Emitter *emitter, const TileOp *copy) {
    Reg number = single_of(emitter, copy->operands.items[COPY_NUMBER]);
    if (number)
        chunk_open(emitter, chunks_of(emitter, copy->axes, (Cut){0}), number);
    else
        scope_open(emitter, 0);
}

Tile load_vectors(Emitter *emitter, const TileOp *copy) {
    Builder *builder = emitter->builder;
    const Mirror *mirror = buffer_of(copy)->buffer.mirror;
    copy_open(emitter, copy);
    const Span *spans = masked_spans(emitter, copy);
    Fragment vectors = vectors_of(emitter, mirror);
    Tile words = {.fragment.count = vectors.count * VECTOR_WORDS};
    words.elements = ARENA_ARRAY(emitter->arena, Reg, (size_t)words.fragment.count);
    for (int i = 0; i < vectors.count; i++) {
        Reg offsets[MAX_INDICES], valid;
        Point point = place_vector(emitter, mirror, &vectors, i, offsets);
        Reg from =
            int_as(builder, locate_vector(emitter, copy, spans, &point, offsets, &valid), REG_I64);
        Reg word =
            emit(builder, REG_I32,
                 &(Instruction){T_LOAD_GLOBAL, .mode = LOAD_FROM_L2, .immediate = VECTOR_BYTES,
                                OPERANDS(valid, from), .result_count = VECTOR_WORDS});
        for (int k = 0; k < VECTOR_WORDS; k++)
            words.elements[i * VECTOR_WORDS + k] = word++;
    }
    scope_close(emitter);
    return words;
}

void store_vectors(Emitter *emitter, const TileOp *write) {
    const TileOp *buffer = write->operands.items[WRITE_BUFFER];
    const Reg *words = result_of(emitter, write->operands.items[WRITE_VALUE])->tile.elements;
    Fragment vectors = vectors_of(emitter, buffer->buffer.mirror);
    View view = view_of(emitter, buffer);
    for (int i = 0; i < vectors.count; i++, words += VECTOR_WORDS) {
        Reg offsets[MAX_INDICES];
        place_vector(emitter, buffer->buffer.mirror, &vectors, i, offsets);
        Reg owner = thread_owns(emitter, &vectors);
        Reg to = int_as(emitter->builder, view_address(emitter, &view, offsets), REG_I32);
        EMIT_EFFECT(emitter, T_STORE_SHARED, .immediate = VECTOR_BYTES,
                    OPERANDS(owner, to, words[0], words[1], words[2], words[3]));
    }
}

/* TMA boxes come first, since each brings many bytes by one instruction. */
static CopyList list_copies(Emitter *emitter, const TileOp *commit, Batch batch) {
    for (int by_tma = 1; by_tma >= 0; by_tma--) {
        for (size_t i = 0; i < commit->operands.count; i++) {
            const TileOp *copy = commit->operands.items[i];
            const Mirror *mirror = buffer_of(copy)->buffer.mirror;
            emitter->builder->location = copy->location;
            if ((mirror->atom == ATOM_TMA) == by_tma &&
                is_edge(emitter, mirror->tensor) == batch.of_edges)
                (by_tma ? list_boxes : list_vectors)(emitter, copy, &batch);
        }
    }
    return batch.list;
}

static void issue_copies(Emitter *emitter, CopyList copies) {
    for (size_t i = 0; i < copies.count; i++) {
        emitter->builder->location = copies.items[i].location;
        emit(emitter->builder, REG_BOOL, &copies.items[i]);
    }
}

/* A CTA whose partner has no use for its multicast boxes copies both halves of them, for itself.
 * That is rare, and ptxas would predicate a plain branch, so the halves are a loop. */
static void issue_unshared(Emitter *emitter, const TileOp *commit, Batch batch) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0);
    Loop halves = loop_open(
        emitter, zero, int_select(builder, emitter->shares_loads, zero, int_constant(builder, 2)),
        int_constant(builder, 1), 0);
    batch.half = halves.counter;
    for (size_t i = 0; i < commit->operands.count; i++)
        if (buffer_of(commit->operands.items[i])->buffer.mirror->multicast)
            list_boxes(emitter, commit->operands.items[i], &batch);
    issue_copies(emitter, batch.list);
    loop_close(emitter, &halves);
}

/* Copies of an earlier nest's results wait for that nest, in the item's first chunk. They are
 * issued last, so that the other copies do not wait with them. */
static void issue_edge_copies(Emitter *emitter, CopyList copies) {
    if (!copies.count)
        return;
    const Scope *loop = emitter->scope;
    while (!loop->chunks)
        loop = loop->parent;
    Reg is_first = int_equal(emitter->builder, loop->round, loop->chunks->first);
    branch_open(emitter);
    await_dependency(emitter, emitter->dependency);
    branch_close(emitter, is_first);
    issue_copies(emitter, copies);
}

static int bytes_by_tma(const Emitter *emitter, const TileOp *commit, int sub_buffer) {
    int bytes = 0;
    for (size_t i = 0; i < commit->operands.count; i++) {
        const TileOp *buffer = buffer_of(commit->operands.items[i]);
        int end, first = boxes_within(emitter, buffer, sub_buffer, &end);
        if (buffer->buffer.mirror->atom == ATOM_TMA)
            bytes += (end - first) * shared_box_bytes(&buffer->buffer.mirror->boxes.layout);
    }
    return bytes;
}

/* False in a round whose boxes are on their way already, so that nothing should hold up the rest.
 * It is 0 if the loop has no such rounds. */
static Reg are_boxes_wanted(Emitter *emitter, const TileOp *commit) {
    for (size_t i = 0; i < commit->operands.count; i++)
        if (commit->operands.items[i]->operands.items[COPY_WANTED])
            return single_of(emitter, commit->operands.items[i]->operands.items[COPY_WANTED]);
    return 0;
}

static void fill_stage(Emitter *emitter, const TileOp *commit, int ring) {
    CopyList copies[MOST_SUB_BUFFERS], of_edges[MOST_SUB_BUFFERS];
    Batch batches[MOST_SUB_BUFFERS];
    int count = emitter->frame->rings.items[ring].sub_buffers;
    for (int i = 0; i < count; i++) {
        Batch batch = {ring, .sub_buffer = i};
        batch.stage = ring_next_stage(emitter, ring, i, &batch.full);
        batches[i] = batch;
        copies[i] = list_copies(emitter, commit, batch);
        batch.of_edges = true;
        of_edges[i] = list_copies(emitter, commit, batch);
    }
    ring_claim(emitter, ring);
    for (int i = 0; i < count; i++) {
        ring_throttle(emitter, ring, i, commit->commit.window, are_boxes_wanted(emitter, commit));
        issue_copies(emitter, copies[i]);
        if (emitter->shares_loads)
            issue_unshared(emitter, commit, batches[i]);
        issue_edge_copies(emitter, of_edges[i]);
        ring_publish(emitter, ring, i, bytes_by_tma(emitter, commit, i));
    }
}

/* A full barrier counts the bytes that come before it expects them, and stays closed meanwhile. */
static void start_boxes_early(Emitter *emitter, const TileOp *commit, int ring) {
    const Scope *loop = emitter->scope->parent;
    Reg stage = int_subtract(emitter->builder, loop->round, loop->chunks->first);
    for (int i = 0; i < emitter->frame->rings.items[ring].sub_buffers; i++) {
        Batch batch = {ring, .sub_buffer = i};
        batch.stage = ring_stage_at(emitter, ring, stage, i, &batch.full);
        issue_copies(emitter, list_copies(emitter, commit, batch));
        if (emitter->shares_loads)
            issue_unshared(emitter, commit, batch);
    }
}

static void prefetch_boxes(Emitter *emitter, const TileOp *commit, int ring) {
    for (int i = 0; i < commit->commit.prefetched; i++) {
        CopyList copies = list_copies(emitter, commit, (Batch){ring, i, .stage = emitter->shared});
        for (const Instruction *copy = copies.items; copy < copies.items + copies.count; copy++) {
            Reg operands[2 + MAX_MAP_RANK] = {copy->operands[0], copy->operands[2]};
            for (int k = 4; k < copy->operand_count; k++)
                operands[k - 2] = copy->operands[k];
            EMIT_EFFECT(emitter, T_PREFETCH_TENSOR, .operands = operands,
                        .operand_count = copy->operand_count - 2);
        }
    }
}

void commit_copies_in(Emitter *emitter, const TileOp *commit) {
    int ring = tile_ring_of(buffer_of(commit->operands.items[0]));
    copy_open(emitter, commit->operands.items[0]);
    if (commit->commit.prefetched)
        prefetch_boxes(emitter, commit, ring);
    else if (commit->commit.early)
        start_boxes_early(emitter, commit, ring);
    else if (emitter->tiles->rings[ring].has_barriers)
        fill_stage(emitter, commit, ring);
    else
        issue_copies(
            emitter,
            list_copies(emitter, commit,
                        (Batch){ring, .stage = ring_stage(emitter, ring, commit->commit.ahead)}));
    scope_close(emitter);
}
