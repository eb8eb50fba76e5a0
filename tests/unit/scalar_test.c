/* Every elementwise operation and cast against the reference's op_evaluate, and what packing costs.
 */
#include "compiler/scalar/scalar.h"
#include "ir/index/build.h"
#include "ir/thread/opcode.h"
#include "tests/unit/thread_bench.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* With and without instructions for 8-bit floats. */
static const char *const target_names[] = {"sm_90a", "sm_80"};

static const float special_reals[] = {
    0,     1,      2,       3,       0.5F,     0.25F, 0.1F,    1.5F,    2.5F,      0.75F, 1.25F,
    127,   128,    255,     256,     448,      464,   480,     57344,   61440,     65504, 65520,
    1e-3F, 1e-40F, FLT_MIN, FLT_MAX, INFINITY, NAN,   0x1p31F, 0x1p63F, 0x1p-149F, 1e10F, 0x1p24F};

enum { SPECIAL_COUNT = 2 * COUNT_OF(special_reals) };

static float special_real(size_t i) {
    return i & 1 ? -special_reals[i / 2] : special_reals[i / 2];
}

static float uniform(uint64_t *random, double low, double high) {
    return (float)(low + (high - low) * 0x1p-64 * (double)next_random(random));
}

/* One operation, from the bits of its operands in memory to those of its result. */
typedef struct {
    Bench *bench;
    Value operand, value;
    const Value *operands[2];
    Reg words[2];
} Circuit;

static Reg input_element(Bench *bench, Type type) {
    Reg words[2], element;
    words[0] = bench_input(bench, REG_I32);
    words[1] = bench_input(bench, REG_I32);
    scalar_unpack(bench->builder, type, words, 1, &element);
    return element;
}

static void circuit_build(Circuit *circuit, const char *target, Op op, Type to, Type from) {
    int count = op_info(op)->operand_count;
    *circuit = (Circuit){
        bench_create(target), .operand = {.type = from},
        .value = {.op = op, .type = to, .operand_count = count, .operands = circuit->operands},
        .operands = {&circuit->operand, &circuit->operand}};
    Reg operands[2] = {0};
    for (int i = 0; i < count; i++)
        operands[i] = input_element(circuit->bench, from);
    Reg result = scalar_apply(circuit->bench->builder, op, to, from, operands);
    scalar_pack(circuit->bench->builder, to, &result, 1, circuit->words);
}

static uint64_t circuit_run(Circuit *circuit, uint64_t left, uint64_t right) {
    Bench *bench = circuit->bench;
    const uint64_t operands[] = {left, right};
    for (int i = 0; i < 4; i++)
        bench->arguments[i] = (int64_t)(operands[i / 2] >> (i % 2 * 32));
    bench_run(bench);
    return (uint32_t)bench->values[circuit->words[0]] | (uint64_t)bench->values[circuit->words[1]]
                                                            << 32;
}

static bool same_number(Type type, uint64_t bits, Number expected) {
    if (type_is_float(type) && isnan(expected.real))
        return isnan(type_decode(type, bits).real);
    /* An i4 fills its byte with its sign. */
    return bits == type_encode(type == TYPE_I4 ? TYPE_I8 : type, expected);
}

/* No tf32 has any of its lowest 13 bits set. */
static uint64_t held_as(Type type, uint64_t bits) {
    return type == TYPE_TF32 ? bits >> 13 << 13 : bits;
}

/* A tolerance is relative. tests/language/test_accuracy.py holds each function to its own. */
static void circuit_check(Circuit *circuit, uint64_t left, uint64_t right, double tolerance) {
    Type from = circuit->operand.type, to = circuit->value.type;
    left = held_as(from, left);
    Number expected =
        op_evaluate(&circuit->value, (Number[]){type_decode(from, left), type_decode(from, right)});
    uint64_t bits = circuit_run(circuit, left, right);
    if (same_number(to, bits, expected))
        return;
    if (tolerance > 0 && isfinite(expected.real) && expected.real != 0 &&
        fabs((double)real_of_bits((int64_t)bits) - expected.real) <=
            tolerance * fabsf(expected.real) + 2 * FLT_TRUE_MIN)
        return;
    fail_msg("%s of %s %#" PRIx64 ", %#" PRIx64 " on %s: %s %#" PRIx64 ", not %#" PRIx64,
             op_name(circuit->value.op), type_name(from), left, right,
             circuit->bench->kernel.target->name, type_name(to), bits, type_encode(to, expected));
}

static void check_reals(Circuit *circuit, float left, float right, double tolerance) {
    circuit_check(circuit, bits_of_real(left), bits_of_real(right), tolerance);
}

static void check_conversion(const char *target, Op op, Type to, Type from) {
    Circuit circuit;
    circuit_build(&circuit, target, op, to, from);
    uint64_t random = 0;
    /* These bit patterns include every byte, and the ties of each narrower float. */
    for (uint64_t bits = 0; bits < 0x10000;
         bits += type_bytes(from) == 1 && bits > 0xff ? 257 : 1) {
        if (type_bytes(from) <= 2) {
            circuit_check(&circuit, bits, 0, 0);
        } else if (bits % 8 == 0) {
            for (int nudge = -1; nudge <= 1; nudge++)
                circuit_check(&circuit, (bits << 16) + nudge, 0, 0);
            circuit_check(&circuit, next_random(&random) << 12, 0, 0);
            circuit_check(&circuit, (int64_t)next_random(&random) >> (bits / 8 % 64), 0, 0);
        }
    }
    for (size_t i = 0; from == TYPE_F32 && i < SPECIAL_COUNT; i++)
        check_reals(&circuit, special_real(i), 0, 0);
    bench_destroy(circuit.bench);
}

static void casts_are_exact(void **state) {
    (void)state;
    for (Type from = 0; from < TYPE_COUNT; from++)
        for (Type to = 0; to < TYPE_COUNT; to++) {
            check_conversion(target_names[0], OP_CAST, to, from);
            if (type_bytes(from) == 1 || (type_bytes(to) == 1 && type_is_float(to)))
                check_conversion(target_names[1], OP_CAST, to, from);
            if (type_bits(to) == type_bits(from))
                check_conversion(target_names[0], OP_BITCAST, to, from);
        }
}

static void float_operations_match_the_reference(void **state) {
    (void)state;
    static const struct {
        Op op;
        double tolerance;
    } cases[] = {
        {OP_EQUAL, 0},      {OP_NOT_EQUAL, 0}, {OP_LESS, 0},
        {OP_LESS_EQUAL, 0}, {OP_ADD, 0},       {OP_SUBTRACT, 0},
        {OP_MULTIPLY, 0},   {OP_NEGATE, 0},    {OP_ABS, 0},
        {OP_MAX, 0},        {OP_MIN, 0},       {OP_DIVIDE, 0},
        {OP_MODULO, 0},     {OP_FLOOR, 0},     {OP_CEIL, 0},
        {OP_ROUND, 0},      {OP_SQRT, 0},      {OP_RSQRT, 2e-7},
        {OP_EXP2, 2e-7},    {OP_EXP, 5e-7},    {OP_SIGMOID, 5e-7},
        {OP_LOG, 5e-7},     {OP_LOG2, 5e-7},   {OP_LOG1P, 5e-7},
        {OP_TANH, 5e-7},    {OP_ERF, 3e-7},    {OP_POW, 6e-7},
        {OP_SIN, 3e-7},     {OP_COS, 3e-7},    {OP_FLOOR_DIVIDE, 3e-7},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Circuit circuit;
        Op op = cases[i].op;
        circuit_build(&circuit, "sm_90a", op, op_is_comparison(op) ? TYPE_BOOL : TYPE_F32,
                      TYPE_F32);
        uint64_t random = 0;
        for (size_t j = 0; j < 40000; j++) {
            float x = real_of_bits((int64_t)next_random(&random));
            float y = real_of_bits((int64_t)next_random(&random));
            if (j < (size_t)SPECIAL_COUNT * SPECIAL_COUNT) {
                x = special_real(j % SPECIAL_COUNT);
                y = special_real(j / SPECIAL_COUNT);
            } else if (j % 4) {
                x = ldexpf(uniform(&random, -2, 2), j % 4 == 1 ? 0 : (int)(j % 21));
                y = uniform(&random, -8, 8) * (j % 4 == 1 ? 30.0F : 1.0F);
            }
            check_reals(&circuit, x, y, cases[i].tolerance);
        }
        bench_destroy(circuit.bench);
    }
}

static void floor_division_is_exact_where_a_float_can_be(void **state) {
    (void)state;
    Circuit circuit;
    circuit_build(&circuit, "sm_90a", OP_FLOOR_DIVIDE, TYPE_F32, TYPE_F32);
    uint64_t random = 0;
    for (int i = 0; i < 20000; i++) {
        float y = uniform(&random, -9, 9);
        float quotient = roundf(ldexpf(uniform(&random, -1, 1), i % 24));
        check_reals(&circuit, quotient * y, y, 0);
    }
    bench_destroy(circuit.bench);
}

enum { MOST_ELEMENTS = 7, MOST_WORDS = 2 * MOST_ELEMENTS };

/* Unpacks, shuffles, masks, casts and packs a few elements, each step at random. */
static void check_random_packing(uint64_t random, Type to, Type from) {
    Bench *bench = bench_create(target_names[next_random(&random) % 2]);
    Builder *builder = bench->builder;
    Reg words[MOST_WORDS], elements[MOST_ELEMENTS], cast[MOST_ELEMENTS], conditions[2];
    uint8_t memory[4 * MOST_WORDS], expected[4 * MOST_WORDS] = {0};
    for (int i = 0; i < MOST_WORDS + 2; i++) {
        bench->arguments[i] = (int64_t)(next_random(&random) & (i < MOST_WORDS ? UINT32_MAX : 1));
        if (i < MOST_WORDS)
            words[i] = bench_input(bench, REG_I32);
        else
            conditions[i - MOST_WORDS] = bench_input(bench, REG_BOOL);
    }
    for (int i = 0; i < MOST_WORDS; i++)
        bench->arguments[i] = (int64_t)held_as(from, (uint64_t)bench->arguments[i]);
    for (size_t i = 0; i < sizeof memory; i++)
        memory[i] = (uint8_t)(bench->arguments[i / 4] >> (i % 4 * 8));
    scalar_unpack(builder, from, words, MOST_ELEMENTS, elements);

    int count = 1 + (int)(next_random(&random) % MOST_ELEMENTS), size = type_bytes(to);
    uint64_t style = next_random(&random);
    for (int i = 0; i < count; i++) {
        int source = style & 1 ? i : (int)(next_random(&random) % MOST_ELEMENTS);
        int mask = style & 2 ? 2 : (int)((style & 4 ? style >> 8 : next_random(&random)) % 3);
        uint64_t bits = 0;
        memcpy(&bits, &memory[source * type_bytes(from)], type_bytes(from));
        Reg element = elements[source];
        if (mask < 2) {
            Reg zero = scalar_constant(builder, from, (Number){0});
            Reg operands[] = {conditions[mask], mask ? zero : element, mask ? element : zero};
            element = scalar_apply(builder, OP_SELECT, from, from, operands);
            bits = bench->arguments[MOST_WORDS + mask] == mask ? 0 : bits;
        }
        cast[i] = scalar_apply(builder, OP_CAST, to, from, &element);
        bits = type_encode(to, type_cast(to, from, type_decode(from, bits)));
        memcpy(&expected[i * size], &bits, size);
    }

    scalar_pack(builder, to, cast, count, words);
    bench_run(bench);
    int bytes = (count * size + 3) / 4 * 4;
    for (int i = 0; i < bytes; i++)
        memory[i] = (uint8_t)(bench->values[words[i / 4]] >> (i % 4 * 8));
    for (int i = 0; i < bytes; i += size) {
        uint64_t bits = 0, wanted = 0;
        memcpy(&bits, &memory[i], size);
        memcpy(&wanted, &expected[i], size);
        assert_true(same_number(to, bits, type_decode(to, wanted)));
    }
    bench_destroy(bench);
}

static void packing_keeps_every_element(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < (uint64_t)40 * TYPE_COUNT * TYPE_COUNT; seed++)
        check_random_packing(seed << 32, seed % TYPE_COUNT, seed / TYPE_COUNT % TYPE_COUNT);
}

/* The instructions that give the first word of `to` from words of `from`. */
static int conversion_cost(Type to, Type from) {
    Bench *bench = bench_create("sm_90a");
    Reg words[4], elements[4];
    for (int i = 0; i < 4; i++)
        words[i] = bench_input(bench, REG_I32);
    scalar_unpack(bench->builder, from, words, 4, elements);
    for (int i = 0; i < 4; i++)
        elements[i] = scalar_apply(bench->builder, OP_CAST, to, from, &elements[i]);
    scalar_pack(bench->builder, to, elements, 4, words);
    int cost = bench_cost(bench, words[0], T_OPCODE_COUNT) - bench_cost(bench, words[0], T_BITCAST);
    bench_destroy(bench);
    return cost;
}

static void conversions_of_words_are_short(void **state) {
    (void)state;
    for (Type type = TYPE_I8; type < ARGUMENT_TYPE_COUNT; type++)
        if (type != TYPE_I64)
            assert_int_equal(conversion_cost(type, type), 0);
    assert_int_equal(conversion_cost(TYPE_F32, TYPE_BF16), 1);
    assert_int_equal(conversion_cost(TYPE_BF16, TYPE_F32), 1);
    assert_int_equal(conversion_cost(TYPE_F8E4M3, TYPE_F32), 3);
    assert_int_equal(conversion_cost(TYPE_F16, TYPE_F8E5M2), 1);
    assert_int_equal(conversion_cost(TYPE_F16, TYPE_F8E4M3), 2);
    assert_int_equal(conversion_cost(TYPE_BF16, TYPE_F8E4M3), 2);
    assert_int_equal(conversion_cost(TYPE_BF16, TYPE_U8), 5);
    assert_int_equal(conversion_cost(TYPE_BF16, TYPE_I8), 4);
}

static void halves_are_moved_and_masked_by_the_word(void **state) {
    (void)state;
    Bench *bench = bench_create("sm_90a");
    Builder *builder = bench->builder;
    Reg words[2], halves[4], word, conditions[2];
    for (int i = 0; i < 2; i++) {
        words[i] = bench_input(bench, REG_I32);
        conditions[i] = bench_input(bench, REG_BOOL);
    }
    scalar_unpack(builder, TYPE_BF16, words, 4, halves);
    scalar_pack(builder, TYPE_BF16, &halves[1], 2, &word);
    assert_int_equal(bench_cost(bench, word, T_OPCODE_COUNT), 1);

    for (int i = 0; i < 4; i++)
        halves[i] = emit_select(builder, conditions[i % 2], halves[i], emit_i32(builder, 0));
    Reg masked[2];
    scalar_pack(builder, TYPE_BF16, halves, 4, masked);
    const Instruction *first = reg_made_by(builder, masked[0], T_AND);
    assert_non_null(first);
    assert_int_equal(first->operands[0], words[0]);
    assert_int_equal(masked[1], emit_and(builder, words[1], first->operands[1]));
    bench_destroy(bench);
}

static void bytes_are_added_inside_their_word(void **state) {
    (void)state;
    const Type types[] = {TYPE_I8, TYPE_U8};
    uint64_t random = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        Type type = types[i / 2];
        Bench *bench = bench_create(target_names[i % 2]);
        Reg condition = bench_input(bench, REG_BOOL), address = bench_input(bench, REG_I64);
        scalar_add_atomically(
            bench->builder, type, condition, address, input_element(bench, type),
            (Extent){int_constant(bench->builder, 0), int_constant(bench->builder, 1000)});
        for (int run = 0; run < 1000; run++) {
            uint32_t before = (uint32_t)next_random(&random), shift = 8 * (run % 4);
            bench->memory = (int32_t)before;
            bench->arguments[0] = run % 5;
            bench->arguments[1] = run;
            bench->arguments[2] = (uint8_t)next_random(&random);
            bench_run(bench);

            Number sum = type_decode(type, before >> shift);
            Number addend = type_decode(type, run % 5 ? bench->arguments[2] : 0);
            sum.integer += addend.integer;
            assert_true(same_number(type, (uint8_t)((uint32_t)bench->memory >> shift), sum));
            assert_int_equal(((uint32_t)bench->memory ^ before) & ~(0xffU << shift), 0);
        }
        bench_destroy(bench);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts_are_exact),
        cmocka_unit_test(float_operations_match_the_reference),
        cmocka_unit_test(floor_division_is_exact_where_a_float_can_be),
        cmocka_unit_test(packing_keeps_every_element),
        cmocka_unit_test(conversions_of_words_are_short),
        cmocka_unit_test(halves_are_moved_and_masked_by_the_word),
        cmocka_unit_test(bytes_are_added_inside_their_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
