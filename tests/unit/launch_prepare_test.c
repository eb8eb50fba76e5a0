/* The metadata, and the half of a launch that needs no GPU. */
#include "compiler/driver/driver.h"
#include "tests/unit/launch_sample.h"

#include "ir/eval/random.h"
#include "ir/index/build.h"
#include "runtime/expression.h"
#include "runtime/number.h"
#include "runtime/overlap.h"

#include <math.h>
#include <string.h>

enum { SMS = 132 };

static DfcStatus prepare(Sample *sample, Launch *launch, Span workspace) {
    return dfcrt_launch_prepare(launch, &sample->metadata, &sample->arguments, SMS, workspace,
                                &sample->error);
}

static Span whole_workspace(const Sample *sample) {
    return (Span){(uintptr_t)sample->workspace, SAMPLE_WORKSPACE};
}

static void expect(Sample *sample, DfcStatus status, const char *words) {
    Launch launch;
    sample_expect(sample, prepare(sample, &launch, whole_workspace(sample)), status, words);
}

/* Expects the result of one change to the call, and undoes it. */
#define EXPECT_WITH(place, value, status, words)                                                   \
    do {                                                                                           \
        __typeof__(place) before = (place);                                                        \
        (place) = (value);                                                                         \
        expect(sample, (status), (words));                                                         \
        (place) = before;                                                                          \
    } while (0)
#define REFUSED_WITH(place, value, words) EXPECT_WITH(place, value, DFC_ERROR_ARGUMENT, words)

static void test_wrong_arguments_are_named(void **state) {
    Sample *sample = *state;
    DfcTensor *x = &sample->tensors[X], *y = &sample->tensors[Y];
    const int64_t padded[] = {512, 64, 1};
    expect(sample, DFC_OK, "");
    REFUSED_WITH(sample->arguments.size, sizeof(DfcArguments) - 1, "size is not set");
    REFUSED_WITH(sample->arguments.scalar_count, 1, "takes 3 tensors and 3 scalars");
    REFUSED_WITH(x->type, DFC_F16, "'x' must be bf16[N, 4, 64], but has type f16");
    REFUSED_WITH(x->type, 99, "has type unknown");
    REFUSED_WITH(x->rank, 99, "and 99 dimensions");
    REFUSED_WITH(x->shape[1], 5, "'x' has shape [6, 5, 64], but bf16[N, 4, 64] needs [6, 4, 64]");
    REFUSED_WITH(y->shape[0], 5, "'y' has shape [5, 8]");
    REFUSED_WITH(x->strides, padded, "'x' has strides [512, 64, 1], but");
    REFUSED_WITH(sample->y_strides[1], 2, "'y' has strides [24, 2]");
    REFUSED_WITH(x->data, NULL, "'x' is not empty, but its address is NULL");
    REFUSED_WITH(x->data, (const char *)x->data + 8, "not aligned to 16 bytes");
    EXPECT_WITH(sample->tensors[FIRST].data, (const char *)x->data + 4, DFC_OK, "");
    EXPECT_WITH(sample->arguments.interface_hash, 1, DFC_ERROR_INTERFACE, "header");
    EXPECT_WITH(sample->arguments.interface_hash, metadata_interface_hash(sample->program), DFC_OK,
                "");
    EXPECT_WITH(sample->scalars[SCALE].real, NAN, DFC_ERROR_ASSUMPTION,
                "'scale > 0' does not hold for scale = nan");
}

static void test_limits_that_the_code_relies_on(void **state) {
    Sample *sample = *state;
    REFUSED_WITH(sample->tensors[X].shape[0], -1, "dimension 0 of 'x' has extent -1");
    REFUSED_WITH(sample->tensors[X].shape[0], 1 << 30, "outside 0 .. 2^30");
    REFUSED_WITH(sample->tensors[FIRST].shape[0], 0, "size 'B' is -1");
    REFUSED_WITH(sample->y_strides[0], -24, "has stride -24");
    REFUSED_WITH(sample->y_strides[0], (int64_t)1 << 40, "outside 0 .. 2^40");
    REFUSED_WITH(sample->scalars[EXTRA].integer, -1, "size 'EXTRA' is -1");
    REFUSED_WITH(sample->scalars[COUNT].integer, (int64_t)1 << 31, "does not fit i32");
    EXPECT_WITH(sample->scalars[COUNT].integer, -5, DFC_OK, "");
    EXPECT_WITH(sample->scalars[COUNT].integer, 1 << 30, DFC_ERROR_ASSUMPTION, "the extent of j");
    sample_set_rows(sample, (1 << 30) - 1);
    REFUSED_WITH(sample->y_strides[0], (int64_t)1 << 39, "'y' spans 2^48 bytes or more");
}

static void test_unused_strides_may_be_anything(void **state) {
    Sample *sample = *state;
    const int64_t odd[] = {-7, 64, 1}, zeros[] = {0, 0, 0};
    sample_set_rows(sample, 1);
    EXPECT_WITH(sample->tensors[X].strides, odd, DFC_OK, "");
    EXPECT_WITH(sample->y_strides[0], -7, DFC_OK, "");
    sample_set_rows(sample, 0);
    sample->tensors[X].data = NULL;
    EXPECT_WITH(sample->tensors[X].strides, zeros, DFC_OK, "");
    EXPECT_WITH(sample->y_strides[1], -1, DFC_OK, "");
}

static void test_written_tensors_share_no_element(void **state) {
    Sample *sample = *state;
    const float *y = sample->tensors[Y].data;
    REFUSED_WITH(sample->tensors[Y].data, sample->tensors[X].data,
                 "'y' is written, but overlaps 'x'");
    REFUSED_WITH(sample->y_strides[0], 7, "its elements overlap");
    REFUSED_WITH(sample->tensors[FIRST].data, y + 17, "overlaps 'first'");
    EXPECT_WITH(sample->tensors[FIRST].data, y + 16, DFC_OK, ""); /* between two rows */
}

/* Counts, for each byte, the elements of a small tensor that hold it. */
static void paint(uint8_t *canvas, const DfcTensor *tensor) {
    int bytes = dfcrt_type_bytes(tensor->type);
    for (int64_t i = 0; i < tensor->shape[0] * tensor->shape[1] * tensor->shape[2]; i++) {
        int64_t offset = 0, rest = i;
        for (int d = 0; d < 3; rest /= tensor->shape[d++])
            offset += rest % tensor->shape[d] * tensor->strides[d];
        for (int byte = 0; byte < bytes; byte++)
            canvas[(uintptr_t)tensor->data + offset * bytes + byte]++;
    }
}

static void test_overlap_agrees_with_listing_every_byte(void **state) {
    (void)state;
    enum { CANVAS = 1024 };
    static const DfcType types[] = {DFC_U8, DFC_F16, DFC_F32};
    Random random = random_stream(1, 0);
    for (int trial = 0; trial < 5000; trial++) {
        uint8_t canvases[2][CANVAS] = {{0}};
        DfcTensor tensors[2];
        int64_t strides[2][3];
        for (int t = 0; t < 2; t++) {
            tensors[t] = (DfcTensor){(void *)random_below(&random, 40),
                                     types[random_below(&random, 3)],
                                     3,
                                     {0},
                                     strides[t]};
            for (int d = 0; d < 3; d++) {
                tensors[t].shape[d] = 1 + random_below(&random, 3);
                strides[t][d] = random_below(&random, 30);
            }
            paint(canvases[t], &tensors[t]);
        }
        bool shared = false, repeated = false;
        for (int i = 0; i < CANVAS; i++) {
            shared |= canvases[0][i] && canvases[1][i];
            repeated |= canvases[0][i] > 1;
        }
        assert_int_equal(dfcrt_tensors_overlap(&tensors[0], &tensors[1]), shared);
        assert_int_equal(dfcrt_tensor_overlaps_itself(&tensors[0]), repeated);
    }
}

static void test_workspace_is_sized_and_checked(void **state) {
    Sample *sample = *state;
    Launch launch;
    uint64_t start = (uintptr_t)sample->workspace;
    assert_int_equal(prepare(sample, &launch, whole_workspace(sample)), DFC_OK);
    assert_int_equal(launch.ctas, 2 * SMS);
    assert_int_equal(launch.regions[0].bytes, 256 * SAMPLE_ROWS + 4 * 2 * SMS);
    assert_int_equal(launch.regions[1].bytes, 4 + 64 * 2 * SMS);
    assert_int_equal(launch.regions[2].bytes, 4 * ((SAMPLE_ROWS - 1) * SAMPLE_PITCH + 8));
    uint64_t needed = launch.workspace_bytes;
    assert_int_equal(needed, 2816 + 17152 + 512);
    const struct {
        Span workspace;
        const char *words;
    } refused[] = {{{start, needed - 1}, "has 20479 bytes, but this launch needs 20480"},
                   {{0, needed}, "has 0 bytes"},
                   {{start + 16, needed}, "not aligned to 256"},
                   {{(uintptr_t)sample->tensors[Y].data, needed}, "overlaps 'y'"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        sample_expect(sample, prepare(sample, &launch, refused[i].workspace), DFC_ERROR_WORKSPACE,
                      refused[i].words);
}

static void test_a_smaller_call_leaves_a_larger_ones_counters_alone(void **state) {
    Sample *sample = *state;
    Launch large, small;
    Span workspace = whole_workspace(sample);
    assert_int_equal(prepare(sample, &large, workspace), DFC_OK);
    workspace.bytes = large.workspace_bytes;
    sample_set_rows(sample, 1);
    assert_int_equal(prepare(sample, &small, workspace), DFC_OK);
    assert_int_equal(small.ctas, 64);
    assert_int_equal(small.regions[0].address, workspace.address);
    assert_true(small.regions[1].address >= workspace.address + large.regions[0].bytes);
    assert_true(small.regions[2].address >= small.regions[1].address + small.regions[1].bytes);
    assert_true(small.regions[2].address + small.regions[2].bytes <=
                workspace.address + workspace.bytes);
}

/* Run under a sanitizer, this also shows that whatever opens is safe to launch with. */
static void test_the_operands_of_every_operation_are_checked(void **state) {
    Sample *sample = *state;
    Compilation planned = {&sample->arena, &sample->diagnostics,
                           .options.path = "testdata/frozen/0.1.0/pool.yaml"};
    assert_true(driver_parse(&planned) && driver_lower(&planned));
    Text blob = planned.metadata;
    Metadata sound;
    assert_int_equal(dfcrt_metadata_open(&sound, blob.bytes, blob.length, NULL), DFC_OK);
    assert_non_null(sound.planning);
    for (uint32_t i = sound.symbol_count; i < sound.node_count; i++) {
        NodeRecord *node = (NodeRecord *)&sound.nodes[i], kept = *node;
        node->operands[i % 3] = sound.node_count;
        assert_int_equal(dfcrt_metadata_open(&sample->metadata, blob.bytes, blob.length, NULL),
                         node->op == NODE_CONSTANT ? DFC_OK : DFC_ERROR_FORMAT);
        *node = kept;
    }
}

static void test_damaged_metadata_is_refused(void **state) {
    Sample *sample = *state;
    size_t size = sample->blob.size, refusals = 0;
    uint8_t *bytes = arena_copy(&sample->arena, sample->blob.bytes, size, 1);
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(dfcrt_metadata_open(&sample->metadata, bytes, cut, NULL),
                         DFC_ERROR_FORMAT);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        Launch launch;
        bytes[bit / 8] ^= 1 << bit % 8;
        if (dfcrt_metadata_open(&sample->metadata, bytes, size, NULL) == DFC_OK)
            prepare(sample, &launch, whole_workspace(sample));
        else
            refusals++;
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    assert_true(refusals > size);
    ((MetadataHeader *)bytes)->version++;
    sample_expect(sample, dfcrt_metadata_open(&sample->metadata, bytes, size, &sample->error),
                  DFC_ERROR_VERSION, "upgrade it");
}

static Number interesting_number(Type type, Random *random) {
    static const float reals[] = {0,     -0.0F,  0.5F, 2.5F,    -3,       448,       465, 65520,
                                  1e-7F, 1e-40F, 3e9F, 3.4e38F, INFINITY, -INFINITY, NAN};
    static const int64_t integers[] = {0, 1, -1, 7, -7, 63, 64, 300, INT64_MIN, INT64_MAX};
    if (random_below(random, 2))
        return type_decode(type, (uint64_t)random_below(random, INT64_MAX) * 3 >>
                                     (64 - 8 * type_bytes(type)));
    if (type_is_float(type))
        return type_cast(type, TYPE_F32,
                         (Number){.real = reals[random_below(random, COUNT_OF(reals))]});
    return type_cast(type, TYPE_I64,
                     (Number){.integer = integers[random_below(random, COUNT_OF(integers))]});
}

static void compare_with_compiler(Op op, Type type, Type from, Random *random) {
    const Value operand = {.type = from}, *operands[] = {&operand, &operand, &operand};
    int count = op_info(op)->operand_count;
    const Value value = {.op = op, .type = type, .operand_count = count, .operands = operands};
    NodeRecord nodes[4] = {
        [3] = {op - OP_CAST + NODE_CAST, metadata_type(type), .operands = {0, count > 1, 2}}};
    nodes[0].type = metadata_type(from);
    Metadata metadata = {.nodes = nodes, .symbol_count = 3, .node_count = 4};
    for (int trial = 0; trial < 2000; trial++) {
        Number numbers[3];
        DfcScalar values[4];
        for (int i = 0; i < 3; i++)
            numbers[i] = interesting_number(from, random);
        if (op == OP_BITCAST && type_is_float(from) && isnan(numbers[0].real))
            continue;
        memcpy(values, numbers, sizeof numbers);
        dfcrt_evaluate(&metadata, values);
        Number wanted = op_evaluate(&value, numbers);
        bool same = !type_is_float(type) ? values[3].integer == wanted.integer
                    : isnan(wanted.real) ? isnan(values[3].real)
                                         : values[3].real == wanted.real &&
                                               !signbit(values[3].real) == !signbit(wanted.real);
        if (!same)
            fail_msg("%s from %s to %s of %g or %lld", op_name(op), type_name(from),
                     type_name(type), numbers[0].real, (long long)numbers[0].integer);
    }
}

static void test_every_operation_means_what_the_compiler_means(void **state) {
    (void)state;
    Random random = random_stream(2, 0);
    for (Type from = 0; from < TYPE_COUNT; from++) {
        assert_string_equal(dfc_type_name(metadata_type(from)), type_name(from));
        for (Type to = 0; to < TYPE_COUNT; to++) {
            compare_with_compiler(OP_CAST, to, from, &random);
            if (type_bits(to) == type_bits(from))
                compare_with_compiler(OP_BITCAST, to, from, &random);
        }
    }
    for (Op op = OP_SELECT; op <= OP_NOT; op++)
        compare_with_compiler(op, TYPE_BOOL, TYPE_BOOL, &random);
    for (Op op = OP_EQUAL; op <= OP_ROUND; op++) {
        if (op < OP_DIVIDE)
            compare_with_compiler(op, op < OP_ADD ? TYPE_BOOL : TYPE_I64, TYPE_I64, &random);
        if (op < OP_SHIFT_LEFT || op >= OP_DIVIDE)
            compare_with_compiler(op, op < OP_ADD ? TYPE_BOOL : TYPE_F32, TYPE_F32, &random);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(test_wrong_arguments_are_named),
        SAMPLE_TEST(test_limits_that_the_code_relies_on),
        SAMPLE_TEST(test_unused_strides_may_be_anything),
        SAMPLE_TEST(test_written_tensors_share_no_element),
        cmocka_unit_test(test_overlap_agrees_with_listing_every_byte),
        SAMPLE_TEST(test_workspace_is_sized_and_checked),
        SAMPLE_TEST(test_a_smaller_call_leaves_a_larger_ones_counters_alone),
        SAMPLE_TEST(test_damaged_metadata_is_refused),
        SAMPLE_TEST(test_the_operands_of_every_operation_are_checked),
        cmocka_unit_test(test_every_operation_means_what_the_compiler_means),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
