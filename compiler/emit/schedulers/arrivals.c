#include "compiler/emit/schedulers/arrivals.h"

enum {
    STARTED_BYTES = 128,
    COUNTER_BYTES = 32, /* a sector: arrivals and volunteers in one word, departures in the next */
    VOLUNTEER = 1 << 16,
};

void write_where(Builder *builder, Reg condition, Reg variable, Reg value) {
    RegType type = reg_type(builder, variable);
    value = type == REG_BOOL ? value : int_as(builder, value, type);
    emit_write(builder, variable,
               emit_select(builder, condition, value, emit_read(builder, variable)));
}

static const Value *times(Program *program, const Value *count, int64_t bytes) {
    return count ? value_binary(program, OP_MULTIPLY, count, value_integer(program, bytes))
                 : value_integer(program, 0);
}

void declare_part_slots(Emitter *emitter, int counters_per_cta, int slots_per_cta,
                        const Value *more) {
    Program *program = emitter->program;
    int64_t slot_bytes = emitter->scheduler->part_bytes;
    /* Polled slots follow the counters, which then take a line for each CTA. */
    bool polled = emitter->scheduler->polls_parts;
    int64_t per_cta = polled ? SWIZZLE_LINE + slots_per_cta * slot_bytes
                             : (int64_t)counters_per_cta * COUNTER_BYTES;
    if (counters_per_cta != NO_COUNTERS)
        emitter->counters = add_region(
            emitter,
            (Region){REGION_COUNTERS, polled ? "polled parts of split tasks" : "arrivals of parts",
                     value_binary(program, OP_ADD, times(program, more, COUNTER_BYTES),
                                  value_integer(program, STARTED_BYTES)),
                     value_integer(program, per_cta), -1});
    if (polled) {
        Builder *builder = emitter->builder;
        emitter->slots = int_add(builder, int_offset(builder, emitter->counters, STARTED_BYTES),
                                 int_scale(builder, emitter->cta_count, SWIZZLE_LINE));
        return;
    }
    emitter->slots = add_region(
        emitter, (Region){REGION_SCRATCH, "parts of split tasks", times(program, more, slot_bytes),
                          value_integer(program, slots_per_cta * slot_bytes), -1});
}

Reg slot_address(Emitter *emitter, Reg number) {
    return int_add(emitter->builder, emitter->slots,
                   int_scale(emitter->builder, number, emitter->scheduler->part_bytes));
}

Reg progress_address(Emitter *emitter) {
    return int_offset(emitter->builder, emitter->counters, STARTED_BYTES / 2);
}

void count_as_started(Emitter *emitter) {
    emit_atomic(emitter, thread_leads(emitter), ATOMIC_INCREMENT, false, emitter->counters,
                int_offset(emitter->builder, emitter->cta_count, -1));
}

/* A compare-and-swap that changes nothing. After an atomic add, ptxas would stall at once, and a
 * load would overtake the other CTAs' counts. */
Reg read_started(Emitter *emitter, Reg ask) {
    Builder *builder = emitter->builder;
    Reg zero = emit_i32(builder, 0);
    return emit(
        builder, REG_I32,
        &(Instruction){T_ATOMIC, .mode = ATOMIC_COMPARE_SWAP, .result_count = 1,
                       OPERANDS(ask, int_as(builder, emitter->counters, REG_I64), zero, zero)});
}

static Reg counter_address(Emitter *emitter, Reg counter) {
    Builder *builder = emitter->builder;
    Reg offset = int_offset(builder, int_scale(builder, counter, COUNTER_BYTES), STARTED_BYTES);
    return int_as(builder, int_add(builder, emitter->counters, offset), REG_I64);
}

Arrival arrive_at(Emitter *emitter, Reg is_clerk, Reg counter, Reg volunteers) {
    Builder *builder = emitter->builder;
    Reg added = int_select(builder, volunteers, int_constant(builder, VOLUNTEER + 1),
                           int_constant(builder, 1));
    Reg before = emit_atomic(emitter, is_clerk, ATOMIC_ADD, !emitter->scheduler->polls_parts,
                             counter_address(emitter, counter), added);
    return (Arrival){volunteers, before, int_add(builder, before, added)};
}

static Reg is_clerk(Emitter *emitter, const ArrivalCounter *arrivals) {
    return int_equal(emitter->builder, emitter->thread, arrivals->clerk);
}

/* The clerk waits if it volunteered, and gives its rank among the participants and their number,
 * which is 0 if this CTA is none of them. */
static void await_parts(Emitter *emitter, const ArrivalCounter *arrivals, Reg *role) {
    Builder *builder = emitter->builder;
    const Arrival *arrival = &arrivals->arrival;
    Reg unit = int_constant(builder, VOLUNTEER),
        counter = counter_address(emitter, arrivals->counter);
    Reg complete = int_equal(builder, int_modulo(builder, arrival->after, unit), arrivals->parts);
    Reg word = emit_variable(builder, int_as(builder, arrival->after, REG_I32));
    Reg waits = emit_and(builder, is_clerk(emitter, arrivals),
                         emit_and(builder, arrival->volunteers, emit_not(builder, complete)));
    branch_open(emitter);
    emit_write(builder, word,
               emit(builder, REG_I32,
                    &(Instruction){T_WAIT_GLOBAL, .result_count = 1,
                                   OPERANDS(counter, emit_i32(builder, VOLUNTEER - 1),
                                            int_as(builder, arrivals->parts, REG_I32))}));
    branch_close(emitter, waits);
    Reg willing = int_divide(builder, emit_read(builder, word), unit);
    Reg alone = emit_and(builder, complete, equals(emitter, willing, 0));
    role[0] = int_divide(builder, arrival->before, unit);
    role[1] = int_select(builder, arrival->volunteers, willing,
                         emit_unary(builder, T_ZERO_EXTEND, REG_I32, alone));
}

static void move_role(Emitter *emitter, Opcode opcode, Reg condition, Reg which, Reg *role) {
    Builder *builder = emitter->builder;
    Transfers transfers = transfers_create(emitter, opcode, TYPE_I32, 2);
    Reg mailbox = int_add(builder, emitter->shared, int_scale(builder, which, 8));
    for (int i = 0; i < 2; i++) {
        transfers.addresses[i] =
            int_offset(builder, mailbox, emitter->tiles->shared.mailbox + 4 * i);
        transfers.conditions[i] = condition;
    }
    emit_transfers(emitter, &transfers, role);
}

static void take_role(Emitter *emitter, ArrivalCounter *arrivals, const Reg *role) {
    Builder *builder = emitter->builder;
    arrivals->rank = role[0];
    arrivals->participants = role[1];
    arrivals->takes_part = emit_not(builder, equals(emitter, arrivals->participants, 0));
}

void post_role(Emitter *emitter, ArrivalCounter *arrivals) {
    Reg role[2];
    await_parts(emitter, arrivals, role);
    take_role(emitter, arrivals, role);
    move_role(emitter, T_STORE_SHARED, is_clerk(emitter, arrivals), arrivals->mailbox, role);
}

void read_role(Emitter *emitter, ArrivalCounter *arrivals) {
    Reg role[2];
    move_role(emitter, T_LOAD_SHARED, emit_bool(emitter->builder, true), arrivals->mailbox, role);
    for (int i = 0; i < 2; i++)
        role[i] = int_assume(emitter->builder, role[i], (Facts){0, VOLUNTEER, 1});
    take_role(emitter, arrivals, role);
}

void counter_await(Emitter *emitter, ArrivalCounter *arrivals) {
    Reg began = trace_now(emitter);
    post_role(emitter, arrivals);
    emit_barrier(emitter);
    read_role(emitter, arrivals);
    trace_phase(emitter, "wait for parts", began, (SliceFacts){.payload = arrivals->tile});
    counter_take_part(emitter, arrivals);
}

void counter_take_part(Emitter *emitter, ArrivalCounter *arrivals) {
    Builder *builder = emitter->builder;
    Reg clerk = is_clerk(emitter, arrivals);
    branch_open(emitter);
    arrivals->left =
        emit_atomic(emitter, clerk, ATOMIC_INCREMENT, false,
                    int_offset(builder, counter_address(emitter, arrivals->counter), 4),
                    int_offset(builder, arrivals->participants, -1));
}

void counter_leave(Emitter *emitter, const ArrivalCounter *arrivals) {
    Builder *builder = emitter->builder;
    Reg last = int_equal(builder, arrivals->left, int_offset(builder, arrivals->participants, -1));
    emit(builder, REG_I32,
         &(Instruction){T_STORE_GLOBAL, .immediate = 4,
                        OPERANDS(emit_and(builder, is_clerk(emitter, arrivals), last),
                                 counter_address(emitter, arrivals->counter),
                                 emit_i32(builder, 0))});
    branch_close(emitter, arrivals->takes_part);
}
