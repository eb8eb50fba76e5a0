/* The bytes that `dfc bench` says a call must move. */
#include "cmd/common/timing/traffic.h"
#include "compiler/workload/workload.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

static Traffic traffic_of(const char *declarations, const char *body, const char *workload) {
    Arena arena = {0};
    Diagnostics diagnostics = {.arena = &arena};
    const char *text =
        arena_format(&arena, "dfc: 1\nname: sample\n%sstages:\n  - map: |\n      %s\n%s",
                     declarations, body, workload);
    SourceFile file = {"sample.yaml", text, strlen(text)};
    Parsed parsed;
    Arguments arguments;
    if (!front_parse(&parsed, &(FrontInput){.program = &file}, &arena, &diagnostics) ||
        !workload_arguments(&arguments, &(WorkloadInput){.parsed = &parsed}, &arena, &diagnostics))
        fail_msg("%s", diagnostics.list.items[0].message);
    Traffic traffic = traffic_count(&arguments, &arena);
    arena_free(&arena);
    return traffic;
}

static void expect_bytes(const char *body, int64_t read, bool estimated) {
    Traffic traffic = traffic_of("inputs:\n  x: {type: 'u8[20, 30]', outside: 0}\n"
                                 "outputs:\n  y: i32[20, 30]\ntasks: {i: 4, j: 5}\naxes: {k: 3}\n",
                                 body, "");
    assert_int_equal(traffic.read, read);
    assert_int_equal(traffic.written, 4 * 5 * 4);
    assert_int_equal(traffic.estimated, estimated);
}

static void test_an_element_counts_once(void **state) {
    (void)state;
    expect_bytes("y[i, j] = x[i, j] + x[i + 1, j + 2]", 20 + 20 - 3 * 3, false);
    expect_bytes("y[i, j] = x[i, i] + x[0, j]", 4 + 5 - 1, false);
    expect_bytes("y[i, j] = sum(k: x[i + k, 2 * j])", 6 * 5, false);
}

static void test_dead_and_outside_reads_do_not_count(void **state) {
    (void)state;
    expect_bytes("unused = x[i + 9, j]\n      y[i, j] = x[i - 1, j + 27]", 3 * 3, false);
}

static void test_a_computed_subscript_is_taken_to_cover_its_dimension(void **state) {
    (void)state;
    expect_bytes("y[i, j] = x[i, argmax(k: x[0, k])]", 4 * 30, true);
}

static void test_ragged_ranges_and_shared_pages(void **state) {
    (void)state;
    Traffic traffic =
        traffic_of("inputs:\n  x: f16[9, 4, 50]\n  table: i32[3, 5]\n  length: i32[3]\n"
                   "outputs:\n  y: f32[3]\ntasks: {b: 3}\naxes:\n  t: length[b]\n  d: 50\n",
                   "y[b] = sum(t, d: x[table[b, t // 4], t % 4, d])",
                   "workload:\n  length: [10, 0, 5]\n  table[b, p]: p + p * b * 2\n");
    int rows = 10 + 5 - 4; /* both sequences start with page 0 */
    assert_int_equal(traffic.read, rows * 50 * 2 + (3 + 2) * 4 + 3 * 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_element_counts_once),
        cmocka_unit_test(test_dead_and_outside_reads_do_not_count),
        cmocka_unit_test(test_a_computed_subscript_is_taken_to_cover_its_dimension),
        cmocka_unit_test(test_ragged_ranges_and_shared_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
