/* The simplifications that vectorization and cheap addressing depend on. */
#include "tests/unit/thread_bench.h"

static Reg size(Bench *bench, int64_t divisor) {
    return bench_integer(bench, 0, EXTENT_LIMIT - 1, divisor);
}

static Reg below(Bench *bench, int64_t limit) {
    return bench_integer(bench, 0, limit - 1, 1);
}

static Reg number(Bench *bench, int64_t constant) {
    return int_constant(bench->builder, constant);
}

/* scale * large + small */
static Reg affine(Bench *bench, int64_t scale, Reg large, Reg small) {
    return int_add(bench->builder, int_scale(bench->builder, large, scale), small);
}

static Reg divide(Bench *bench, Reg reg, int64_t divisor) {
    return int_divide(bench->builder, reg, number(bench, divisor));
}

static Reg modulo(Bench *bench, Reg reg, int64_t divisor) {
    return int_modulo(bench->builder, reg, number(bench, divisor));
}

static void assert_distance(Bench *bench, Reg left, Reg right, int64_t expected) {
    int64_t distance = 0;
    assert_true(int_distance(bench->builder, left, right, &distance));
    assert_int_equal(distance, expected);
}

static void equal_forms_are_one_register(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg a = size(bench, 1), b = size(bench, 1), c = below(bench, 32);
    assert_int_equal(int_add(builder, int_offset(builder, c, 3), affine(bench, 2, a, b)),
                     int_offset(builder, int_add(builder, affine(bench, 2, a, c), b), 3));
    assert_int_equal(int_subtract(builder, int_add(builder, a, b), a), b);
    assert_int_equal(int_multiply(builder, int_scale(builder, a, -6), int_scale(builder, b, -2)),
                     int_multiply(builder, b, int_scale(builder, a, 12)));
    assert_int_equal(bench_integer(bench, 5, 5, 1), number(bench, 5));
}

static void addresses_are_aligned_neighbours_with_the_constant_last(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg base = bench_integer(bench, 0, (int64_t)1 << 56, 16), stride = size(bench, 8);
    Reg row = size(bench, 1), warp = below(bench, 4), lane = below(bench, 32), addresses[2][8];
    for (int i = 0; i < 16; i++) {
        Reg column =
            int_offset(builder, int_scale(builder, affine(bench, 32, warp, lane), 8), i % 8);
        Reg start = int_multiply(builder, int_offset(builder, row, i / 8), stride);
        addresses[i / 8][i % 8] = affine(bench, 2, int_add(builder, start, column), base);
        assert_distance(bench, addresses[i / 8][i % 8], addresses[i / 8][0], 2 * (i % 8));
    }
    assert_int_equal(int_facts(builder, addresses[1][0]).divisor, 16);
    assert_int_equal(int_subtract(builder, addresses[1][0], addresses[0][0]),
                     int_scale(builder, stride, 2));
    const Instruction *last = reg_made_by(builder, addresses[0][3], T_ADD);
    assert_int_equal(last->operands[0], addresses[0][0]);
    assert_true(reg_equals(builder, last->operands[1], 6));
    /* The warp and the lane are summed in 32 bits, and widened once. */
    assert_int_equal(
        bench_cost(bench, affine(bench, 16, lane, affine(bench, 512, warp, base)), T_ZERO_EXTEND),
        1);
}

static void sums_of_many_atoms_keep_their_neighbours(void **state) {
    Bench *bench = *state;
    Reg sum = number(bench, 0), next = number(bench, 4);
    for (int i = 0; i < 2 * MAX_TERMS + 1; i++) {
        Reg atom = size(bench, 8);
        sum = int_add(bench->builder, sum, atom);
        next = int_add(bench->builder, next, atom);
    }
    assert_distance(bench, next, sum, 4);
    assert_int_equal(int_facts(bench->builder, sum).divisor, 8);
}

static void assumptions_reach_later_code(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg a = bench_input(bench, REG_I64), b = bench_input(bench, REG_I64), n = size(bench, 1);
    Reg sum = int_assume(builder, int_add(builder, a, b), (Facts){0, 1000, 8});
    assert_int_equal(reg_type(builder, sum), REG_I32);
    assert_int_equal(int_add(builder, b, a), sum);
    assert_int_equal(int_facts(builder, int_scale(builder, sum, 3)).divisor, 24);

    int_assume(builder, affine(bench, 2, n, number(bench, -16)), (Facts){0, 100, 8});
    Facts facts = int_facts(builder, n);
    assert_true(facts.low == 8 && facts.high == 56 && facts.divisor == 4);
}

static void small_remainders_leave_divisions(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg a = size(bench, 1), r = below(bench, 16), whole = int_scale(builder, a, 16);
    Reg sum = int_add(builder, whole, r);
    assert_int_equal(divide(bench, sum, 16), a);
    assert_int_equal(modulo(bench, sum, 16), r);
    assert_int_equal(divide(bench, sum, 64), divide(bench, whole, 64));
    assert_int_equal(divide(bench, sum, 48), divide(bench, a, 3));
    assert_distance(bench, modulo(bench, int_offset(builder, whole, 3), 128),
                    modulo(bench, whole, 128), 3);
    assert_int_equal(int_shift_right(builder, sum, number(bench, 4)), a);
    assert_int_equal(int_bitwise(builder, T_AND, sum, number(bench, 15)), r);
    assert_int_equal(int_bitwise(builder, T_AND, sum, number(bench, -16)), whole);
    assert_int_equal(int_bitwise(builder, T_OR, whole, r), sum);
    assert_distance(bench,
                    int_bitwise(builder, T_XOR, int_offset(builder, whole, 7), number(bench, 5)),
                    whole, 2);

    Reg multiple = size(bench, 16);
    assert_int_equal(modulo(bench, int_add(builder, multiple, r), 16), r);
    assert_int_equal(int_divide_up(builder, multiple, number(bench, 16)),
                     divide(bench, multiple, 16));
    assert_distance(bench, int_bitwise(builder, T_XOR, int_offset(builder, whole, 6), multiple),
                    int_bitwise(builder, T_XOR, whole, multiple), 6);

    Reg period = bench_integer(bench, 16, 1 << 20, 16);
    assert_int_equal(int_divide(builder, sum, multiple), int_divide(builder, whole, multiple));
    assert_int_equal(int_modulo(builder, sum, period),
                     int_add(builder, int_modulo(builder, whole, period), r));
}

static void divisions_take_the_cheapest_instructions(void **state) {
    Bench *bench = *state;
    Reg n = size(bench, 1), any = bench_input(bench, REG_I64);
    assert_int_equal(bench_cost(bench, divide(bench, any, 8), T_OPCODE_COUNT), 1);
    assert_int_equal(bench_cost(bench, divide(bench, n, 7), T_OPCODE_COUNT), 1);
    assert_non_null(reg_made_by(bench->builder, modulo(bench, n, 8), T_AND));
    Reg remainder = int_modulo(bench->builder, n, bench_integer(bench, 1, 1 << 20, 1));
    assert_non_null(reg_made_by(bench->builder, remainder, T_REMAINDER));
    assert_int_equal(reg_type(bench->builder, remainder), REG_I32);
}

static void bounds_checks_of_a_vector_are_one_condition(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg n = size(bench, 8), zero = number(bench, 0);
    Reg starts[] = {int_scale(builder, below(bench, 1 << 20), 8),
                    int_scale(builder, bench_input(bench, REG_I32), 8),
                    bench_integer(bench, -800, 800, 8)};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        Reg less = int_less(builder, starts[i], n),
            within = int_within(builder, starts[i], zero, n);
        for (int k = 1; k < 8; k++) {
            Reg element = int_offset(builder, starts[i], k);
            assert_int_equal(int_less(builder, element, n), less);
            assert_int_equal(int_within(builder, element, zero, n), within);
        }
        assert_int_not_equal(int_less(builder, int_offset(builder, starts[i], 8), n), less);
        assert_true(i ? reg_made_by(builder, within, T_LESS_UNSIGNED) != NULL : within == less);
    }
}

static void a_vector_is_tested_at_its_ends(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg start = size(bench, 8), low = size(bench, 1), high = size(bench, 1);
    Reg above[8], under[8], inside[8];
    for (int k = 0; k < 8; k++) {
        above[k] = int_less_equal(builder, low, int_offset(builder, start, k));
        under[k] = int_less(builder, int_offset(builder, start, k), high);
        inside[k] = emit_and(builder, above[k], under[k]);
    }
    Agreement agreement = int_agreement(builder, inside, 8);
    assert_int_equal(agreement.all, emit_and(builder, above[0], under[7]));
    assert_int_equal(agreement.some, emit_and(builder, under[0], above[7]));

    agreement = int_agreement(builder, (Reg[]){above[0], under[0]}, 2);
    assert_int_equal(agreement.all, inside[0]);
    assert_true(reg_equals(builder, agreement.some, true));
}

static void ranges_decide_comparisons_and_extrema(void **state) {
    Bench *bench = *state;
    Builder *builder = bench->builder;
    Reg n = size(bench, 12), lane = below(bench, 32), later = int_add(builder, n, lane);
    assert_true(reg_equals(builder, int_less_equal(builder, n, later), true));
    assert_true(
        reg_equals(builder, int_within(builder, later, n, int_offset(builder, n, 32)), true));
    assert_true(reg_equals(builder, int_equal(builder, n, number(bench, 30)), false));
    assert_int_equal(int_min(builder, later, n), n);
    assert_int_equal(int_max(builder, later, n), later);
    assert_int_equal(int_facts(builder, int_min(builder, n, size(bench, 8))).divisor, 4);

    Reg any = bench_input(bench, REG_I64);
    assert_false(
        reg_is_constant(builder, int_less(builder, any, int_offset(builder, any, 1)), NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(equal_forms_are_one_register),
        BENCH_TEST(addresses_are_aligned_neighbours_with_the_constant_last),
        BENCH_TEST(sums_of_many_atoms_keep_their_neighbours),
        BENCH_TEST(assumptions_reach_later_code),
        BENCH_TEST(small_remainders_leave_divisions),
        BENCH_TEST(divisions_take_the_cheapest_instructions),
        BENCH_TEST(bounds_checks_of_a_vector_are_one_condition),
        BENCH_TEST(a_vector_is_tested_at_its_ends),
        BENCH_TEST(ranges_decide_comparisons_and_extrema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
