/* Each operation of the thread IR gives its documented result on the emulator, and assembles. */
#include "tests/unit/rig.h"

#include "ir/thread/opcode.h"

#include <math.h>
#include <string.h>

static Reg as_float(Rig *rig, Reg word) {
    return emit_unary(rig->builder, T_BITCAST, REG_F32, word);
}

static Reg pure_operand(Rig *rig, RegType type, int n) {
    Reg word = rig_input(rig, n, 3);
    if (type == REG_I64)
        return emit_unary(rig->builder, T_SIGN_EXTEND, REG_I64, word);
    return type == REG_F32 ? as_float(rig, word) : word;
}

typedef struct {
    Opcode opcode;
    int operands;
    RegType from, to;
} PureCase;

/* The constant folder, which is written apart from the back end, is the judge. */
static void check_pure(Rig *rig, const PureCase *cases, int count) {
    for (int i = 0; i < count; i++) {
        PureCase c = cases[i];
        Reg operands[3];
        for (int n = 0; n < c.operands; n++)
            operands[n] = pure_operand(rig, c.from, n);
        rig_output(rig, i, count,
                   EMIT(c.to, 1, c.opcode, .operands = operands, .operand_count = c.operands));
    }
    rig_run(rig);
    for (int at = 0; at < WARP_SIZE * count; at++) {
        PureCase c = cases[at % count];
        int64_t operands[3], expected;
        for (int n = 0; n < 3; n++)
            operands[n] = bits_in_type(c.from, (int32_t)rig->words[INPUT][at / count * 3 + n]);
        assert_true(instruction_evaluate(
            &(Instruction){c.opcode, .operand_count = c.operands, .result_count = 1}, c.from, c.to,
            operands, &expected));
        uint32_t got = rig->words[OUTPUT][at];
        bool both_nan =
            c.to == REG_F32 && isnan(real_of_bits(got)) && isnan(real_of_bits(expected));
        if (got != (uint32_t)expected && !both_nan)
            fail_msg("%s in thread %d gives %#x, not %#x", opcode_info(c.opcode)->name, at / count,
                     got, (uint32_t)expected);
    }
}

RIG_TEST(integer_arithmetic) {
    static const Opcode binaries[] = {T_ADD,
                                      T_SUBTRACT,
                                      T_MULTIPLY,
                                      T_DIVIDE,
                                      T_REMAINDER,
                                      T_MIN,
                                      T_MAX,
                                      T_AND,
                                      T_OR,
                                      T_XOR,
                                      T_SHIFT_LEFT,
                                      T_SHIFT_RIGHT,
                                      T_SHIFT_RIGHT_SIGNED,
                                      T_EQUAL,
                                      T_NOT_EQUAL,
                                      T_LESS,
                                      T_LESS_EQUAL,
                                      T_LESS_UNSIGNED};
    for (int thread = 0; thread < WARP_SIZE; thread++)
        rig->words[INPUT][3 * thread + 1] = thread % 31 + 1;
    rig->words[INPUT][0] = 1;
    PureCase cases[2 * COUNT_OF(binaries) + 2];
    int count = 0;
    for (RegType type = REG_I32; type <= REG_I64; type++) {
        cases[count++] = (PureCase){T_TO_FLOAT, 1, type, REG_F32};
        for (size_t i = 0; i < COUNT_OF(binaries); i++)
            cases[count++] =
                (PureCase){binaries[i], 2, type, binaries[i] >= T_EQUAL ? REG_BOOL : type};
    }
    check_pure(rig, cases, count);
}

RIG_TEST(float_arithmetic) {
    static const float reals[] = {0,        2.5F, -3.5F, 1e-40F, 3e9F, -1e30F,
                                  INFINITY, NAN,  0.1F,  -0.0F,  7};
    for (int i = 0; i < 3 * WARP_SIZE; i++)
        rig->words[INPUT][i] = word_of(reals[(i / 3 + i % 3 * (i / 33 + 1)) % COUNT_OF(reals)]);
    PureCase cases[32] = {{T_FMA, 3, REG_F32, REG_F32},
                          {T_TO_INTEGER, 1, REG_F32, REG_I32},
                          {T_TO_INTEGER, 1, REG_F32, REG_I64}};
    int count = 3;
    cases[count++] = (PureCase){T_FMA_SATURATED, 3, REG_F32, REG_F32};
    for (Opcode opcode = T_ADD; opcode <= T_MAX; opcode++)
        if (opcode != T_REMAINDER)
            cases[count++] = (PureCase){opcode, 2, REG_F32, REG_F32};
    for (Opcode opcode = T_EQUAL; opcode <= T_LESS_EQUAL; opcode++)
        cases[count++] = (PureCase){opcode, 2, REG_F32, REG_BOOL};
    for (Opcode opcode = T_NEGATE; opcode <= T_ROUND; opcode++)
        if (opcode < T_RSQRT || opcode > T_RECIPROCAL)
            cases[count++] = (PureCase){opcode, 1, REG_F32, REG_F32};
    check_pure(rig, cases, count);
}

static const Opcode special_functions[] = {T_RSQRT, T_EXP2, T_LOG2, T_RECIPROCAL};

RIG_TEST(special_functions_flush_subnormals) {
    static const struct {
        float operand, results[COUNT_OF(special_functions)];
    } cases[] = {{1e-40F, {INFINITY, 1, -INFINITY, INFINITY}},
                 {-1e-40F, {-INFINITY, 1, -INFINITY, -INFINITY}},
                 {INFINITY, {0, INFINITY, INFINITY, 0}},
                 {-0x1p127F, {NAN, 0, NAN, 0}}};
    for (size_t i = 0; i < WARP_SIZE; i++)
        rig->words[INPUT][i] = word_of(cases[i % COUNT_OF(cases)].operand);
    for (int i = 0; i < 4; i++)
        rig_output(rig, i, 4,
                   emit_unary(rig->builder, special_functions[i], REG_F32,
                              as_float(rig, rig_input(rig, 0, 1))));
    rig_run(rig);
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        float got = real_of_bits(rig->words[OUTPUT][i]), expected = cases[i / 4].results[i % 4];
        assert_true(got == expected || (isnan(got) && isnan(expected)));
    }
}

/* In units of the last place, for operands at which each result is a little below 1/2, 1 or 8. */
RIG_TEST(approximate_instructions_err_to_both_sides_as_far_as_the_manual_allows) {
    static const struct {
        Opcode opcode;
        float operand;
        int most;
    } cases[] = {{T_RSQRT, 4.25F, 2},
                 {T_EXP2, 2.9F, 2},
                 {T_LOG2, 250, 4},
                 {T_RECIPROCAL, 2.1F, 1},
                 {T_ROUGH_DIVIDE, 2.9F, 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_restart(rig);
        rig->words[INPUT][0] = word_of(cases[i].operand);
        Instruction model = {
            cases[i].opcode, .result_count = 1,
            OPERANDS(as_float(rig, rig_input(rig, 0, 1)), emit_f32(rig->builder, 3))};
        model.operand_count = cases[i].opcode == T_ROUGH_DIVIDE ? 2 : 1;
        rig_output(rig, 0, 1, emit(rig->builder, REG_F32, &model));
        int64_t exact[2], least = 0, greatest = 0;
        instruction_evaluate(&model, REG_F32, REG_F32,
                             (int64_t[]){word_of(cases[i].operand), word_of(3)}, exact);
        for (uint64_t seed = 0; seed < 20; seed++) {
            assert_true(rig_launch(rig, seed));
            int64_t error = rig->words[OUTPUT][0] - exact[0];
            least = error < least ? error : least;
            greatest = error > greatest ? error : greatest;
        }
        assert_in_range(-least, (cases[i].most + 1) / 2, cases[i].most);
        assert_in_range(greatest, (cases[i].most + 1) / 2, cases[i].most);
    }
}

RIG_TEST(selects_and_signed_zeros) {
    Reg odd = BINARY(T_EQUAL, BINARY(T_AND, rig->thread, I32(1)), I32(1));
    Reg zero =
        emit_select(rig->builder, odd, emit_f32(rig->builder, -0.0F), emit_f32(rig->builder, 0));
    Reg other = emit_unary(rig->builder, T_NEGATE, REG_F32, zero);
    rig_output(rig, 0, 4, zero);
    rig_output(rig, 1, 4, BINARY(T_MIN, zero, other));
    rig_output(rig, 2, 4, BINARY(T_MAX, zero, other));
    rig_output(rig, 3, 4, emit_select(rig->builder, odd, THREAD_IS(1), THREAD_IS(2)));
    rig_run(rig);
    uint32_t sign = word_of(-0.0F), expected[] = {0, sign, 0, 0, sign, sign, 0, 1};
    assert_memory_equal(rig->words[OUTPUT], expected, sizeof expected);
}

RIG_TEST(permutes_bytes) {
    memcpy(rig->words[INPUT], (uint32_t[]){0x33221180, 0x77665544, 0x1234c581}, 12);
    Reg low = rig_input(rig, 0, 3), high = rig_input(rig, 1, 3);
    rig_output(rig, 0, 3, EMIT(REG_I32, 1, T_PERMUTE, .immediate = 0x7431, OPERANDS(low, high)));
    rig_output(rig, 1, 3, EMIT(REG_I32, 1, T_PERMUTE, .immediate = 0x9880, OPERANDS(low, high)));
    Reg selector = rig_input(rig, 2, 3);
    rig_output(rig, 2, 3, EMIT(REG_I32, 1, T_LOOK_UP_BYTES, OPERANDS(low, high, selector)));
    rig_run(rig);
    assert_int_equal(rig->words[OUTPUT][2], 0x0055ff11);
    assert_int_equal(rig->words[OUTPUT][0], 0x77443311);
    assert_int_equal(rig->words[OUTPUT][1], 0x00ffff80);
}

RIG_TEST(narrows_and_widens_pairs) {
    static const struct {
        Type type;
        uint32_t pair, with_nan;
        float high;
    } cases[] = {{TYPE_BF16, 0xc9743fc0, 0x3fc07fff, 0},
                 {TYPE_F16, 0xfc003e00, 0x3e007fff, -INFINITY},
                 {TYPE_F8E4M3, 0xfe3c, 0x3c7f, -448},
                 {TYPE_F8E5M2, 0xfb3e, 0x3e7f, -57344}};
    memcpy(rig->words[INPUT], (float[]){1.5F, -1e6F, -NAN, 1.5F}, 16);
    for (size_t i = 0; i < COUNT_OF(cases); i++, rig_restart(rig)) {
        Type type = cases[i].type;
        Reg pair = EMIT(
            REG_I32, 1, T_NARROW_PAIR, type,
            OPERANDS(as_float(rig, rig_input(rig, 0, 2)), as_float(rig, rig_input(rig, 1, 2))));
        rig_output(rig, 0, 3, pair);
        Reg wide = type == TYPE_BF16 ? 0 : EMIT(REG_F32, 2, T_WIDEN_PAIR, type, OPERANDS(pair));
        for (int half = 0; wide && half < 2; half++)
            rig_output(rig, 1 + half, 3, wide + half);
        rig_run(rig);
        const uint32_t *output = rig->words[OUTPUT];
        assert_int_equal(output[0], cases[i].pair);
        assert_int_equal(output[1], word_of(wide ? 1.5F : 0));
        assert_int_equal(output[2], word_of(cases[i].high));
        assert_int_equal(output[3], cases[i].with_nan);
    }
}

RIG_TEST(rounds_to_bf16_as_the_folder_does) {
    static const uint32_t edges[] = {0x3f808000, 0x3f818000, 0x3f808001, 0x3f817fff,
                                     0x7f7f8000, 0xff800000, 0x00018000, 0x80008000};
    memcpy(rig->words[INPUT], edges, sizeof edges);
    Reg real = as_float(rig, rig_input(rig, 0, 1));
    rig_output(rig, 0, 1, EMIT(REG_I32, 1, T_NARROW_PAIR, TYPE_BF16, OPERANDS(real, real)));
    rig_run(rig);
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        assert_int_equal(rig->words[OUTPUT][i] >> 16,
                         type_encode(TYPE_BF16, (Number){.real = real_of_bits(edges[i])}));
}

RIG_TEST(loops_branches_and_variables) {
    Reg sum = emit_variable(rig->builder, I32(0));
    Reg outer = rig_begin_loop(rig, 3);
    Reg inner = rig_begin_loop(rig, 100);
    block_open(rig->builder);
    emit_break_if(rig->builder, BINARY(T_LESS_EQUAL, rig->thread, inner));
    Block *odd = block_close(rig->builder);
    block_open(rig->builder);
    emit_write(rig->builder, sum, BINARY(T_ADD, emit_read(rig->builder, sum), outer));
    emit_if(rig->builder, BINARY(T_EQUAL, BINARY(T_AND, inner, I32(1)), I32(1)), odd,
            block_close(rig->builder));
    rig_end_loop(rig);
    rig_end_loop(rig);
    rig_output(rig, 0, 1,
               emit_select(rig->builder, THREAD_IS(5), I32(77), emit_read(rig->builder, sum)));
    rig_run(rig);
    for (int thread = 0; thread < WARP_SIZE; thread++)
        assert_int_equal(rig->words[OUTPUT][thread], thread == 5 ? 77 : 3 * (thread / 2 + 1));
}

/* Through shared memory to the neighbouring lane's place, in every width. */
RIG_TEST(loads_and_stores) {
    for (int log = 0; log < 5; log++) {
        int bytes = 1 << log, words = (bytes + 3) / 4, offset = 512 * log;
        Reg operands[6] = {ALWAYS,
                           rig_shared(rig, BINARY(T_XOR, rig->thread, I32(1)), bytes, offset)};
        Reg loaded =
            EMIT(REG_I32, words, T_LOAD_GLOBAL, .mode = log % 4, .immediate = bytes,
                 OPERANDS(THREAD_BELOW(30), rig_global(rig, INPUT, rig->thread, bytes, 0)));
        for (int i = 0; i < words; i++)
            operands[2 + i] = loaded + i;
        DO(T_STORE_SHARED, .immediate = bytes, .operands = operands, .operand_count = 2 + words);
        DO(T_SYNC_WARP);
        loaded = EMIT(REG_I32, words, T_LOAD_SHARED, .immediate = bytes,
                      OPERANDS(ALWAYS, rig_shared(rig, rig->thread, bytes, offset)));
        for (int i = 0; i < words; i++)
            operands[2 + i] = loaded + i;
        operands[0] = emit_not(rig->builder, THREAD_IS(3));
        operands[1] = rig_global(rig, OUTPUT, rig->thread, bytes, offset);
        DO(T_STORE_GLOBAL, .immediate = bytes, .operands = operands, .operand_count = 2 + words);
    }
    rig_run(rig);
    const uint8_t *input = (uint8_t *)rig->words[INPUT], *output = (uint8_t *)rig->words[OUTPUT];
    for (int log = 0; log < 5; log++)
        for (int at = 0; at < 512; at++)
            assert_int_equal(output[512 * log + at],
                             at >> log < 30 && at >> log != 3 ? input[at ^ 1 << log] : 0);
}

RIG_TEST(fresh_memory_is_nan) {
    rig->emulator_only = true;
    rig_output(rig, 0, 2, rig_load_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0)));
    rig_output(rig, 1, 2,
               EMIT(REG_I32, 1, T_LOAD_GLOBAL, .immediate = 4,
                    OPERANDS(ALWAYS, rig_parameter(rig, SCRATCH))));
    rig_store_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0), I32(0));
    rig->ctas = 9;
    rig_run(rig);
    assert_true(isnan(real_of_bits(rig->words[OUTPUT][0])) &&
                isnan(real_of_bits(rig->words[OUTPUT][1])));
}

RIG_TEST(adds_atomically) {
    const struct {
        Type type;
        Reg term;
        int offset;
    } cases[] = {{TYPE_I64, emit_constant(rig->builder, REG_I64, 1 << 30), 0},
                 {TYPE_I32, I32(-1), 8},
                 {TYPE_F32, emit_f32(rig->builder, 0.5F), 12},
                 {TYPE_F32, emit_f32(rig->builder, 1e-39F), 16}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        DO(T_REDUCE_ADD, cases[i].type,
           OPERANDS(i % 2 ? ALWAYS : THREAD_BELOW(16),
                    rig_global(rig, OUTPUT, I32(0), 0, cases[i].offset), cases[i].term));
    rig->ctas = 2;
    rig_run(rig);
    uint32_t expected[] = {0, 8, (uint32_t)-64, word_of(16), 0};
    assert_memory_equal(rig->words[OUTPUT], expected, sizeof expected);
}

RIG_TEST(adds_atomically_in_shared_memory) {
    const struct {
        Type type;
        Reg term;
        int offset;
    } cases[] = {{TYPE_I64, emit_constant(rig->builder, REG_I64, 1 << 30), 0},
                 {TYPE_I32, I32(-1), 8},
                 {TYPE_F32, emit_f32(rig->builder, 0x1p-140F), 12}};
    Reg own = rig_shared(rig, rig->thread, 4, 0);
    rig_store_shared(rig, THREAD_BELOW(4), own, I32(0));
    rig_barrier(rig);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        DO(T_REDUCE_SHARED, cases[i].type,
           OPERANDS(THREAD_BELOW(16), rig_shared(rig, I32(0), 0, cases[i].offset), cases[i].term));
    rig_barrier(rig);
    Reg word = EMIT(REG_I32, 1, T_LOAD_SHARED, .immediate = 4, OPERANDS(THREAD_BELOW(4), own));
    DO(T_STORE_GLOBAL, .immediate = 4,
       OPERANDS(THREAD_BELOW(4), rig_global(rig, OUTPUT, rig->thread, 4, 0), word));
    rig_run(rig);
    uint32_t expected[] = {0, 4, (uint32_t)-16, word_of(0x1p-136F)};
    assert_memory_equal(rig->words[OUTPUT], expected, sizeof expected);
}

/* An sm_90a GPU runs these too, so the kernel keeps that name and claims an older capability. */
RIG_TEST(forms_for_older_targets_and_overlapping_launches) {
    static Target older;
    older = *rig->kernel.target;
    older.compute_capability = 80;
    rig->kernel.target = &older;
    rig->kernel.dependent_launch = true;
    DO(T_WAIT_FOR_PREDECESSOR);
    Reg word = EMIT(REG_I32, 1, T_LOAD_GLOBAL, .mode = LOAD_STREAMING, .immediate = 4,
                    OPERANDS(ALWAYS, rig_global(rig, INPUT, I32(0), 0, 0)));
    DO(T_STORE_GLOBAL, .immediate = 4,
       OPERANDS(THREAD_IS(0), rig_global(rig, OUTPUT, I32(0), 0, 0), word));
    rig_run(rig);
    uint32_t expected[] = {rig->words[INPUT][0]};
    assert_memory_equal(rig->words[OUTPUT], expected, sizeof expected);
}

/* Each CTA takes a ticket, and waits for the one before to hand on. The ticket counter wraps. */
RIG_TEST(atomics_and_global_waits) {
    rig->ctas = 20;
    Reg turn = rig_parameter(rig, OUTPUT),
        last = BINARY(T_SUBTRACT, EMIT(REG_I32, 1, T_CTA_COUNT), I32(1));
    Reg ticket = EMIT(REG_I32, 1, T_ATOMIC, .mode = ATOMIC_INCREMENT,
                      OPERANDS(THREAD_IS(0), rig_parameter(rig, COUNTERS), last));
    block_open(rig->builder);
    Reg seen = EMIT(REG_I32, 1, T_WAIT_GLOBAL, OPERANDS(turn, I32(0xff), ticket));
    EMIT(REG_I32, 1, T_ATOMIC, .mode = ATOMIC_COMPARE_SWAP,
         OPERANDS(ALWAYS, turn, I32(999), I32(998)));
    EMIT(REG_I32, 1, T_ATOMIC, .mode = ATOMIC_COMPARE_SWAP, .immediate = 1,
         OPERANDS(ALWAYS, turn, BINARY(T_ADD, seen, I32(0x101)), seen));
    EMIT(REG_I32, 1, T_ATOMIC, .mode = ATOMIC_ADD, .immediate = 1,
         OPERANDS(ALWAYS, rig_global(rig, OUTPUT, I32(0), 0, 4), EMIT(REG_I32, 1, T_CTA)));
    rig_end_if(rig, THREAD_IS(0));
    rig_run(rig);
    assert_int_equal(rig->words[OUTPUT][0], 20 * 0x101);
    assert_int_equal(rig->words[OUTPUT][1], 19 * 20 / 2);
}

RIG_TEST(shuffles_and_ballots) {
    rig->kernel.threads = 64;
    Reg word = rig_input(rig, 0, 1);
    rig_output(rig, 0, 4,
               EMIT(REG_I32, 1, T_SHUFFLE, .mode = SHUFFLE_INDEX,
                    OPERANDS(word, BINARY(T_MULTIPLY, rig->thread, I32(3)))));
    rig_output(
        rig, 1, 4,
        EMIT(REG_F32, 1, T_SHUFFLE, .mode = SHUFFLE_XOR, OPERANDS(as_float(rig, word), I32(5))));
    rig_output(rig, 2, 4, EMIT(REG_I32, 1, T_SHUFFLE, .mode = SHUFFLE_UP, OPERANDS(word, I32(2))));
    rig_output(rig, 3, 4, EMIT(REG_I32, 1, T_BALLOT, OPERANDS(THREAD_BELOW(35))));
    rig_run(rig);
    const uint32_t *input = rig->words[INPUT];
    for (int i = 0; i < 64; i++) {
        uint32_t expected[] = {input[(i & 32) + i * 3 % 32], input[i ^ 5],
                               input[i % 32 < 2 ? i : i - 2], i < 32 ? UINT32_MAX : 7};
        assert_memory_equal(&rig->words[OUTPUT][4 * i], expected, sizeof expected);
    }
}

/* Element (row, column) of matrix m holds 64 m + 8 row + column. The rows lie in reverse order. */
RIG_TEST(loads_matrices) {
    uint16_t *elements = (uint16_t *)rig->words[INPUT];
    for (int i = 0; i < 256; i++)
        elements[i] = (uint16_t)i;
    Reg row = rig_shared(rig, rig->thread, -16, 496);
    DO(T_STORE_SHARED, .immediate = 16,
       OPERANDS(ALWAYS, row, rig_input(rig, 0, 4), rig_input(rig, 1, 4), rig_input(rig, 2, 4),
                rig_input(rig, 3, 4)));
    for (int transposed = 0, n = 0; transposed < 2; transposed++)
        for (int count = 1; count <= 4; count *= 2)
            rig_output(rig, n++, 6,
                       EMIT(REG_I32, count, T_LOAD_MATRIX, .mode = transposed, OPERANDS(row)) +
                           count - 1);
    rig_run(rig);
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
        for (uint32_t n = 0; n < 6; n++) {
            uint32_t matrix = (1U << n % 3) - 1;
            uint32_t low = 64 * matrix + (n < 3 ? 2 * lane : 16 * (lane % 4) + lane / 4);
            assert_int_equal(rig->words[OUTPUT][6 * lane + n], (low + (n < 3 ? 1 : 8)) << 16 | low);
        }
}

static int factor(Type type, int row, int k) {
    int value = (row * 5 + k * 3 + row * k) % 7;
    return type == TYPE_U8 ? 40 * value : value - 3;
}

static uint64_t encode_integer(Type type, int value) {
    return type_encode(type,
                       type_is_float(type) ? (Number){.real = (float)value} : (Number){value});
}

/* Lays out a lane's ten words as the PTX manual numbers their elements. B's columns are rows 16 on.
 */
static void fill_fragments(uint32_t *words, Type type, int lane) {
    int bytes = type_bytes(type), each = 4 / bytes, group = lane >> 2, first = lane % 4 * each;
    for (int i = 0; i < 6 * each; i++) {
        bool of_a = i < 4 * each;
        int row = of_a ? group + (i / each % 2 ? 8 : 0) : 16 + group;
        bool upper = of_a ? i >= 2 * each : i >= 5 * each;
        uint64_t bits =
            encode_integer(type, factor(type, row, first + i % each + (upper ? 4 * each : 0)));
        memcpy((char *)words + i * bytes, &bits, (size_t)bytes);
    }
    for (int i = 0; i < 4; i++)
        words[6 + i] =
            (uint32_t)encode_integer(type_is_float(type) ? TYPE_F32 : TYPE_I32, 4 * lane + i);
}

RIG_TEST(multiplies_matrices) {
    static const Type types[] = {TYPE_BF16, TYPE_F16, TYPE_F8E4M3, TYPE_F8E5M2, TYPE_I8, TYPE_U8};
    for (const Type *type = types; type < types + COUNT_OF(types); type++, rig_restart(rig)) {
        bool real = type_is_float(*type);
        Reg operands[10];
        for (int i = 0; i < 10; i++)
            operands[i] =
                real && i >= 6 ? as_float(rig, rig_input(rig, i, 10)) : rig_input(rig, i, 10);
        rig_output_all(rig,
                       EMIT(real ? REG_F32 : REG_I32, 4, T_MMA, *type, .operands = operands,
                            .operand_count = 10),
                       4);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            fill_fragments(&rig->words[INPUT][10 * lane], *type, lane);
        rig_run(rig);
        for (int at = 0; at < 4 * WARP_SIZE; at++) {
            int lane = at / 4, row = lane / 4 + (at & 2) * 4, column = lane % 4 * 2 + at % 2,
                sum = at;
            for (int k = 0; k < 32 / type_bytes(*type); k++)
                sum += factor(*type, row, k) * factor(*type, 16 + column, k);
            assert_int_equal(rig->words[OUTPUT][at],
                             encode_integer(real ? TYPE_F32 : TYPE_I32, sum));
        }
    }
}

/* Two pairs of warps swap words, each pair at a barrier of its own. */
RIG_TEST(named_barriers) {
    rig->kernel.threads = 128;
    rig_store_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0), rig->thread);
    Block *arms[2];
    for (int i = 0; i < 2; i++) {
        block_open(rig->builder);
        DO(T_BARRIER, .mode = 1 + i, .immediate = 64);
        arms[i] = block_close(rig->builder);
    }
    emit_if(rig->builder, THREAD_BELOW(64), arms[0], arms[1]);
    rig_output(
        rig, 0, 1,
        rig_load_shared(rig, ALWAYS, rig_shared(rig, BINARY(T_XOR, rig->thread, I32(32)), 4, 0)));
    rig_run(rig);
    for (int thread = 0; thread < 128; thread++)
        assert_int_equal(rig->words[OUTPUT][thread], thread ^ 32);
}

/* A producer warp feeds two consumer warps through a buffer, 512 bytes at a time. */
static void check_pipeline(Rig *rig, int copy_bytes, bool fenced) {
    enum { STEPS = 9, SLOT = 512 };
    rig->kernel.threads = 96;
    rig->map = (EmuTensorMap){(uintptr_t)rig->words[INPUT], {RIG_WORDS}, {4}, {SLOT / 4}, 1, 0};
    Reg full = rig_mbarrier(rig, 1024, copy_bytes ? WARP_SIZE : 1),
        empty = rig_mbarrier(rig, 1032, 2);
    Reg lane = BINARY(T_AND, rig->thread, I32(31)), leader = BINARY(T_EQUAL, lane, I32(0));
    Reg sum = emit_variable(rig->builder, I32(0)), step = rig_begin_loop(rig, STEPS);
    Reg parity = BINARY(T_AND, step, I32(1));

    block_open(rig->builder);
    DO(T_MBARRIER_WAIT, OPERANDS(empty, BINARY(T_XOR, parity, I32(1))));
    if (copy_bytes) {
        Reg piece = BINARY(T_ADD, lane, BINARY(T_MULTIPLY, step, I32(WARP_SIZE)));
        for (int at = 0; at < 16; at += copy_bytes)
            DO(T_COPY_ASYNC, .immediate = copy_bytes,
               OPERANDS(ALWAYS, rig_shared(rig, lane, 16, at),
                        rig_global(rig, INPUT, piece, 16, at), ALWAYS));
        DO(T_COPY_ASYNC_ARRIVE, OPERANDS(full));
    } else {
        DO(T_MBARRIER_EXPECT, OPERANDS(leader, full, I32(SLOT)));
        DO(T_COPY_TENSOR, .mode = CACHE_EVICT_FIRST,
           OPERANDS(leader, rig_shared(rig, I32(0), 0, 0), rig_parameter(rig, MAP), full,
                    BINARY(T_MULTIPLY, step, I32(SLOT / 4))));
    }
    DO(T_SYNC_WARP);
    Block *producer = block_close(rig->builder);

    block_open(rig->builder);
    DO(T_MBARRIER_WAIT, OPERANDS(full, parity));
    emit_write(rig->builder, sum,
               BINARY(T_ADD, emit_read(rig->builder, sum),
                      rig_load_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0))));
    if (fenced)
        DO(T_PROXY_FENCE);
    DO(T_SYNC_WARP);
    DO(T_MBARRIER_ARRIVE, OPERANDS(leader, empty));
    emit_if(rig->builder, THREAD_BELOW(64), block_close(rig->builder), producer);
    rig_end_loop(rig);
    rig_output(rig, 0, 1, emit_read(rig->builder, sum));
    rig->ctas = 3;
    if (!copy_bytes && !fenced) {
        rig_expect_fault(rig, EMU_FAULT_PROXY_FENCE, 0, 0, "no proxy fence since it was read");
        return;
    }
    rig_run(rig);
    for (int thread = 0; thread < 64; thread++) {
        uint32_t expected = 0;
        for (int i = 0; i < STEPS; i++)
            expected += rig->words[INPUT][i * SLOT / 4 + thread];
        assert_int_equal(rig->words[OUTPUT][thread], expected);
    }
    rig_restart(rig);
}

RIG_TEST(pipelines) {
    check_pipeline(rig, 0, true);
    check_pipeline(rig, 0, false);
    for (int bytes = 4; bytes <= 16; bytes *= 2)
        check_pipeline(rig, bytes, false);
}

RIG_TEST(invalid_async_copies_write_zeros) {
    rig_store_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, 0), I32(-1));
    Reg done = rig_mbarrier(rig, 1024, WARP_SIZE), place = rig_shared(rig, rig->thread, 4, 0);
    Reg far = rig_global(rig, INPUT, rig->thread, 1 << 20, 0);
    DO(T_COPY_ASYNC, .immediate = 4, OPERANDS(THREAD_BELOW(2), place, far, THREAD_IS(0)));
    DO(T_COPY_ASYNC_ARRIVE, OPERANDS(done));
    DO(T_MBARRIER_WAIT, OPERANDS(done, I32(0)));
    rig_output(rig, 0, 1, rig_load_shared(rig, ALWAYS, place));
    rig_run(rig);
    assert_memory_equal(rig->words[OUTPUT], ((uint32_t[]){rig->words[INPUT][0], 0, UINT32_MAX}),
                        12);
}

/* The box hangs over two edges, its strides descend, and it lands off the swizzle's period. */
RIG_TEST(copies_tensors) {
    enum { START = 384, ROWS = 8 };
    for (uint32_t bytes = 16; bytes <= 128; bytes *= 2, rig_restart(rig)) {
        uint32_t width = bytes / 4;
        rig->map = (EmuTensorMap){
            (uintptr_t)rig->words[INPUT], {width + 2, 5, 3}, {4, 1024, 256}, {width, 4, 2}, 3,
            bytes > 16 ? bytes : 0};
        assert_null(emu_tensor_map_refusal(&rig->map));
        rig->kernel.threads = 256;
        Reg done = rig_mbarrier(rig, 0, 1), map = rig_parameter(rig, MAP);
        DO(T_PREFETCH_TENSOR_MAP, OPERANDS(THREAD_IS(0), map));
        DO(T_COPY_TENSOR, OPERANDS(THREAD_IS(0), rig_shared(rig, I32(0), 0, START), map, done,
                                   I32(4), I32(-1), I32(1)));
        DO(T_MBARRIER_EXPECT, OPERANDS(THREAD_IS(0), done, I32(ROWS * bytes)));
        DO(T_MBARRIER_WAIT, OPERANDS(done, I32(0)));
        rig_output(rig, 0, 1, rig_load_shared(rig, ALWAYS, rig_shared(rig, rig->thread, 4, START)));
        rig_run(rig);
        for (uint32_t i = 0; i < ROWS * width; i++) {
            uint32_t x = 4 + i % width, y = i / width % 4 - 1, z = 1 + i / width / 4,
                     at = START + 4 * i;
            at ^= (at >> 7 & (bytes / 16 - 1)) << 4;
            assert_int_equal(rig->words[OUTPUT][(at - START) / 4],
                             x < width + 2 && y < 5 ? rig->words[INPUT][x + 256 * y + 64 * z] : 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(integer_arithmetic),
        RIG_CASE(float_arithmetic),
        RIG_CASE(special_functions_flush_subnormals),
        RIG_CASE(approximate_instructions_err_to_both_sides_as_far_as_the_manual_allows),
        RIG_CASE(selects_and_signed_zeros),
        RIG_CASE(permutes_bytes),
        RIG_CASE(narrows_and_widens_pairs),
        RIG_CASE(rounds_to_bf16_as_the_folder_does),
        RIG_CASE(loops_branches_and_variables),
        RIG_CASE(loads_and_stores),
        RIG_CASE(fresh_memory_is_nan),
        RIG_CASE(adds_atomically),
        RIG_CASE(adds_atomically_in_shared_memory),
        RIG_CASE(forms_for_older_targets_and_overlapping_launches),
        RIG_CASE(atomics_and_global_waits),
        RIG_CASE(shuffles_and_ballots),
        RIG_CASE(loads_matrices),
        RIG_CASE(multiplies_matrices),
        RIG_CASE(named_barriers),
        RIG_CASE(pipelines),
        RIG_CASE(invalid_async_copies_write_zeros),
        RIG_CASE(copies_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
