/* The front end: the forms of IR that later passes rely on, settings and canonical text. */
#include "compiler/front/front.h"
#include "ir/index/build.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glob.h>
#include <string.h>

typedef struct {
    Arena arena;
    FrontInput input;
    Parsed parsed;
    const char *messages;
} Front;

static const char head[] = "dfc: 1\n"
                           "name: sample\n"
                           "consts: {SCALE: 2 * HALF, HALF: 0.5, ELEM: bf16}\n"
                           "inputs:\n"
                           "  x: ELEM[M, K]\n"
                           "  w: ELEM[N, K]\n"
                           "  codes: i8[M, K]\n"
                           "  first: i32[1 + B]\n"
                           "outputs:\n"
                           "  y: f32[M, 2 * SPARE]\n"
                           "tasks: {i: M, j: N}\n"
                           "axes: {k: K, d: 4, e: 4}\n"
                           "stages:\n";

static int set_up(void **state) {
    *state = test_calloc(1, sizeof(Front));
    return 0;
}

static int tear_down(void **state) {
    arena_free(&((Front *)*state)->arena);
    test_free(*state);
    return 0;
}

static const SourceFile *file_of(Front *front, const char *text) {
    return arena_copy(&front->arena, &(SourceFile){"sample.yaml", text, strlen(text)}, 1,
                      sizeof(SourceFile));
}

static bool parse_input(Front *front) {
    Diagnostics diagnostics = {.arena = &front->arena};
    Text messages = {.arena = &front->arena};
    bool accepted = front_parse(&front->parsed, &front->input, &front->arena, &diagnostics);
    diagnostics_print(&diagnostics, SEVERITY_WARNING, &messages);
    front->messages = text_string(&messages);
    return accepted;
}

static bool parse_stages(Front *front, const char *stages) {
    front->input.program = file_of(front, arena_format(&front->arena, "%s%s", head, stages));
    return parse_input(front);
}

static const Program *accept(Front *front, const char *stages) {
    if (!parse_stages(front, stages))
        fail_msg("%s", front->messages);
    return front->parsed.program;
}

static void refuse(Front *front, const char *stages, const char *message) {
    assert_false(parse_stages(front, stages));
    if (!strstr(front->messages, message))
        fail_msg("no \"%s\" in: %.1000s", message, front->messages);
}

/* The value of an expression over d, where `p[d, e]` and `q[d, e]` are temporaries. */
static const Value *value_of(Front *front, const char *expression) {
    const char *stages = arena_format(
        &front->arena, "- map: |\n    p[d, e] = x[d, e]\n    q[d, e] = x[i, e]\n    r[d] = %s\n",
        expression);
    return accept(front, stages)->stages.items[0].body.items[2]->value;
}

static void a_float_contraction_shows_its_narrow_factors(void **state) {
    const Value *sum = value_of(*state, "sum(k: where(k > 0, x[i, k], 0) * w[j, k])");
    assert_int_equal(sum->op, OP_SUM);
    assert_int_equal(sum->operands[0]->op, OP_MULTIPLY);
    for (int i = 0; i < 2; i++) {
        const Value *factor = sum->operands[0]->operands[i];
        assert_int_equal(factor->op, OP_CAST);
        assert_int_equal(factor->operands[0]->type, TYPE_BF16);
    }
}

static void where_stays_narrow_if_the_literal_fits(void **state) {
    static const struct {
        const char *expression;
        Type type;
    } cases[] = {
        {"where(d, x[i, d], -inf)", TYPE_BF16},   {"where(d, SCALE, x[i, d])", TYPE_BF16},
        {"where(d, x[i, d], f32(0))", TYPE_F32},  {"where(d, f8e4m3(d), -inf)", TYPE_F32},
        {"where(d, f16(d), lowest)", TYPE_F32},   {"where(d, codes[i, d], -128)", TYPE_I8},
        {"where(d, x[i, d], lowest)", TYPE_BF16}, {"where(d, codes[i, d], 128)", TYPE_I64},
        {"where(d, codes[i, d], 0.5)", TYPE_F32},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(value_of(*state, cases[i].expression)->type, cases[i].type);
}

static void only_moved_axes_are_reindexed(void **state) {
    enum { D = 3, E = 4 };
    assert_int_equal(value_of(*state, "p[d, 1]")->bound, INDEX_BIT(E));
    assert_int_equal(value_of(*state, "p[1, d]")->bound, INDEX_BIT(D) | INDEX_BIT(E));
    assert_int_equal(value_of(*state, "q[1, d]")->bound, INDEX_BIT(E));
    assert_int_equal(value_of(*state, "sum(e: q[0, e])")->operands[0]->operands[0]->op, OP_LOAD);
}

static void a_fold_reads_earlier_temporaries_at_its_chunk(void **state) {
    const Program *program = accept(*state, "- map: s[k] = x[i, k]\n"
                                            "- partial: {over: k, body: 'y[i, k] = f32(s[k])'}\n");
    const Stage *fold = &program->stages.items[1];
    const Value *read = fold->body.items[0]->value->operands[0];
    assert_int_equal(program->indices.items[fold->over].kind, INDEX_CHUNK);
    assert_int_equal(read->op, OP_REINDEX);
    assert_int_equal(read->bound, INDEX_BIT(program->indices.items[fold->over].axis));
    assert_int_equal(read->operands[1]->ref, fold->over);
}

static void a_state_varies_with_what_flows_into_it(void **state) {
    enum { I = 1, J = 2 };
    static const IndexSet tasks[] = {I | J, I | J, I, J, 0};
    const Program *program = accept(*state, "- partial:\n"
                                            "    over: k\n"
                                            "    step: 1\n"
                                            "    state: {a: 0, b: 0, c: 0, f: j, n: 0}\n"
                                            "    body: |\n"
                                            "      a = b\n"
                                            "      b = c + f\n"
                                            "      c = c + x[i, k]\n"
                                            "      n += 1\n");
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_int_equal(program->states.items[i].tasks, tasks[i]);
    assert_int_equal(program->states.items[0].next->free, I | J);
}

static void sizes_come_from_their_first_plain_use(void **state) {
    const Program *program = accept(*state, "- map: y[i, j] = 0\n");
    static const Symbol wanted[] = {{.name = "M"},
                                    {.name = "K", .dimension = 1},
                                    {.name = "N", .tensor = 1},
                                    {.name = "B", .tensor = 3, .offset = 1},
                                    {.name = "SPARE", .tensor = -1}};
    assert_int_equal(program->symbols.count, COUNT_OF(wanted));
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const Symbol *symbol = &program->symbols.items[i];
        assert_string_equal(symbol->name, wanted[i].name);
        assert_int_equal(symbol->tensor, wanted[i].tensor);
        assert_int_equal(symbol->dimension, wanted[i].dimension);
        assert_int_equal(symbol->offset, wanted[i].offset);
    }
}

static void set(Front *front, SettingList *settings, const char *key, const char *value) {
    LIST_PUSH(&front->arena, *settings, (Setting){key, value, NOWHERE});
}

static void defines_replace_consts_and_fix_sizes(void **state) {
    Front *front = *state;
    set(front, &front->input.defines, "ELEM", "float16");
    set(front, &front->input.defines, "K", "8");
    set(front, &front->input.defines, "K", "1_024");
    const Program *program = accept(front, "- map: y[i, j] = 0\nworkload: {K: 3}\n");
    assert_int_equal(program->tensors.items[0].type, TYPE_F16);
    assert_int_equal(program->tensors.items[0].shape[1]->constant.integer, 1024);
    assert_int_equal(program->symbols.count, 4);

    set(front, &front->input.defines, "SCAEL", "1");
    set(front, &front->input.defines, "x", "1");
    set(front, &front->input.defines, "HALF", "1 +");
    refuse(front, "- map: y[i, j] = 0\n",
           "no const or size of that name\n  hint: did you mean 'SCALE'");
    assert_non_null(strstr(front->messages, "-D x: that is an argument"));
    assert_non_null(strstr(front->messages, "in -D HALF=1 +: expected a value"));
}

static void the_command_line_wins_over_files(void **state) {
    Front *front = *state;
    front->input.workload = file_of(front, "{\"K\": 20, \"N\": 30}");
    set(front, &front->input.arguments, "N", "300");
    set(front, &front->input.arguments, "first", "[0, 0x10]");
    set(front, &front->input.schedule, "pdl", "false");
    accept(front, "- map: y[i, j] = 0\n"
                  "workload: {M: 1, K: 2, N: 3, first: 0}\n"
                  "schedule: {tile: {i: [8, 4]}, pdl: true}\n");
    const Workload *workload = &front->parsed.workload;
    assert_int_equal(workload->symbols[0]->constant.integer, 1);
    assert_int_equal(workload->symbols[1]->constant.integer, 20);
    assert_int_equal(workload->symbols[2]->constant.integer, 300);
    assert_int_equal(workload->tensors[3].shape[0], 2);
    assert_int_equal(workload->tensors[3].elements[1].integer, 16);
    const SettingList *schedule = &front->parsed.schedule;
    assert_int_equal(schedule->count, 2);
    assert_string_equal(schedule->items[0].value, "false");
    assert_string_equal(schedule->items[1].key, "tile.i");
    assert_string_equal(schedule->items[1].value, "8,4");
}

static void statements_have_one_spelling(void **state) {
    const Program *program =
        accept(*state, "- map: |\n"
                       "    with trace( 'all', payload=(i) , lane='main' ):\n"
                       "        y[ i,j ]=((+1_000)*(i-(j-1)))+ -(bfloat16( # why\n"
                       "    1.0e-06)) if not(0<i<=0x10)\n");
    const StatementList *body = &program->stages.items[0].body;
    assert_string_equal(body->items[0]->text, "trace_begin(\"all\", lane=\"main\", payload=i)");
    assert_string_equal(body->items[1]->text,
                        "y[i, j] = 1000 * (i - (j - 1)) + -bf16(1e-06) if not (0 < i and i <= 16)");
    assert_int_equal(body->items[2]->kind, STATEMENT_TRACE_END);
    assert_string_equal(body->items[2]->lane, "main");
}

static const char *read_canonical(Front *front, const char *path) {
    Diagnostics diagnostics = {.arena = &front->arena};
    front->input.program = source_file_read(&front->arena, path, &diagnostics);
    assert_non_null(front->input.program);
    if (!parse_input(front))
        fail_msg("%s", front->messages);
    return arena_format(&front->arena, "%s%s", front->parsed.canonical,
                        front->parsed.workload.canonical);
}

static void every_spelling_has_one_canonical_text(void **state) {
    const char *clean = read_canonical(*state, "testdata/spellings/clean.yaml");
    glob_t paths;
    assert_int_equal(glob("testdata/spellings/*", 0, NULL, &paths), 0);
    assert_true(paths.gl_pathc > 1);
    for (size_t i = 0; i < paths.gl_pathc; i++)
        assert_string_equal(read_canonical(*state, paths.gl_pathv[i]), clean);
    globfree(&paths);
}

static void every_change_of_meaning_shows_in_the_canonical_text(void **state) {
    Front *front = *state;
    static const char *const stages[] = {
        "- map: y[i, j] = 1\n",
        "- map: y[j, i] = 1\n",
        "- map: y[i, j] = 1.0000001\n",
        "- map: y[i, j] = 1 if i\n",
        "- map: {over: k, body: 'y[i, j] = 1'}\n",
        "- map: y[i, j] = 1\nassume: K > 0\n",
        "- partial: {over: k, state: {s: 0}, body: s = s}\n",
        "- partial: {over: k, state: {s: 1}, body: s = s}\n",
        "- partial: {over: k, state: {s: 1}, body: s = s, step: 1}\n",
    };
    const char *texts[COUNT_OF(stages)];
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        accept(front, stages[i]);
        texts[i] = front->parsed.canonical;
        for (size_t k = 0; k < i; k++)
            assert_string_not_equal(texts[i], texts[k]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_float_contraction_shows_its_narrow_factors),
        TEST(where_stays_narrow_if_the_literal_fits),
        TEST(only_moved_axes_are_reindexed),
        TEST(a_fold_reads_earlier_temporaries_at_its_chunk),
        TEST(a_state_varies_with_what_flows_into_it),
        TEST(sizes_come_from_their_first_plain_use),
        TEST(defines_replace_consts_and_fix_sizes),
        TEST(the_command_line_wins_over_files),
        TEST(statements_have_one_spelling),
        TEST(every_spelling_has_one_canonical_text),
        TEST(every_change_of_meaning_shows_in_the_canonical_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
