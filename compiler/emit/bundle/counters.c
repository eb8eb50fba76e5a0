/* The counters by which the items of a persistent bundle wait for each other. Each row has a line
 * of 32, so a warp watches a whole row with one load, and a lane ignores a run that it does not
 * need. */
#include "compiler/emit/bundle/frame.h"

enum { TICKETS_LINE, EXITS_LINE, WORD_BYTES = sizeof(uint32_t) };

static Reg counter_at(const BundleFrame *frame, Reg line, Reg word) {
    Builder *builder = frame->builder;
    Reg counters = emit_unary(builder, T_LOAD_TABLE, REG_I64,
                              int_offset(builder, frame->table, offsetof(BundleHeader, counters)));
    Reg offset = int_add(builder, int_scale(builder, line, BUNDLE_LINE_BYTES),
                         int_scale(builder, word, WORD_BYTES));
    return int_as(builder, int_add(builder, counters, offset), REG_I64);
}

static Reg line_of(const BundleFrame *frame, Reg row) {
    Builder *builder = frame->builder;
    Reg number = int_divide(builder, row, int_constant(builder, sizeof(BundleRow)));
    _Static_assert(sizeof(BundleHeader) < sizeof(BundleRow), "the header adds no row");
    return int_offset(builder, number, BUNDLE_FIRST_ROW_LINE);
}

static Reg is_first_lane(const BundleFrame *frame) {
    return int_equal(frame->builder, frame->lane, int_constant(frame->builder, 0));
}

/* By the first lane, which gets the count before. */
static Reg count_one(const BundleFrame *frame, Reg line, Reg word, bool releases) {
    return emit(frame->builder, REG_I32,
                &(Instruction){T_ATOMIC, .mode = ATOMIC_ADD, .immediate = releases,
                               OPERANDS(is_first_lane(frame), counter_at(frame, line, word),
                                        emit_i32(frame->builder, 1)),
                               .result_count = 1});
}

static Reg items_of(const BundleFrame *frame, Reg row) {
    return int_subtract(frame->builder, ROW_FIELD(frame, row, end_item), first_item(frame, row));
}

/* The items that share a counter. */
static Reg run_length(const BundleFrame *frame, Reg row) {
    Builder *builder = frame->builder;
    Reg items = int_max(builder, items_of(frame, row), int_constant(builder, 1));
    return int_divide_up(builder, items, int_constant(builder, WARP_SIZE));
}

void draw_item(const BundleFrame *frame, Reg mailbox) {
    Builder *builder = frame->builder;
    Reg ticket =
        count_one(frame, int_constant(builder, TICKETS_LINE), int_constant(builder, 0), false);
    EMIT_IN(frame, T_STORE_SHARED, .immediate = WORD_BYTES,
            OPERANDS(is_first_lane(frame), mailbox, ticket));
}

void signal_item(const BundleFrame *frame, BundleItem item) {
    Reg run = int_divide(frame->builder, item.number, run_length(frame, item.row));
    count_one(frame, line_of(frame, item.row), run, true);
}

typedef struct {
    Reg low, high;
} Stretch;

/* The positions that these items of a row touch, along the tensors' first dimension. */
static Stretch slabs_of(const BundleFrame *frame, Reg row, Stretch items) {
    Builder *builder = frame->builder;
    Reg packed = ROW_FIELD(frame, row, packed), length = ROW_FIELD(frame, row, slab_length);
    Reg ctas = int_max(builder, ROW_FIELD(frame, row, slab_ctas), int_constant(builder, 1));
    Reg first = int_divide(builder, int_multiply(builder, items.low, packed), ctas);
    Reg end = int_divide_up(builder, int_multiply(builder, items.high, packed), ctas);
    return (Stretch){int_multiply(builder, first, length), int_multiply(builder, end, length)};
}

/* Whether the item needs this run of an earlier row. One without CTAs stands for its whole row. */
static Reg needs_run(const BundleFrame *frame, BundleItem item, Reg wait, Reg row, Stretch run) {
    Builder *builder = frame->builder;
    Reg zero = int_constant(builder, 0), needed = emit_variable(builder, emit_bool(builder, true));
    block_open(builder);
    Stretch own =
        slabs_of(frame, item.row, (Stretch){item.number, int_offset(builder, item.number, 1)});
    Stretch theirs = slabs_of(frame, row, run);
    emit_write(builder, needed,
               emit_and(builder, int_less(builder, own.low, theirs.high),
                        int_less(builder, theirs.low, own.high)));
    Block *by_slabs = block_close(builder);
    Reg both_run = emit_and(builder, int_less(builder, zero, ROW_FIELD(frame, item.row, ctas)),
                            int_less(builder, zero, ROW_FIELD(frame, row, ctas)));
    emit_if(builder, emit_and(builder, int_less(builder, row, wait), both_run), by_slabs, NULL);
    return emit_read(builder, needed);
}

static void await_row(const BundleFrame *frame, BundleItem item, Reg wait) {
    Builder *builder = frame->builder;
    Reg row =
        int_bitwise(builder, T_AND, wait, int_constant(builder, INT32_MAX - BUNDLE_WAIT_BY_SLABS));
    Reg length = run_length(frame, row), items = items_of(frame, row);
    Reg low = int_min(builder, int_multiply(builder, frame->lane, length), items);
    Stretch run = {low, int_min(builder, int_add(builder, low, length), items)};
    Reg mask = emit_select(builder, needs_run(frame, item, wait, row, run), emit_i32(builder, -1),
                           emit_i32(builder, 0));
    Reg count = int_as(builder, int_subtract(builder, run.high, run.low), REG_I32);
    emit(builder, REG_I32,
         &(Instruction){T_WAIT_GLOBAL,
                        OPERANDS(counter_at(frame, line_of(frame, row), frame->lane), mask,
                                 emit_binary(builder, T_AND, count, mask)),
                        .result_count = 1});
}

void await_dependencies(const BundleFrame *frame, BundleItem item) {
    Builder *builder = frame->builder;
    Reg next = emit_variable(builder, ROW_FIELD(frame, item.row, waits));
    block_open(builder);
    Reg place = int_assume(builder, emit_read(builder, next), (Facts){0, BUNDLE_MOST_BYTES, 1});
    Reg wait = table_word(frame, place, 0);
    emit_break_if(builder, int_equal(builder, wait, int_constant(builder, 0)));
    await_row(frame, item, wait);
    emit_write(builder, next, int_offset(builder, place, WORD_BYTES));
    emit_loop(builder, block_close(builder));
    EMIT_IN(frame, T_SYNC_WARP);
}

void leave_counters(const BundleFrame *frame) {
    Builder *builder = frame->builder;
    Reg zero = emit_i32(builder, 0);
    Reg ended = count_one(frame, int_constant(builder, EXITS_LINE), zero, true);
    EMIT_IN(frame, T_SYNC_WARP);
    ended = emit(
        builder, REG_I32,
        &(Instruction){T_SHUFFLE, .mode = SHUFFLE_INDEX, OPERANDS(ended, zero), .result_count = 1});
    Reg ctas = emit(builder, REG_I32, &(Instruction){T_CTA_COUNT, .result_count = 1});
    Reg lines = int_select(
        builder, int_equal(builder, int_offset(builder, ended, 1), ctas),
        int_offset(builder, HEADER_FIELD(frame, row_count), BUNDLE_FIRST_ROW_LINE), zero);
    Reg next = emit_variable(builder, zero);
    block_open(builder);
    Reg line = int_assume(builder, emit_read(builder, next), (Facts){0, BUNDLE_MOST_BYTES, 1});
    emit_break_if(builder, int_less_equal(builder, lines, line));
    EMIT_IN(frame, T_STORE_GLOBAL, .immediate = WORD_BYTES,
            OPERANDS(emit_bool(builder, true), counter_at(frame, line, frame->lane), zero));
    emit_write(builder, next, int_offset(builder, line, 1));
    emit_loop(builder, block_close(builder));
}
