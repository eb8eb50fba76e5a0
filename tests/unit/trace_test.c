/* The trace buffer's checks, and the decoder on slots that the test writes. */
#include "tests/unit/launch_sample.h"

#include "runtime/trace.h"

#include <string.h>

enum { SMS = 4, CTAS = 3, SLOTS = 3, OUTER = 0, INNER = 1, PHASE = 2 };

typedef struct {
    WriterSlot head;
    SliceSlot slices[SLOTS - 1];
} Writer;

/* The first two CTAs share SM 5, and the third follows the first there. */
static const Writer written[CTAS] = {
    {{2, 5, SLOTS, CTAS, {0}}, {{1000, 64, INNER, -3, 0, 0}, {1000, 64, OUTER, 0, 0, 0}}},
    {{9, 5, SLOTS, CTAS, {0}}, {{1032, 2000, INNER, 7, 0, 0}, {1032, 2500, PHASE, 0, 16, 48}}},
    {{1, 5, SLOTS, CTAS, {0}}, {{1064, 32, OUTER, 0, 0, 0}}},
};

static Sample *traced(void **state) {
    static const TraceRange ranges[] = {
        {"outer", "main", 0},
        {"in\"ner\\\n", "main", TRACE_HAS_PAYLOAD},
        {"item", "main", TRACE_OF_COMPILER | TRACE_HAS_RANGE},
    };
    Sample *sample = *state;
    sample->kernel.trace_writers = 1;
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        LIST_PUSH(&sample->arena, sample->kernel.trace_ranges, ranges[i]);
    sample_describe(sample);
    return sample;
}

static void expect_launch(Sample *sample, Launch *launch, DfcStatus status, const char *words) {
    Span workspace = {(uintptr_t)sample->workspace, SAMPLE_WORKSPACE};
    sample_expect(sample,
                  dfcrt_launch_prepare(launch, &sample->metadata, &sample->arguments, SMS,
                                       workspace, &sample->error),
                  status, words);
}

static void test_a_launch_checks_its_buffer(void **state) {
    Sample *sample = traced(state);
    DfcArguments *arguments = &sample->arguments;
    Launch launch;
    expect_launch(sample, &launch, DFC_ERROR_ARGUMENT, "needs a trace buffer");
    assert_int_equal(dfcrt_trace_size(&arguments->trace_bytes, &launch, &sample->metadata, 9, NULL),
                     DFC_OK);
    arguments->trace = (void *)((uintptr_t)1 << 55);
    expect_launch(sample, &launch, DFC_OK, "");
    assert_int_equal(launch.trace_slots, 10);

    arguments->trace = (char *)arguments->trace + 16;
    expect_launch(sample, &launch, DFC_ERROR_ARGUMENT, "not aligned to 32");
    arguments->trace = sample->workspace;
    expect_launch(sample, &launch, DFC_ERROR_ARGUMENT, "overlaps the workspace");
    arguments->trace = (void *)sample->tensors[X].data;
    expect_launch(sample, &launch, DFC_ERROR_ARGUMENT, "overlaps 'x'");
    assert_int_equal(
        dfcrt_trace_size(&arguments->trace_bytes, &launch, &sample->metadata, SIZE_MAX, NULL),
        DFC_ERROR_ARGUMENT);
}

static void test_a_plain_kernel_needs_no_buffer_and_has_no_trace(void **state) {
    Sample *sample = *state;
    Launch launch;
    DfcTrace *trace;
    expect_launch(sample, &launch, DFC_OK, "");
    sample_expect(
        sample,
        dfcrt_trace_decode(&trace, &sample->metadata, written, sizeof written, &sample->error),
        DFC_ERROR_ARGUMENT, "without --trace");
}

static void test_slices_come_by_track_with_the_outer_first(void **state) {
    Sample *sample = traced(state);
    DfcTrace *trace;
    assert_int_equal(dfcrt_trace_decode(&trace, &sample->metadata, written, sizeof written, NULL),
                     DFC_OK);
    assert_int_equal(trace->slice_count, 5);
    assert_int_equal(trace->dropped, 7);
    assert_int_equal(trace->most_slices, 9);
    assert_int_equal(trace->origin, 1000);
    assert_int_equal(trace->duration, 2532);
    static const uint32_t ctas[] = {0, 0, 2, 1, 1}, seats[] = {0, 0, 0, 1, 1};
    for (size_t i = 0; i < trace->slice_count; i++) {
        assert_int_equal(trace->slices[i].cta, ctas[i]);
        assert_int_equal(trace->slices[i].seat, seats[i]);
        assert_int_equal(trace->slices[i].track == trace->slices[0].track, i < 3);
    }
    assert_string_equal(trace->slices[0].name, "outer");
    assert_int_equal(trace->slices[1].payload, -3);
    assert_int_not_equal(trace->slices[3].track, trace->slices[4].track);

    char whole[2048], start[8];
    size_t length = dfc_trace_json(whole, sizeof whole, trace);
    assert_int_equal(strlen(whole), length);
    assert_non_null(strstr(whole, "\"in\\u0022ner\\u005c\\u000a\""));
    assert_non_null(strstr(whole, "\"ts\":0.032,\"dur\":2.500"));
    assert_non_null(strstr(whole, "\"from\":16,\"to\":48"));
    assert_int_equal(dfc_trace_json(start, sizeof start, trace), length);
    assert_int_equal(strlen(start), sizeof start - 1);
    dfc_trace_free(trace);
}

static void expect_refusal(Sample *sample, const Writer *writers, size_t bytes) {
    DfcTrace *trace;
    sample_expect(sample,
                  dfcrt_trace_decode(&trace, &sample->metadata, writers, bytes, &sample->error),
                  DFC_ERROR_FORMAT, "not the whole trace buffer");
    assert_null(trace);
}

static void test_what_no_launch_wrote_is_refused(void **state) {
    Sample *sample = traced(state);
    Writer writers[CTAS] = {0};
    expect_refusal(sample, writers, sizeof writers);
    for (size_t bytes = 1; bytes < sizeof written; bytes++)
        expect_refusal(sample, written, bytes);
    uint32_t *const words[] = {&writers[0].head.slots, &writers[0].head.ctas,
                               &writers[2].head.slots, &writers[1].head.sm,
                               &writers[1].slices[1].range};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        memcpy(writers, written, sizeof writers);
        *words[i] = UINT32_MAX;
        expect_refusal(sample, writers, sizeof writers);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(test_a_launch_checks_its_buffer),
        SAMPLE_TEST(test_a_plain_kernel_needs_no_buffer_and_has_no_trace),
        SAMPLE_TEST(test_slices_come_by_track_with_the_outer_first),
        SAMPLE_TEST(test_what_no_launch_wrote_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
