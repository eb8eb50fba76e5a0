/* The runtime's side of a graph: what a load refuses, and what drivers are asked, in what order. */
#include "compiler/driver/driver.h"
#include "compiler/graph/graph.h"
#include "runtime/failure.h"
#include "runtime/graph/graph.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

enum { LENGTH = 64, WORKSPACE = 1 << 12, MOST_TENSORS = 3 };

typedef struct {
    Arena arena;
    Diagnostics diagnostics;
    Metadata interface;
    MetadataBlob blob;
    /* Into the blob, for a test to spoil. */
    ScheduledNode *nodes;
    BufferRecord *buffers;
    DfcToken *dependencies;
    Graph *graph;
    DfcGraphFault fault;
    DfcError error;

    /* The drivers write each call into the journal, and fail one that starts with `doomed`. */
    Text journal;
    const char *doomed;
    bool coalesces;
    int allocations;
    DfcDomainDriver domains;
    DfcRouteDriver routes;
} Fixture;

/* Drivers */

#define NOTE(context, error, ...)                                                                  \
    note((context), (error), arena_format(&((Fixture *)(context))->arena, __VA_ARGS__))

static DfcStatus note(Fixture *fixture, DfcError *error, const char *call) {
    text_format(&fixture->journal, "%s; ", call);
    if (fixture->doomed && strncmp(call, fixture->doomed, strlen(fixture->doomed)) == 0)
        return FAIL(error, DFC_ERROR_CUDA, "doomed");
    return DFC_OK;
}

static DfcStatus open_domain(void *context, DfcDomain *domain, void *stream, DfcError *error) {
    (void)stream;
    return NOTE(context, error, "open %s", domain->name);
}

static int coalesce(void *context, const DfcDomain *domain) {
    NOTE(context, NULL, "offer %u", domain->index);
    return ((Fixture *)context)->coalesces;
}

static DfcStatus await_token(void *context, const DfcDomain *domain, DfcToken token,
                             DfcError *error) {
    return NOTE(context, error, "%u waits %u.%u.%u", domain->index, token.domain, token.slot,
                token.generation);
}

static DfcStatus run(void *context, const DfcDomain *domain, const DfcOperation *operation,
                     DfcError *error) {
    return NOTE(context, error, "%u runs %u", domain->index, operation->node);
}

static DfcStatus record(void *context, const DfcDomain *domain, DfcToken token, int shared,
                        DfcError *error) {
    assert_int_equal(domain->index, token.domain);
    return NOTE(context, error, "%s %u.%u.%u", shared ? "share" : "record", token.domain,
                token.slot, token.generation);
}

static DfcStatus synchronize(void *context, DfcToken token, DfcError *error) {
    return NOTE(context, error, "synchronize %u.%u.%u", token.domain, token.slot, token.generation);
}

static void drain(void *context, const DfcDomain *domain) {
    NOTE(context, NULL, "drain %u", domain->index);
}

static void *aligned_in(Arena *arena, size_t bytes) {
    char *memory = arena_allocate(arena, bytes + WORKSPACE_ALIGN, 1);
    return memory + -(uintptr_t)memory % WORKSPACE_ALIGN;
}

static DfcStatus allocate(void *context, const DfcDomain *domain, size_t bytes, void **memory,
                          DfcError *error) {
    Fixture *fixture = context;
    TRY(NOTE(context, error, "allocate %zu on %s", bytes, domain->name));
    *memory = aligned_in(&fixture->arena, bytes);
    fixture->allocations++;
    return DFC_OK;
}

static void release(void *context, const DfcDomain *domain, void *memory) {
    (void)domain, (void)memory;
    ((Fixture *)context)->allocations--;
}

static DfcStatus check_route(void *context, const DfcDomain *source, const DfcDomain *destination,
                             DfcError *error) {
    return NOTE(context, error, "route %u>%u", source->index, destination->index);
}

static DfcStatus copy(void *context, const DfcTransfer *transfer, DfcError *error) {
    return NOTE(context, error, "copy %u>%u", transfer->source->index,
                transfer->destination->index);
}

/* The fixture */

static int set_up(void **state) {
    Fixture *fixture = *state = test_calloc(1, sizeof *fixture);
    fixture->diagnostics.arena = fixture->journal.arena = &fixture->arena;
    fixture->domains = (DfcDomainDriver){fixture, open_domain, coalesce, await_token, run,
                                         record,  synchronize, drain,    allocate,    release};
    fixture->routes = (DfcRouteDriver){fixture, check_route, copy};
    return 0;
}

static int tear_down(void **state) {
    Fixture *fixture = *state;
    dfcrt_graph_close(fixture->graph);
    int leaked = fixture->allocations;
    arena_free(&fixture->arena);
    test_free(fixture);
    return leaked;
}

static void compile(Fixture *fixture, const char *name) {
    Compilation compilation = {.arena = &fixture->arena,
                               .diagnostics = &fixture->diagnostics,
                               .options.path =
                                   arena_format(&fixture->arena, "testdata/graphs/%s.yaml", name)};
    EncodedGraph encoded;
    Schedule schedule;
    assert_true(driver_parse(&compilation));
    assert_true(graph_encode(&encoded, compilation.graph, target_find(DEFAULT_TARGET), ""));
    fixture->blob = encoded.schedule;
    assert_int_equal(dfcrt_metadata_open(&fixture->interface, encoded.interface.bytes,
                                         encoded.interface.size, NULL),
                     DFC_OK);
    assert_int_equal(dfcrt_schedule_open(&schedule, &fixture->interface, fixture->blob.bytes,
                                         fixture->blob.size, NULL),
                     DFC_OK);
    fixture->nodes = (ScheduledNode *)schedule.nodes;
    fixture->buffers = (BufferRecord *)schedule.buffers;
    fixture->dependencies = (DfcToken *)schedule.dependencies;
}

static DfcStatus load(Fixture *fixture) {
    dfcrt_graph_close(fixture->graph);
    fixture->graph = NULL;
    return dfcrt_graph_open(&fixture->graph, &fixture->interface, fixture->blob.bytes,
                            fixture->blob.size, &fixture->fault, &fixture->error);
}

static DfcStatus configure(Fixture *fixture, const DfcDomainDriver *host) {
    DfcGraphOptions options = {.size = sizeof options,
                               .gpu_driver = &fixture->domains,
                               .host_driver = host,
                               .route_driver = &fixture->routes};
    return dfcrt_graph_configure(fixture->graph, &options, &fixture->error);
}

static void prepare(Fixture *fixture, const char *name) {
    compile(fixture, name);
    assert_int_equal(load(fixture), DFC_OK);
    assert_int_equal(configure(fixture, &fixture->domains), DFC_OK);
}

/* Starts the journal anew. */
static DfcStatus launch(Fixture *fixture, int64_t length) {
    DfcTensor tensors[MOST_TENSORS];
    for (int i = 0; i < MOST_TENSORS; i++)
        tensors[i] =
            (DfcTensor){aligned_in(&fixture->arena, WORKSPACE), DFC_F32, 1, {length}, NULL};
    DfcArguments arguments = {.size = sizeof arguments,
                              .tensors = tensors,
                              .tensor_count = fixture->interface.tensor_count,
                              .scalars = &(DfcScalar){.real = 2},
                              .scalar_count = fixture->interface.scalar_count};
    Span workspace = {(uintptr_t)aligned_in(&fixture->arena, WORKSPACE), WORKSPACE};
    fixture->journal = (Text){.arena = &fixture->arena};
    return dfcrt_graph_launch(fixture->graph, &arguments, workspace, NULL, &fixture->error);
}

static void assert_contains(const char *text, const char *words) {
    if (!strstr(text, words))
        fail_msg("'%s' is not in '%s'", words, text);
}

static bool was_asked(const Fixture *fixture, const char *words) {
    return strstr(text_string(&fixture->journal), words);
}

/* Loading */

/* Afterwards the blob is whole again. */
static void expect_refusal(Fixture *fixture, uint32_t node, const char *words) {
    assert_int_equal(load(fixture), DFC_ERROR_GRAPH);
    assert_int_equal(fixture->fault.node, node);
    assert_contains(fixture->error.message, arena_format(&fixture->arena, "node %u (", node));
    assert_contains(fixture->error.message, words);
    compile(fixture, "relay");
}

static DfcToken *first_dependency(const Fixture *fixture, uint32_t node) {
    return &fixture->dependencies[fixture->nodes[node].dependencies.first];
}

static void a_load_refuses_a_wrong_order(void **state) {
    Fixture *fixture = *state;
    compile(fixture, "relay");
    first_dependency(fixture, 4)->generation = 99;
    expect_refusal(fixture, 4, "no earlier node completes its dependency");
    *first_dependency(fixture, 2) = fixture->nodes[3].completion;
    expect_refusal(fixture, 2, "no earlier node completes its dependency");
    *first_dependency(fixture, 3) = fixture->nodes[6].completion;
    expect_refusal(fixture, 3, "closes a cycle");
    fixture->nodes[2].completion = fixture->nodes[0].completion;
    expect_refusal(fixture, 2, "repeats that of node 0");
    fixture->nodes[2].completion = (DfcToken){0, fixture->nodes[0].completion.slot, 99};
    expect_refusal(fixture, 3, "node 2 has taken the slot");
    fixture->nodes[1].dependencies.count = 0;
    expect_refusal(fixture, 1, "'doubled' is read before it is written");
    fixture->nodes[2].dependencies.count = 0;
    expect_refusal(fixture, 2, "it writes 'total' without waiting for node 1");
}

static void a_load_refuses_a_wrong_tensor(void **state) {
    enum { DOUBLED = 3 };
    Fixture *fixture = *state;
    compile(fixture, "relay");
    fixture->buffers[DOUBLED].type = DFC_F16;
    expect_refusal(fixture, 0, "the type does not match");
    fixture->buffers[DOUBLED].rank = 0;
    expect_refusal(fixture, 0, "the shape does not match");
    fixture->nodes[3].source = fixture->nodes[3].completion.domain;
    expect_refusal(fixture, 3, "is not on the device of host");
}

static void no_damaged_word_gets_past_a_load_and_a_launch(void **state) {
    static const uint32_t damages[] = {1, 2, UINT32_MAX, 1U << 31};
    Fixture *fixture = *state;
    compile(fixture, "relay");
    uint32_t *words = (uint32_t *)fixture->blob.bytes;
    size_t end = ((const ScheduleHeader *)words)->parts[PART_INTERFACES].offset / sizeof *words;
    size_t refused = 0;
    for (size_t i = 0; i < end * COUNT_OF(damages); i++) {
        words[i % end] ^= damages[i / end];
        if (load(fixture) != DFC_OK)
            refused++;
        else if (configure(fixture, &fixture->domains) == DFC_OK)
            launch(fixture, LENGTH);
        words[i % end] ^= damages[i / end];
    }
    assert_true(refused > end);
    for (size_t size = fixture->blob.size - 8; size < fixture->blob.size; size -= 8) {
        fixture->blob.size = size;
        assert_int_equal(load(fixture), DFC_ERROR_FORMAT);
    }
}

/* Running */

static void one_domain_is_offered_coalescing_once(void **state) {
    Fixture *fixture = *state;
    prepare(fixture, "chain");
    fixture->coalesces = true;
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_string_equal(text_string(&fixture->journal),
                        "open gpu0.main; offer 0; 0 runs 0; 0 runs 1; 0 runs 2; 0 runs 3; ");
    fixture->coalesces = false;
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_string_equal(text_string(&fixture->journal),
                        "open gpu0.main; offer 0; 0 runs 0; record 0.0.0; "
                        "0 waits 0.0.0; 0 runs 1; record 0.1.0; "
                        "0 waits 0.1.0; 0 waits 0.0.0; 0 runs 2; record 0.0.1; "
                        "0 waits 0.0.1; 0 runs 3; record 0.0.2; ");
}

static void several_domains_fork_and_join_and_are_never_offered_it(void **state) {
    Fixture *fixture = *state;
    prepare(fixture, "relay");
    fixture->coalesces = true;
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_false(was_asked(fixture, "offer"));
    const char *journal = text_string(&fixture->journal);
    assert_contains(journal, "share 0.2.0; 1 waits 0.2.0; 2 waits 0.2.0; 0 runs 0; ");
    assert_contains(journal, "0 waits 0.0.0; copy 0>2; share 2.0.0; ");
    assert_contains(journal, "1 runs 9; share 1.0.1; 0 waits 1.0.1; 0 waits 2.1.1; ");
}

static void another_drivers_token_is_synchronized(void **state) {
    Fixture *fixture = *state;
    DfcDomainDriver host = fixture->domains;
    prepare(fixture, "relay");
    assert_int_equal(configure(fixture, &host), DFC_OK);
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_true(was_asked(fixture, "synchronize 1.0.0") && !was_asked(fixture, "2 waits 1"));
    assert_int_equal(configure(fixture, &fixture->domains), DFC_OK);
    host.drain = NULL;
    assert_int_equal(configure(fixture, &host), DFC_ERROR_ARGUMENT);
}

static void a_failed_preflight_queues_nothing(void **state) {
    static const char *const cases[][2] = {{"open host", "node 3 (transfer): doomed"},
                                           {"route 2>0", "node 7 (transfer): doomed"},
                                           {"allocate", "doomed"}};
    Fixture *fixture = *state;
    prepare(fixture, "relay");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture->doomed = cases[i][0];
        assert_int_equal(launch(fixture, LENGTH), DFC_ERROR_CUDA);
        assert_string_equal(fixture->error.message, cases[i][1]);
        assert_false(was_asked(fixture, "share") || was_asked(fixture, "runs"));
    }
}

static void a_failure_drains_every_domain_and_the_next_launch_works(void **state) {
    Fixture *fixture = *state;
    prepare(fixture, "relay");
    fixture->doomed = "copy 1>2";
    assert_int_equal(launch(fixture, LENGTH), DFC_ERROR_CUDA);
    assert_string_equal(fixture->error.message, "node 5 (transfer): doomed");
    assert_string_equal(strstr(text_string(&fixture->journal), fixture->doomed),
                        "copy 1>2; drain 0; drain 1; drain 2; ");
    fixture->doomed = NULL;
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
}

static void storage_grows_only_after_its_users_have_ended(void **state) {
    Fixture *fixture = *state;
    prepare(fixture, "relay");
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_true(was_asked(fixture, "allocate 768 on host"));
    assert_int_equal(launch(fixture, 2 * LENGTH), DFC_OK);
    assert_true(was_asked(fixture, "drain 2; allocate 1536 on host"));
    assert_int_equal(launch(fixture, LENGTH), DFC_OK);
    assert_false(was_asked(fixture, "allocate"));
    assert_int_equal(fixture->allocations, 1);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_load_refuses_a_wrong_order),
        TEST(a_load_refuses_a_wrong_tensor),
        TEST(no_damaged_word_gets_past_a_load_and_a_launch),
        TEST(one_domain_is_offered_coalescing_once),
        TEST(several_domains_fork_and_join_and_are_never_offered_it),
        TEST(another_drivers_token_is_synchronized),
        TEST(a_failed_preflight_queues_nothing),
        TEST(a_failure_drains_every_domain_and_the_next_launch_works),
        TEST(storage_grows_only_after_its_users_have_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
