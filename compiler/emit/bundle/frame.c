/* A bundle's own code: how a CTA finds its items, and runs the guest of each. */
#include "compiler/emit/bundle/frame.h"

#include "compiler/emit/bundle/guest.h"
#include "ir/schedule/memory.h"
#include "ir/support/numbers.h"

enum { WORKERS_BARRIER = GUEST_BARRIERS, CTA_BARRIER };

/* In the control bytes: an mbarrier, and then the numbers of this item and of the next. */
enum { MAILBOXES = MBARRIER_BYTES };

static const Facts row_facts = {0, BUNDLE_MOST_BYTES, 1}, word_facts = {0, INT32_MAX, 1};

Reg table_word(const BundleFrame *frame, Reg offset, size_t more) {
    Builder *builder = frame->builder;
    Reg address = int_add(builder, frame->table, int_offset(builder, offset, (int64_t)more));
    return int_assume(builder, emit_unary(builder, T_LOAD_TABLE, REG_I32, address), word_facts);
}

Reg first_item(const BundleFrame *frame, Reg row) {
    Builder *builder = frame->builder;
    Reg top = int_constant(builder, bundle_row_offset(0));
    Reg before = int_max(builder, int_offset(builder, row, -(int64_t)sizeof(BundleRow)), top);
    return int_select(builder, int_less(builder, top, row), ROW_FIELD(frame, before, end_item),
                      int_constant(builder, 0));
}

/* `cursor` is a variable with the offset of a row that is not past the item's. */
static BundleItem find_item(const BundleFrame *frame, Reg cursor, Reg number) {
    Builder *builder = frame->builder;
    block_open(builder);
    Reg tried = int_assume(builder, emit_read(builder, cursor), row_facts);
    emit_break_if(builder, int_less(builder, number, ROW_FIELD(frame, tried, end_item)));
    emit_write(builder, cursor, int_offset(builder, tried, sizeof(BundleRow)));
    emit_loop(builder, block_close(builder));
    Reg row = int_assume(builder, emit_read(builder, cursor), row_facts);
    return (BundleItem){
        row,
        int_assume(builder, int_subtract(builder, number, first_item(frame, row)), word_facts)};
}

/* Hides a register from LLVM, which would hoist what each guest derives from it out of the loop
 * over the items. */
static Reg hidden(Builder *builder, Reg reg) {
    Reg kept =
        emit(builder, REG_I32,
             &(Instruction){T_KEEP, OPERANDS(int_as(builder, reg, REG_I32)), .result_count = 1});
    return int_assume(builder, kept, int_facts(builder, reg));
}

/* An mbarrier's memory may be put to another use only after this. */
static void invalidate_mbarriers(const BundleFrame *frame, const Kernel *kernel,
                                 const GuestPlace *place, Reg runs) {
    Builder *builder = frame->builder;
    EMIT_IN(frame, T_BARRIER, .mode = WORKERS_BARRIER, .immediate = frame->schedule->workers);
    for (size_t i = 0; i < kernel->mbarriers.count; i++) {
        MbarrierArray array = kernel->mbarriers.items[i];
        for (int done = 0; done < array.count; done += kernel->threads) {
            Reg number = int_offset(builder, place->thread, done);
            Reg address = int_add(builder, int_offset(builder, place->shared, array.offset),
                                  int_scale(builder, number, MBARRIER_BYTES));
            Reg exists = int_less(builder, number, int_constant(builder, array.count));
            EMIT_IN(frame, T_MBARRIER_INVALIDATE,
                    OPERANDS(emit_and(builder, runs, exists), int_as(builder, address, REG_I32)));
        }
    }
}

static void run_guest(const BundleFrame *frame, const Guest *guest, BundleItem item,
                      GuestPlace place) {
    Builder *builder = frame->builder;
    const Kernel *kernel = guest->kernel;
    Reg seat = int_divide(builder, hidden(builder, frame->warp),
                          int_constant(builder, kernel->threads / WARP_SIZE));
    Reg is_seated = int_less(builder, seat, int_constant(builder, guest->packed));
    seat = int_min(builder, seat, int_constant(builder, guest->packed - 1));
    Reg cta = int_add(builder, int_scale(builder, item.number, guest->packed), seat);
    Reg thread =
        int_modulo(builder, hidden(builder, frame->thread), int_constant(builder, kernel->threads));
    Reg offset = int_scale(builder, seat, round_up(kernel->shared_bytes, GUEST_ALIGN));
    place.thread = int_as(builder, thread, REG_I32);
    place.cta = int_as(builder, cta, REG_I32);
    place.cta_count = ROW_FIELD(frame, item.row, ctas);
    place.shared = int_as(builder, int_add(builder, frame->shared, offset), REG_I32);
    place.first_barrier = guest->packed > 1 ? int_scale(builder, seat, kernel->barriers) : 0;
    place.parameters = int_add(builder, frame->table, ROW_FIELD(frame, item.row, parameters));
    Reg runs = emit_and(builder, is_seated, int_less(builder, cta, place.cta_count));
    block_open(builder);
    copy_guest(builder, kernel, &place);
    emit_if(builder, runs, block_close(builder), NULL);
    if (frame->schedule->persistent && kernel->mbarriers.count)
        invalidate_mbarriers(frame, kernel, &place, runs);
}

/* Returns a block that runs the item's guest, which is one from `first` up to `end`. */
static Block *dispatch(const BundleFrame *frame, BundleItem item, GuestPlace place, int first,
                       int end) {
    Builder *builder = frame->builder;
    int middle = (first + end) / 2;
    block_open(builder);
    if (middle == first) {
        run_guest(frame, &frame->schedule->guests.items[first], item, place);
    } else {
        Reg is_early =
            int_less(builder, ROW_FIELD(frame, item.row, code), int_constant(builder, middle));
        Block *early = dispatch(frame, item, place, first, middle);
        emit_if(builder, is_early, early, dispatch(frame, item, place, middle, end));
    }
    return block_close(builder);
}

static Block *run_item(const BundleFrame *frame, BundleItem item, GuestPlace place) {
    return dispatch(frame, item, place, 0, (int)frame->schedule->guests.count);
}

/* The last wait keeps the kernel from ending before its predecessor, even if no guest has run. */
static void emit_plain(const BundleFrame *frame, Reg cursor) {
    Builder *builder = frame->builder;
    EMIT_IN(frame, T_RELEASE_DEPENDENTS);
    Reg cta = emit(builder, REG_I32, &(Instruction){T_CTA, .result_count = 1});
    BundleItem item = find_item(frame, cursor, int_assume(builder, cta, word_facts));
    emit_if(builder, emit_bool(builder, true), run_item(frame, item, (GuestPlace){0}), NULL);
    EMIT_IN(frame, T_WAIT_FOR_PREDECESSOR);
}

static Reg mailbox(const BundleFrame *frame, Reg ready, Reg parity) {
    Builder *builder = frame->builder;
    Reg offset = int_offset(builder, int_scale(builder, parity, sizeof(uint32_t)), MAILBOXES);
    return int_as(builder, int_add(builder, ready, offset), REG_I32);
}

/* The shuffle tells ptxas that the lanes agree. */
static Reg of_first_lane(Builder *builder, Reg reg, Facts facts) {
    Instruction shuffle = {T_SHUFFLE, .mode = SHUFFLE_INDEX, OPERANDS(reg, emit_i32(builder, 0)),
                           .result_count = 1};
    return int_assume(builder, emit(builder, REG_I32, &shuffle), facts);
}

/* One trip for each item. The controller draws the next one while the workers finish this. Any
 * earlier, and an item that is ready could be stuck behind one that waits. */
static void emit_persistent(const BundleFrame *frame, Reg cursor) {
    Builder *builder = frame->builder;
    const BundleSchedule *schedule = frame->schedule;
    Instruction meet = {T_BARRIER, .mode = CTA_BARRIER, .immediate = schedule->workers + WARP_SIZE};
    Reg zero = emit_i32(builder, 0), leads = int_equal(builder, frame->lane, zero);
    Reg controls =
        int_equal(builder, frame->warp, int_constant(builder, schedule->workers / WARP_SIZE));
    Reg ready =
        int_as(builder, int_offset(builder, frame->shared, schedule->shared_bytes), REG_I32);
    block_open(builder);
    EMIT_IN(frame, T_MBARRIER_INIT, .immediate = 1, OPERANDS(leads, ready));
    draw_item(frame, mailbox(frame, ready, zero));
    emit_if(builder, controls, block_close(builder), NULL);
    emit(builder, REG_BOOL, &meet);

    Reg phase = emit_variable(builder, zero);
    block_open(builder);
    Reg parity = int_assume(builder, emit_read(builder, phase), (Facts){0, 1, 1});
    Reg flipped = int_bitwise(builder, T_XOR, parity, int_constant(builder, 1));
    Reg drawn =
        emit(builder, REG_I32,
             &(Instruction){T_LOAD_SHARED, .immediate = sizeof(uint32_t),
                            OPERANDS(emit_bool(builder, true), mailbox(frame, ready, parity)),
                            .result_count = 1});
    Reg number = of_first_lane(builder, drawn, word_facts);
    emit_break_if(builder, int_less_equal(builder, HEADER_FIELD(frame, items), number));
    BundleItem item = find_item(frame, cursor, number);
    block_open(builder);
    await_dependencies(frame, item);
    EMIT_IN(frame, T_MBARRIER_ARRIVE, OPERANDS(leads, ready));
    draw_item(frame, mailbox(frame, ready, flipped));
    Block *control = block_close(builder);
    emit_if(builder, controls, control,
            run_item(frame, item, (GuestPlace){.ready = ready, .parity = parity}));
    emit(builder, REG_BOOL, &meet);
    block_open(builder);
    signal_item(frame, item);
    emit_if(builder, controls, block_close(builder), NULL);
    emit_write(builder, phase, flipped);
    emit_loop(builder, block_close(builder));

    block_open(builder);
    leave_counters(frame);
    emit_if(builder, controls, block_close(builder), NULL);
}

static Reg read_special(Builder *builder, Opcode opcode, RegType type, Facts facts) {
    return int_assume(builder, emit(builder, type, &(Instruction){opcode, .result_count = 1}),
                      facts);
}

const Kernel *emit_bundle(const BundleSchedule *schedule, const Program *name,
                          const Target *target) {
    Arena *arena = name->arena;
    bool persistent = schedule->persistent;
    Kernel *kernel = ARENA_NEW(arena, Kernel);
    *kernel = (Kernel){name,
                       target,
                       .threads = schedule->workers + (persistent ? WARP_SIZE : 0),
                       .shared_bytes = schedule->shared_bytes + (persistent ? CONTROL_BYTES : 0),
                       .resident_ctas = schedule->resident_ctas,
                       .ctas_per_sm = persistent ? schedule->resident_ctas : 0,
                       .dependent_launch = !persistent && target->dependent_launch};
    LIST_PUSH(arena, kernel->parameters, (Parameter){PARAMETER_TABLE, schedule->table_bytes});
    for (size_t i = 0; i < schedule->guests.count; i++) {
        const Kernel *guest = schedule->guests.items[i].kernel;
        if (guest->sources.count)
            LIST_PUSH(arena, kernel->sources, *guest->sources.items);
    }

    Builder *builder = builder_create(arena, target, &kernel->code);
    Reg lanes = int_constant(builder, WARP_SIZE);
    BundleFrame frame = {
        builder, schedule,
        read_special(builder, T_PARAMETER, REG_I64, (Facts){0, (int64_t)1 << 56, 1}),
        read_special(builder, T_SHARED_BASE, REG_I32, (Facts){0, 1 << 25, GUEST_ALIGN}),
        .thread = read_special(builder, T_THREAD, REG_I32, (Facts){0, kernel->threads - 1, 1})};
    Reg warp = int_divide(builder, frame.thread, lanes);
    frame.warp = of_first_lane(builder, warp, int_facts(builder, warp));
    frame.lane = int_modulo(builder, frame.thread, lanes);
    Reg cursor = emit_variable(builder, emit_i32(builder, (int32_t)bundle_row_offset(0)));
    (persistent ? emit_persistent : emit_plain)(&frame, cursor);
    code_remove_dead(arena, &kernel->code);
    return kernel;
}
