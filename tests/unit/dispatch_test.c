/* The dispatcher on the emulator, given plans that were not made for its call. */
#include "cmd/common/device/device.h"
#include "cmd/common/timing/sample.h"
#include "compiler/workload/workload.h"
#include "ir/eval/random.h"
#include "runtime/plan/format.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

enum { MOST_PLAN_BYTES = 1 << 16, SPOILED_RUNS = 12 };

static const char *const schedules[][3] = {
    {"capacity", "sliced", "1"},
    {"minimax", "tree", "2"},
    {"copacked", "second_kernel", "1"},
};

static uint32_t kept[MOST_PLAN_BYTES / sizeof(uint32_t)];
static Random spoiler;

static void keep(void *plan, size_t bytes) {
    assert_true(bytes <= sizeof kept);
    memcpy(kept, plan, bytes);
}

static void use_kept(void *plan, size_t bytes) {
    assert_memory_not_equal(plan, kept, bytes);
    memcpy(plan, kept, bytes);
}

static void use_zeros(void *plan, size_t bytes) {
    memset(plan, 0, bytes);
}

/* Past the header, which would only make the kernel ignore the rest. */
static void spoil(void *plan, size_t bytes) {
    static const uint32_t values[] = {0,    1,       2,         3,        5,  40,
                                      1000, 1 << 20, INT32_MAX, 1U << 31, -2, -1};
    int64_t words = ((PlanHeader *)plan)->records * PLAN_RECORD_WORDS;
    int64_t odds = 2 << random_below(&spoiler, 5);
    assert_true((size_t)words * sizeof(uint32_t) <= bytes);
    for (int64_t i = PLAN_RECORD_WORDS; i < words; i++)
        if (i % PLAN_RECORD_WORDS > 2 * (odds > 4) && random_below(&spoiler, odds) == 0)
            ((uint32_t *)plan)[i] = values[random_below(&spoiler, COUNT_OF(values))];
}

/* Anywhere past the words that would only make the kernel ignore the plan. */
static void flip_a_bit(void *plan, size_t bytes) {
    int64_t first = offsetof(PlanHeader, merges) / sizeof(uint32_t);
    int64_t end = (int64_t)((PlanHeader *)plan)->records * (PLAN_RECORD_WORDS + 1);
    assert_true((size_t)end * sizeof(uint32_t) <= bytes);
    ((uint32_t *)plan)[first + random_below(&spoiler, end - first)] ^=
        1U << random_below(&spoiler, 32);
}

/* As if the copy of a new plan over the kept one had been cut short. */
static void copy_half(void *plan, size_t bytes) {
    size_t half = (size_t)((PlanHeader *)plan)->records * PLAN_RECORD_BYTES / 2;
    memcpy((char *)plan + half, (char *)kept + half, bytes - half);
}

/* Returns what went wrong, or NULL. */
static const char *run(const char *const *schedule, const char *lengths,
                       void (*alter)(void *, size_t), Arena *arena) {
    static const char *const keys[] = {"policy", "reduce", "cluster", "plan", "tile.t", "warps"};
    const char *values[] = {schedule[0], schedule[1], schedule[2], "host", "64", "1"};
    Diagnostics diagnostics = {.arena = arena};
    Compilation compilation = {arena, &diagnostics,
                               .options.path = "testdata/features/ordered_merge.yaml"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        LIST_PUSH(arena, compilation.options.schedule, (Setting){keys[i], .value = values[i]});
    LIST_PUSH(arena, compilation.options.arguments, (Setting){"length", .value = lengths});
    Arguments arguments;
    Sample sample;
    assert_true(driver_parse(&compilation) &&
                workload_arguments(&arguments, &(WorkloadInput){.parsed = &compilation.parsed},
                                   arena, &diagnostics) &&
                sample_take(&sample, &arguments, arena, &diagnostics));
    Arguments results = arguments_fork(&arguments, arena);
    DeviceOptions options = {.seed = random_bits(&spoiler), .alter_plan = alter};
    if (!device_run_emu(&compilation, device_arguments(&results, arena), &options))
        return diagnostics.list.items[diagnostics.list.count - 1].message;
    return sample_judge(&sample, &results).wrong ? "the results are wrong" : NULL;
}

static void a_plan_for_another_call_gives_right_results(void **state) {
    static const char *const others[] = {"[0, 9000, 4000, 0]", "[700, 1, 0, 9000]", "[300, 9000]"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        Arena arena = {0};
        assert_null(run(schedules[i], "[9000, 0, 1, 2290]", keep, &arena));
        for (size_t k = 0; k < COUNT_OF(others); k++)
            assert_null(run(schedules[i], others[k], use_kept, &arena));
        assert_null(run(schedules[i], "[9000, 0, 1, 2290, 5, 6, 7, 8, 9, 10]", use_zeros, &arena));
        arena_free(&arena);
    }
}

static void a_damaged_plan_stops_the_kernel(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        Arena arena = {0};
        assert_null(run(schedules[i], "[0, 9000, 4000, 0]", keep, &arena));
        for (int n = 0; n < 4; n++) {
            const char *fault =
                run(schedules[i], "[5000, 0, 1, 2290]", n ? flip_a_bit : copy_half, &arena);
            assert_non_null(fault);
            assert_string_equal(fault, "the host plan is damaged");
        }
        arena_free(&arena);
    }
}

/* Some CTAs may act on it before another traps. */
static void a_damaged_plan_stays_within_memory(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        for (int seed = 0; seed < SPOILED_RUNS; seed++) {
            Arena arena = {0};
            const char *fault = run(schedules[i], "[5000, 0, 1, 2290]", spoil, &arena);
            if (fault && (strstr(fault, "outside") || strstr(fault, "aligned") ||
                          strstr(fault, "an input") || strstr(fault, "results are wrong")))
                fail_msg("%s", fault);
            arena_free(&arena);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_for_another_call_gives_right_results),
        cmocka_unit_test(a_damaged_plan_stops_the_kernel),
        cmocka_unit_test(a_damaged_plan_stays_within_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
