/* The index IR: element types, the operations, the builder, the verifier and the printers. */
#include "ir/index/build.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

enum { TASK, RAGGED, PLAIN, CHUNK };

static const Type narrow_floats[] = {TYPE_F8E4M3, TYPE_F8E5M2, TYPE_F16, TYPE_BF16};

static void add_index(Program *program, const char *name, IndexKind kind, const Value *high) {
    LIST_PUSH(program->arena, program->indices,
              (Index){name, NOWHERE, kind, value_integer(program, 0), high, .axis = RAGGED});
}

/* A task index b, an axis t that runs up to b, an axis d, and a chunk of t. */
static int set_up(void **state) {
    Program *program = program_create(test_calloc(1, sizeof(Arena)), "sample");
    program->tasks = INDEX_BIT(TASK);
    add_index(program, "b", INDEX_TASK, value_integer(program, 8));
    add_index(program, "t", INDEX_AXIS, value_index(program, TASK));
    add_index(program, "d", INDEX_AXIS, value_integer(program, 4));
    add_index(program, "t", INDEX_CHUNK, value_index(program, TASK));
    *state = program;
    return 0;
}

static int tear_down(void **state) {
    Arena *arena = ((Program *)*state)->arena;
    arena_free(arena);
    test_free(arena);
    return 0;
}

static float rounded(Type type, float real) {
    return type_cast(type, TYPE_F32, (Number){.real = real}).real;
}

static void every_bit_pattern_survives_decoding(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++) {
        Type type = narrow_floats[i];
        for (uint64_t bits = 0; bits < 1U << 8 * type_bytes(type); bits++)
            assert_int_equal(type_encode(type, type_decode(type, bits)), bits);
    }
}

static void floats_round_to_nearest_even(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++) {
        Type type = narrow_floats[i];
        for (uint64_t bits = 0; isfinite(type_decode(type, bits + 1).real); bits++) {
            float low = type_decode(type, bits).real;
            float high = type_decode(type, bits + 1).real;
            float middle = (float)(((double)low + high) / 2);
            assert_true(rounded(type, middle) == (bits % 2 ? high : low));
            assert_true(rounded(type, nextafterf(middle, 0)) == low);
            assert_true(rounded(type, -nextafterf(middle, INFINITY)) == -high);
        }
    }
}

static void formats_have_their_known_extremes(void **state) {
    (void)state;
    assert_true(type_decode(TYPE_F16, 0x3c00).real == 1);
    assert_true(type_decode(TYPE_F16, 1).real == 0x1p-24F);
    assert_true(type_decode(TYPE_F8E4M3, 1).real == 0x1p-9F);
    assert_true(type_decode(TYPE_F8E5M2, 1).real == 0x1p-16F);
    assert_true(rounded(TYPE_F16, 65519) == 65504);
    assert_true(rounded(TYPE_F16, 65520) == INFINITY);
    assert_true(rounded(TYPE_F8E4M3, 1e9F) == 448);
    assert_true(rounded(TYPE_F8E4M3, -INFINITY) == -448);
    assert_true(rounded(TYPE_F8E5M2, INFINITY) == 57344);
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++)
        assert_true(isnan(rounded(narrow_floats[i], type_decode(TYPE_F32, 0x7f800001).real)));
}

static void integer_casts_saturate_floats_and_wrap_integers(void **state) {
    (void)state;
    static const struct {
        Type type;
        float real;
        int64_t integer;
    } cases[] = {{TYPE_I8, -2.9F, -2},
                 {TYPE_I8, 300, 127},
                 {TYPE_U8, -1, 0},
                 {TYPE_I32, NAN, 0},
                 {TYPE_I32, 3e9F, INT32_MAX},
                 {TYPE_I64, 0x1p63F, INT64_MAX},
                 {TYPE_I64, -INFINITY, INT64_MIN},
                 {TYPE_BOOL, 0.5F, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            type_cast(cases[i].type, TYPE_F32, (Number){.real = cases[i].real}).integer,
            cases[i].integer);
    assert_int_equal(type_cast(TYPE_I8, TYPE_I64, (Number){.integer = 200}).integer, -56);
    assert_int_equal(type_cast(TYPE_U8, TYPE_I32, (Number){.integer = -1}).integer, 255);
    assert_int_equal(type_cast(TYPE_BOOL, TYPE_I64, (Number){.integer = 256}).integer, 1);
}

static void integer_operations_are_total(void **state) {
    Program *program = *state;
    static const int64_t cases[][4] = {
        {OP_FLOOR_DIVIDE, -7, 2, -4},
        {OP_FLOOR_DIVIDE, 7, 0, 0},
        {OP_FLOOR_DIVIDE, INT64_MIN, -1, INT64_MIN},
        {OP_MODULO, -7, 2, 1},
        {OP_MODULO, 7, -2, -1},
        {OP_MODULO, 7, 0, 0},
        {OP_MODULO, INT64_MIN, -1, 0},
        {OP_SHIFT_LEFT, 1, 64, 0},
        {OP_SHIFT_RIGHT, -8, 1, -4},
        {OP_SHIFT_RIGHT, -8, -1, -1},
        {OP_ADD, INT64_MAX, 1, INT64_MIN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_ptr_equal(value_binary(program, (Op)cases[i][0], value_integer(program, cases[i][1]),
                                      value_integer(program, cases[i][2])),
                         value_integer(program, cases[i][3]));
}

static void float_operations_follow_numpy(void **state) {
    Program *program = *state;
    static const struct {
        Op op;
        float left, right, result;
    } cases[] = {{OP_MAX, NAN, 2, 2},
                 {OP_MIN, 2, NAN, 2},
                 {OP_MAX, -0.0F, 0, 0},
                 {OP_MIN, 0, -0.0F, -0.0F},
                 {OP_MODULO, -1, 3, 2},
                 {OP_FLOOR_DIVIDE, 1, 0.1F, 9},
                 {OP_FLOOR_DIVIDE, -1, 0, -INFINITY}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_ptr_equal(value_binary(program, cases[i].op, value_real(program, cases[i].left),
                                      value_real(program, cases[i].right)),
                         value_real(program, cases[i].result));
    assert_ptr_equal(value_unary(program, OP_ROUND, value_real(program, 2.5F)),
                     value_real(program, 2));
}

static void only_integers_have_identities(void **state) {
    Program *program = *state;
    const Value *index = value_index(program, PLAIN);
    const Value *real = value_cast(program, TYPE_F32, index);
    const Value *zero = value_integer(program, 0);
    assert_ptr_equal(value_binary(program, OP_ADD, zero, index), index);
    assert_ptr_equal(value_binary(program, OP_SUBTRACT, index, index), zero);
    assert_int_equal(value_binary(program, OP_SUBTRACT, zero, index)->op, OP_SUBTRACT);
    assert_int_equal(value_binary(program, OP_ADD, real, value_real(program, 0))->op, OP_ADD);
    assert_int_equal(value_binary(program, OP_EQUAL, real, real)->op, OP_EQUAL);
}

static void equal_content_is_one_value(void **state) {
    Program *program = *state;
    const Value *first = value_integer(program, 1000);
    for (int64_t i = 0; i < 5000; i++)
        value_integer(program, i);
    assert_ptr_equal(value_integer(program, 1000), first);
    assert_ptr_not_equal(value_real(program, 0), value_real(program, -0.0F));
    Number dirty = {.integer = -1};
    dirty.real = 1;
    assert_ptr_equal(value_constant(program, TYPE_F32, dirty), value_real(program, 1));
}

static void a_reduction_varies_with_its_bounds(void **state) {
    Program *program = *state;
    const Value *term =
        value_binary(program, OP_ADD, value_index(program, RAGGED), value_index(program, PLAIN));
    const Value *sum = value_reduce(program, OP_SUM, INDEX_BIT(RAGGED), term);
    assert_int_equal(sum->free, INDEX_BIT(TASK) | INDEX_BIT(PLAIN));
    assert_false(sum->transient);
    assert_int_equal(value_reduce(program, OP_CUMSUM, INDEX_BIT(PLAIN), term)->free, term->free);
    assert_true(
        value_reduce(program, OP_SUM, INDEX_BIT(CHUNK), value_index(program, CHUNK))->transient);
}

static void a_copy_leaves_the_original_alone(void **state) {
    Program *program = *state;
    size_t count = program->values.count;
    Program *copy = program_copy(program);
    copy->indices.items[PLAIN].name = "renamed";
    add_index(copy, "extra", INDEX_AXIS, value_integer(copy, 77));
    assert_ptr_equal(value_index(copy, TASK), value_index(program, TASK));
    assert_int_equal(program->values.count, count);
    assert_int_equal(program->indices.count, CHUNK + 1);
    assert_string_equal(program->indices.items[PLAIN].name, "d");
    assert_ptr_not_equal(value_integer(program, 77), value_integer(copy, 77));
}

static void the_verifier_finds_mixed_types(void **state) {
    Program *program = *state;
    Diagnostics diagnostics = {.arena = program->arena};
    assert_true(program_verify(program, &diagnostics));
    value_binary(program, OP_ADD, value_index(program, PLAIN), value_real(program, 1));
    assert_false(program_verify(program, &diagnostics));
    assert_int_equal(diagnostics.list.items[0].severity, SEVERITY_INTERNAL);
    assert_string_equal(diagnostics.list.items[0].message, "index IR: 'add' is ill-typed");
}

static void expressions_keep_the_brackets_that_matter(void **state) {
    Program *program = *state;
    const Value *b = value_index(program, TASK);
    const Value *d = value_index(program, PLAIN);
    const Value *product =
        value_binary(program, OP_MULTIPLY, value_binary(program, OP_ADD, b, d), d);
    const Value *whole =
        value_binary(program, OP_SUBTRACT, product, value_binary(program, OP_SUBTRACT, b, d));
    Text text = {.arena = program->arena};
    value_print(program, value_reduce(program, OP_SUM, INDEX_BIT(PLAIN), whole), &text);
    assert_string_equal(text_string(&text), "sum(d: (b + d) * d - (b - d))");
}

static void printing_a_shared_graph_stays_short(void **state) {
    Program *program = *state;
    const Value *value = value_index(program, TASK);
    for (int i = 0; i < 200; i++)
        value = value_binary(program, OP_MULTIPLY, value, value);
    program->indices.items[PLAIN].high = value;
    Text expression = {.arena = program->arena};
    Text listing = {.arena = program->arena};
    value_print(program, value, &expression);
    program_print(program, &listing);
    assert_non_null(strstr(text_string(&expression), "..."));
    assert_in_range(expression.length, 1, 4000);
    assert_non_null(strstr(text_string(&listing), "%200: i64[b] = multiply %199, %199\naxis d"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_bit_pattern_survives_decoding),
        TEST(floats_round_to_nearest_even),
        TEST(formats_have_their_known_extremes),
        TEST(integer_casts_saturate_floats_and_wrap_integers),
        TEST(integer_operations_are_total),
        TEST(float_operations_follow_numpy),
        TEST(only_integers_have_identities),
        TEST(equal_content_is_one_value),
        TEST(a_reduction_varies_with_its_bounds),
        TEST(a_copy_leaves_the_original_alone),
        TEST(the_verifier_finds_mixed_types),
        TEST(expressions_keep_the_brackets_that_matter),
        TEST(printing_a_shared_graph_stays_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
