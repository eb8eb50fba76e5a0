/* What `dfc check` rests on: real errors show, unread memory is spoiled, and samples are fair. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "compiler/workload/workload.h"
#include "ir/eval/compare.h"
#include "ir/eval/reference.h"

#include <math.h>
#include <string.h>

static const char PROGRAM[] = "dfc: 1\n"
                              "name: sample\n"
                              "inputs:\n"
                              "  x: f32[4, 2000]\n"
                              "  length: i32[4]\n"
                              "  unused: i32[4]\n"
                              "outputs:\n"
                              "  y: %s[4, 9]\n"
                              "inouts:\n"
                              "  z: f32[8]\n"
                              "tasks:\n"
                              "  b: 4\n"
                              "  j: 8\n"
                              "axes:\n"
                              "  t: length[b]\n"
                              "stages:\n"
                              "  - map: |\n"
                              "      %s\n"
                              "workload:\n"
                              "  length: [5, 2000, 0, 100]\n";
enum { X, LENGTH, UNUSED, Y, Z };
enum { TASK_B, TASK_J, AXIS_T };

static const char SUM[] = "y[b, j] = sum(t: x[b, t]) * (j + 1)";

typedef struct {
    Arena arena;
    Diagnostics diagnostics;
} Fixture;

static int set_up(void **state) {
    Fixture *fixture = test_calloc(1, sizeof *fixture);
    fixture->diagnostics.arena = &fixture->arena;
    *state = fixture;
    return 0;
}

static int tear_down(void **state) {
    arena_free(&((Fixture *)*state)->arena);
    test_free(*state);
    return 0;
}

static Parsed *parse(Fixture *fixture, const char *type, const char *line) {
    SourceFile *file = ARENA_NEW(&fixture->arena, SourceFile);
    file->path = "sample.yaml";
    file->text = arena_format(&fixture->arena, PROGRAM, type, line);
    file->length = strlen(file->text);
    Parsed *parsed = ARENA_NEW(&fixture->arena, Parsed);
    assert_true(front_parse(parsed, &(FrontInput){.program = file}, &fixture->arena,
                            &fixture->diagnostics));
    return parsed;
}

static Arguments *prepare(Fixture *fixture, const char *type, const char *line) {
    Arguments *arguments = ARENA_NEW(&fixture->arena, Arguments);
    WorkloadInput input = {.parsed = parse(fixture, type, line)};
    assert_true(workload_arguments(arguments, &input, &fixture->arena, &fixture->diagnostics));
    return arguments;
}

static Ledger *run(Fixture *fixture, const Arguments *arguments, const TaskList *tasks) {
    ReferenceOptions options = {.tasks = tasks, .record_reads = true};
    Ledger *ledger = reference_run(arguments, &options, &fixture->arena, &fixture->diagnostics);
    assert_non_null(ledger);
    return ledger;
}

static Verdict judge(Fixture *fixture, const char *type, const char *wanted, const char *got) {
    return compare_results(run(fixture, prepare(fixture, type, wanted), NULL),
                           &run(fixture, prepare(fixture, type, got), NULL)->results, true);
}

static void test_no_doubt_excuses_nan_or_infinity(void **state) {
    static const char doubtful[] = "y[b, j] = x[b, i64(sum(t: x[b, t]) * 1e9) & 31]";
    Verdict same = judge(*state, "f32", doubtful, doubtful);
    assert_true(same.wrong == 0 && same.unjudged == 24 && same.barely_judged);
    assert_int_equal(judge(*state, "f32", doubtful, "y[b, j] = inf").wrong, 32);
    assert_int_equal(judge(*state, "f32", doubtful, "y[b, j] = nan").wrong, 32);
}

static void test_small_errors_show(void **state) {
    static const struct {
        const char *type, *wanted, *got;
        int wrong;
    } cases[] = {
        {"f32", SUM, "y[b, j] = sum(t: x[b, t] * (j + 1))", 0},
        {"f32", SUM, "y[b, j] = sum(t: where(t == 1999, 0, x[b, t])) * (j + 1)", 8},
        {"f32", SUM, "y[b, j] = sum(t: x[b, t]) * (j + 1) * 1.001", 24},
        {"bf16", SUM, "y[b, j] = sum(t: x[b, t]) * (j + 1) * 1.001", 0},
        {"bf16", SUM, "y[b, j] = sum(t: x[b, t]) * (j + 1) * 1.03", 24},
        {"f32", SUM, "y[b, j] = sum(t: x[b, t]) * (j + 1) if b != 3", 8},
        {"f32", SUM, "y[b, j] = sum(t: x[b, t]) * (j + 1) + where(b == 0, inf - inf, 0)", 8},
        {"f32", "y[b, j] = x[b, j]", "y[b, j] = x[b, j] * 1.0000002", 32},
        {"f32", "y[b, j] = x[b, j] if j > 0", "y[b, j] = x[b, j]", 4},
        {"f32", "y[b, j] = floor(j * 3 / 3)", "y[b, j] = j - 1", 32},
        {"f32", "y[b, j] = exp(-100 - j / 8)", "y[b, j] = 0", 32},
        {"i32", "y[b, j] = argmax(t: x[b, t])", "y[b, j] = argmax(t: x[b, t]) + 1", 32},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Verdict verdict = judge(*state, cases[i].type, cases[i].wanted, cases[i].got);
        assert_int_equal(verdict.wrong, cases[i].wrong);
        assert_int_equal(verdict.unjudged, 0);
    }
}

static void test_a_choice_that_rounding_makes_is_excused(void **state) {
    Verdict verdict =
        judge(*state, "f32", "y[b, j] = where(exp(x[b, j]) * exp(-x[b, j]) < 1, 1, 2)",
              "y[b, j] = 1 + j % 2");
    assert_int_equal(verdict.wrong, 0);
    verdict =
        judge(*state, "i32", "y[b, j] = argmax(t: exp(x[b, t]) * exp(-x[b, t]))", "y[b, j] = -1");
    assert_int_equal(verdict.wrong, 0);
    assert_int_equal(verdict.unjudged, 24);
}

static void assert_only_unread_memory_is_spoiled(Fixture *fixture, const TaskList *tasks) {
    const Arguments *arguments = prepare(fixture, "f32", SUM);
    const Ledger *before = run(fixture, arguments, NULL);
    int64_t unused = host_tensor_get(&arguments->tensors[UNUSED], 0).integer;
    poison_unread(run(fixture, arguments, tasks), arguments);

    int spoiled = 0, infinite = 0;
    for (int64_t i = 0; i < host_tensor_span(&arguments->tensors[X]); i++) {
        float element = host_tensor_get(&arguments->tensors[X], i).real;
        spoiled += !isfinite(element);
        infinite += isinf(element) != 0;
    }
    assert_int_equal(spoiled, 8000 - 2105);
    assert_in_range(infinite, spoiled / 2, spoiled - spoiled / 4);
    assert_int_not_equal(host_tensor_get(&arguments->tensors[UNUSED], 0).integer, unused);
    assert_int_equal(compare_results(before, &run(fixture, arguments, NULL)->results, true).wrong,
                     0);
}

static void test_unread_memory_is_spoiled(void **state) {
    assert_only_unread_memory_is_spoiled(*state, NULL);
    assert_only_unread_memory_is_spoiled(*state, &(TaskList){.items = &(int64_t){3}, .count = 1});
}

static void test_a_sample_has_the_longest_task(void **state) {
    Fixture *fixture = *state;
    Evaluator *evaluator =
        evaluator_create(prepare(fixture, "f32", SUM), &fixture->arena, &fixture->diagnostics);
    TaskSpace space;
    TaskList sample;
    assert_true(task_space_build(&space, evaluator));
    assert_int_equal(space.count, 32);
    assert_false(task_space_sample(&sample, &space, space.work, 0));
    assert_true(task_space_sample(&sample, &space, 1, 0));
    assert_in_range(sample.count, 4, 5);
    bool longest = false;
    for (size_t i = 0; i < sample.count; i++) {
        task_space_enter(&space, sample.items[i]);
        longest |= evaluator->position[TASK_B] == 1;
    }
    assert_true(longest);
}

static void test_a_sampled_element_gets_every_addition(void **state) {
    const Arguments *arguments = prepare(*state, "f32", "z[j] += sum(t: x[b, t])");
    const Ledger *sampled = run(*state, arguments, &(TaskList){.items = &(int64_t){3}, .count = 1});
    Verdict verdict = compare_results(sampled, &run(*state, arguments, NULL)->results, false);
    assert_int_equal(verdict.judged, 1);
    assert_int_equal(verdict.wrong, 0);
}

static void test_a_profile_knows_only_what_the_workload_says(void **state) {
    Fixture *fixture = *state;
    Parsed *parsed = parse(fixture, "f32", SUM);
    IndexProfile profile = workload_profile(parsed, &fixture->arena)[AXIS_T];
    assert_true(profile.known);
    assert_true(profile.mean == 2105 / 4.0);
    assert_int_equal(profile.longest, 2000);

    parsed->workload.tensors[LENGTH].elements = NULL;
    assert_false(workload_profile(parsed, &fixture->arena)[AXIS_T].known);
    assert_int_equal(workload_profile(parsed, &fixture->arena)[TASK_J].longest, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_errors_show),
        cmocka_unit_test(test_no_doubt_excuses_nan_or_infinity),
        cmocka_unit_test(test_a_choice_that_rounding_makes_is_excused),
        cmocka_unit_test(test_unread_memory_is_spoiled),
        cmocka_unit_test(test_a_sample_has_the_longest_task),
        cmocka_unit_test(test_a_sampled_element_gets_every_addition),
        cmocka_unit_test(test_a_profile_knows_only_what_the_workload_says),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
