/* Copies in groups, tensor stores, split barriers and the small operations that go with them. */
#include "tests/unit/rig.h"

RIG_TEST(stores_matrices_as_they_are_loaded) {
    for (int variant = 0; variant < 6; variant++, rig_restart(rig)) {
        int count = 1 << variant / 2, transposed = variant % 2;
        Reg operands[5] = {rig_shared(rig, rig->thread, -16, 496)};
        for (int i = 0; i < count; i++)
            operands[1 + i] = rig_input(rig, i, count);
        DO(T_STORE_MATRIX, .mode = transposed, .operands = operands, .operand_count = 1 + count);
        DO(T_SYNC_WARP);
        rig_output_all(
            rig, EMIT(REG_I32, count, T_LOAD_MATRIX, .mode = transposed, OPERANDS(operands[0])),
            count);
        rig_run(rig);
        assert_memory_equal(rig->words[OUTPUT], rig->words[INPUT], 4 * WARP_SIZE * count);
    }
}

RIG_TEST(adds_vectors) {
    Reg one = emit_f32(rig->builder, 1), two = emit_f32(rig->builder, 2);
    DO(T_REDUCE_ADD, TYPE_F32, OPERANDS(ALWAYS, rig_parameter(rig, OUTPUT), one, two, two, one));
    DO(T_REDUCE_ADD, TYPE_F32,
       OPERANDS(THREAD_IS(3), rig_global(rig, OUTPUT, I32(0), 0, 8), one, two));
    rig_run(rig);
    assert_memory_equal(rig->words[OUTPUT], ((float[]){32, 64, 65, 34, 0}), 20);
    rig_restart(rig);
    one = emit_f32(rig->builder, 1);
    DO(T_REDUCE_ADD, TYPE_F32, OPERANDS(ALWAYS, rig_global(rig, OUTPUT, I32(0), 0, 4), one, one));
    rig_expect_fault(rig, EMU_FAULT_MISALIGNED, 0, 0, "not aligned to 8");
}

RIG_TEST(keeps_values_from_the_optimizer) {
    Reg first = DO(T_KEEP, OPERANDS(I32(6))), second = DO(T_KEEP, OPERANDS(I32(6)));
    assert_int_not_equal(first, second);
    DO(T_PREFETCH, OPERANDS(THREAD_IS(1), rig_parameter(rig, INPUT)));
    rig_output(rig, 0, 3, BINARY(T_MULTIPLY, first, second));
    rig_output(rig, 1, 3, DO(T_KEEP, OPERANDS(emit_f32(rig->builder, 2))));
    rig_output(rig, 2, 3, DO(T_KEEP, OPERANDS(THREAD_IS(0))));
    assert_contains(rig_ptx(rig, "rig"), "mul.lo.s32");
    rig_run(rig);
    assert_memory_equal(rig->words[OUTPUT], ((uint32_t[]){36, word_of(2), 1}), 12);
}

RIG_TEST(time_goes_forward) {
    Reg time = EMIT(REG_I64, 1, T_GLOBAL_TIME);
    rig_barrier(rig);
    rig_output(rig, 0, 2, BINARY(T_LESS_EQUAL, time, EMIT(REG_I64, 1, T_GLOBAL_TIME)));
    rig_output(rig, 1, 2, BINARY(T_LESS_UNSIGNED, EMIT(REG_I32, 1, T_SM), I32(256)));
    rig_run(rig);
    assert_memory_equal(rig->words[OUTPUT], ((uint32_t[]){1, 1}), 8);
}

/* Two warps take turns at one word: each waits at its own barrier, and arrives at the other's. */
RIG_TEST(warps_take_turns) {
    enum { TURNS = 4 };
    rig->kernel.threads = 2 * WARP_SIZE;
    Reg warp = BINARY(T_DIVIDE, rig->thread, I32(WARP_SIZE)),
        second = BINARY(T_EQUAL, warp, I32(1));
    Reg word = rig_shared(rig, BINARY(T_REMAINDER, rig->thread, I32(WARP_SIZE)), 4, 0);
    block_open(rig->builder);
    rig_store_shared(rig, ALWAYS, word, I32(0));
    DO(T_BARRIER_ARRIVE, .mode = 3, .immediate = 2 * WARP_SIZE);
    rig_end_if(rig, second);
    rig_begin_loop(rig, TURNS);
    DO(T_BARRIER, .mode = 3, .immediate = 2 * WARP_SIZE, OPERANDS(warp));
    Reg next = BINARY(T_ADD, BINARY(T_MULTIPLY, rig_load_shared(rig, ALWAYS, word), I32(2)), warp);
    rig_store_shared(rig, ALWAYS, word, next);
    rig_output(rig, 0, 1, next);
    DO(T_BARRIER_ARRIVE, .mode = 3, .immediate = 2 * WARP_SIZE,
       OPERANDS(BINARY(T_XOR, warp, I32(1))));
    rig_end_loop(rig);
    rig_run(rig);
    assert_int_equal(rig->words[OUTPUT][0], 0x2a);
    assert_int_equal(rig->words[OUTPUT][WARP_SIZE], 0x55);
}

RIG_TEST(misused_barriers) {
    rig->kernel.threads = 2 * WARP_SIZE;
    Reg first = THREAD_BELOW(WARP_SIZE);
    block_open(rig->builder);
    for (uint32_t line = 1; line <= 2; line++) {
        rig_line(rig, line);
        DO(T_BARRIER_ARRIVE, .immediate = 2 * WARP_SIZE);
    }
    rig_end_if(rig, first);
    rig_expect_fault(rig, EMU_FAULT_BARRIER, 1, 2, "barrier 0 again");
    DO(T_BARRIER, .mode = 15, .immediate = WARP_SIZE, OPERANDS(I32(1)));
    rig_expect_fault(rig, EMU_FAULT_BARRIER, 0, 0, "barrier 16, of only 16");
    DO(T_BARRIER, .immediate = WARP_SIZE, OPERANDS(rig->thread));
    rig_expect_fault(rig, EMU_FAULT_DIVERGENCE, 0, 0, "names another");
}

/* Three groups are copied on line 1, and the second is read on line 2. */
RIG_TEST(waits_for_groups_of_copies) {
    for (int pending = 2; pending > 0; pending--) {
        rig_line(rig, 1);
        for (int i = 0; i < 3; i++) {
            DO(T_COPY_ASYNC, .immediate = 4,
               OPERANDS(ALWAYS, rig_shared(rig, rig->thread, 4, 128 * i),
                        rig_global(rig, INPUT, rig->thread, 4, 128 * i), ALWAYS));
            DO(T_COPY_COMMIT);
        }
        DO(T_COPY_WAIT, .immediate = pending);
        DO(T_SYNC_WARP);
        rig_line(rig, 2);
        rig_output(rig, 0, 1, rig_load_shared(rig, ALWAYS, rig_shared(rig, rig->thread, -4, 252)));
        DO(T_COPY_WAIT);
        if (pending == 2)
            rig_expect_fault(rig, EMU_FAULT_RACE, 1, 2, "has not waited for an asynchronous copy");
    }
    rig_run(rig);
    for (int lane = 0; lane < WARP_SIZE; lane++)
        assert_int_equal(rig->words[OUTPUT][lane], rig->words[INPUT][63 - lane]);
}

enum { BOX_ROWS = 8, BOX_WORDS = 16, PITCH = 32 };

/* Threads fill a box with their numbers on line 1, and thread 0 stores it on line 2. */
static void store_box(Rig *rig, int columns, int x, bool fenced) {
    rig->kernel.threads = BOX_ROWS * BOX_WORDS;
    rig->map = (EmuTensorMap){(uintptr_t)rig->words[OUTPUT],
                              {(uint64_t)columns, 7},
                              {4, 4 * PITCH},
                              {BOX_WORDS, BOX_ROWS},
                              2,
                              4 * BOX_WORDS};
    rig_line(rig, 1);
    rig_store_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0), rig->thread);
    if (fenced)
        DO(T_PROXY_FENCE);
    rig_barrier(rig);
    rig_line(rig, 2);
    DO(T_STORE_TENSOR,
       OPERANDS(THREAD_IS(0), SHARED_AT(0), rig_parameter(rig, MAP), I32(x), I32(2)));
    DO(T_STORE_COMMIT);
    rig_line(rig, 3);
}

RIG_TEST(stores_tensors) {
    for (int mode = 0; mode < 2; mode++, rig_restart(rig)) {
        store_box(rig, 20, 8, true);
        DO(T_STORE_WAIT, .mode = mode);
        rig_barrier(rig);
        rig_store_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0), I32(-1));
        rig_run(rig);
        for (int at = 0; at < 12 * PITCH; at++) {
            int x = at % PITCH - 8, y = at / PITCH - 2;
            bool inside = x >= 0 && x < 12 && y >= 0 && y < 5;
            assert_int_equal(rig->words[OUTPUT][at],
                             inside ? BOX_WORDS * y + (x ^ (y / 2 % 4 * 4)) : 0);
        }
    }
}

RIG_TEST(misused_tensor_stores) {
    store_box(rig, 20, 8, false);
    rig_expect_fault(rig, EMU_FAULT_PROXY_FENCE, 1, 2, "no proxy fence");
    store_box(rig, 20, 8, true);
    rig_expect_fault(rig, EMU_FAULT_COPY_IN_FLIGHT, 2, 0, "still in flight");
    store_box(rig, 20, -4, true);
    rig_expect_fault(rig, EMU_FAULT_OUTSIDE_GLOBAL, 2, 0, "negative coordinate -4");
    store_box(rig, 19, 8, true);
    DO(T_STORE_WAIT);
    rig_expect_fault(rig, EMU_FAULT_MISALIGNED, 2, 0, "would write past it");
    store_box(rig, 20, 8, true);
    DO(T_STORE_WAIT, .mode = 1, .immediate = 1);
    rig_barrier(rig);
    rig_store_shared(rig, THREAD_IS(9), SHARED_AT(0), I32(-1));
    rig_expect_fault(rig, EMU_FAULT_RACE, 2, 3, "has not waited for a tensor store");
}

/* A loop on line 2 that polls the output's first word with an atomic, until it is `wanted`. */
static void spin_until(Rig *rig, Reg wanted) {
    Reg seen = emit_variable(rig->builder, I32(0));
    rig_line(rig, 2);
    block_open(rig->builder);
    Reg word = EMIT(REG_I32, 1, T_ATOMIC, .mode = ATOMIC_ADD,
                    OPERANDS(ALWAYS, rig_parameter(rig, OUTPUT), I32(0)));
    emit_write(rig->builder, seen, word);
    emit_break_if(rig->builder,
                  BINARY(T_EQUAL,
                         EMIT(REG_I32, 1, T_BALLOT, OPERANDS(BINARY(T_LESS, word, wanted))),
                         I32(0)));
    rig_end_loop(rig);
}

/* The second warp takes its time, and then adds 32. */
RIG_TEST(endless_spins_are_deadlocks) {
    for (int wanted = WARP_SIZE; wanted <= WARP_SIZE + 1; wanted++) {
        rig->kernel.threads = 2 * WARP_SIZE;
        Reg slow = emit_not(rig->builder, THREAD_BELOW(WARP_SIZE));
        block_open(rig->builder);
        rig_begin_loop(rig, 300);
        rig_end_loop(rig);
        DO(T_REDUCE_ADD, TYPE_I32, OPERANDS(ALWAYS, rig_parameter(rig, OUTPUT), I32(1)));
        rig_end_if(rig, slow);
        spin_until(rig, I32(wanted));
        if (wanted == WARP_SIZE)
            rig_expect_no_fault(rig);
        else
            rig_expect_fault(rig, EMU_FAULT_DEADLOCK, 2, 0, "in a loop in which nothing changes");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(stores_matrices_as_they_are_loaded),

        RIG_CASE(adds_vectors),
        RIG_CASE(keeps_values_from_the_optimizer),
        RIG_CASE(time_goes_forward),
        RIG_CASE(warps_take_turns),
        RIG_CASE(misused_barriers),
        RIG_CASE(waits_for_groups_of_copies),
        RIG_CASE(stores_tensors),
        RIG_CASE(misused_tensor_stores),
        RIG_CASE(endless_spins_are_deadlocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
