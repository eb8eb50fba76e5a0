#include "tests/tile/tile_opt.h"

#include "cmd/common/call/call.h"
#include "cmd/common/help.h"
#include "cmd/common/jobs/parallel.h"
#include "ir/eval/compare.h"
#include "ir/eval/reference.h"

#include <string.h>

TileKernel *read_tiles(const SourceFile *source, Diagnostics *diagnostics) {
    TileKernel *kernel = source ? tile_parse(source, diagnostics) : NULL;
    return kernel && tile_verify(kernel, "parsing", diagnostics) ? kernel : NULL;
}

bool run_pass(TileKernel *kernel, const TilePass *pass, Diagnostics *diagnostics) {
    pass->run(kernel);
    return tile_verify(kernel, pass->name, diagnostics);
}

const KernelSchedule *read_schedule(const SourceFile *source, const KernelSchedule *model,
                                    Diagnostics *diagnostics) {
    Program **programs = ARENA_ARRAY(diagnostics->arena, Program *, model->nests.count);
    for (size_t i = 0; i < model->nests.count; i++)
        programs[i] = model->nests.items[i].tiles.program;
    const KernelSchedule *schedule =
        source ? kernel_schedule_parse(source, model->frame.program, programs, model->nests.count,
                                       diagnostics)
               : NULL;
    return schedule && kernel_schedule_verify(schedule, diagnostics) ? schedule : NULL;
}

const Schedule *read_nests(const SourceFile *source, const Compilation *compilation) {
    const Schedule *model = compilation->nesting->schedule;
    const Schedule *schedule =
        source ? schedule_parse(source, compilation->parsed.program, model->nests.items,
                                model->nests.count, compilation->diagnostics)
               : NULL;
    return schedule && schedule_verify(schedule, compilation->diagnostics) ? schedule : NULL;
}

const Compilation *lower_operand(Invocation *invocation, const Option *options, size_t count) {
    if (!command_parse(invocation, options, count))
        return NULL;
    Compilation *compilation = ARENA_NEW(invocation->arena, Compilation);
    *compilation =
        (Compilation){invocation->arena, invocation->diagnostics, .options = invocation->compile};
    return driver_parse(compilation) && driver_lower(compilation) ? compilation : NULL;
}

static void print_tiles(const TileKernel *kernel) {
    Text text = {.arena = kernel->arena};
    tile_print(kernel, &text);
    fputs(text_string(&text), stdout);
}

static void command_nests(Invocation *invocation) {
    const char *path = NULL;
    const Option option = {"from", 0, "FILE", "take the Schedule from here", .text = &path};
    const Compilation *compilation = lower_operand(invocation, &option, 1);
    if (!compilation)
        return;
    const Schedule *schedule =
        path ? read_nests(document_read(path, invocation->diagnostics), compilation)
             : compilation->nesting->schedule;
    Text text = {.arena = invocation->arena};
    if (schedule)
        schedule_print(schedule, &text);
    fputs(text_string(&text), stdout);
}

static void command_build(Invocation *invocation) {
    Diagnostics *diagnostics = invocation->diagnostics;
    const char *path = NULL;
    const Option option = {"from", 0, "FILE", "take the kernel's Schedule from here",
                           .text = &path};
    const Compilation *compilation = lower_operand(invocation, &option, 1);
    if (!compilation)
        return;
    const Nesting *nesting = compilation->nesting;
    const KernelSchedule *schedule = nesting->nests[nesting->schedule->lead].schedule;
    if (path)
        schedule = read_schedule(document_read(path, diagnostics), schedule, diagnostics);
    if (!schedule)
        return;
    TileKernel kernel = {invocation->arena, schedule->frame, .traced = compilation->options.trace,
                         .body = ARENA_NEW(invocation->arena, TileBlock)};
    tile_build(&kernel, schedule, kernel.traced ? compilation->parsed.marked->program : NULL);
    if (tile_verify(&kernel, "build", diagnostics))
        print_tiles(&kernel);
}

static bool run_named_pass(Invocation *invocation, TileKernel *kernel, const char *name) {
    for (const TilePass *pass = tile_passes; pass->name; pass++)
        if (!strcmp(pass->name, name))
            return run_pass(kernel, pass, invocation->diagnostics);
    return diagnose(invocation->diagnostics, SEVERITY_ERROR, NOWHERE, "there is no pass '%s'",
                    name);
}

static void command_passes(Invocation *invocation) {
    WordList names = {0};
    const Option option = {"pass", 'p', "NAME", "run this pass; may be repeated", .words = &names};
    if (!command_parse_plain(invocation, &option, 1))
        return;
    Diagnostics *diagnostics = invocation->diagnostics;
    TileKernel *kernel =
        read_tiles(document_read(invocation->operands.items[0], diagnostics), diagnostics);
    for (size_t i = 0; kernel && i < names.count; i++)
        kernel = run_named_pass(invocation, kernel, names.items[i]) ? kernel : NULL;
    if (kernel)
        print_tiles(kernel);
}

/* Takes Tile IR, as `build` leaves it, through every pass and on to thread IR. */
static bool lower_file(Emitted *emitted, const char *path, Diagnostics *diagnostics) {
    TileKernel *kernel = read_tiles(document_read(path, diagnostics), diagnostics);
    for (const TilePass *pass = tile_passes; kernel && pass->name; pass++)
        kernel = run_pass(kernel, pass, diagnostics) ? kernel : NULL;
    return kernel && emit_kernel(emitted, kernel, diagnostics) &&
           kernel_verify(&emitted->kernel, diagnostics);
}

static void command_lower(Invocation *invocation) {
    Emitted emitted;
    Text text = {.arena = invocation->arena};
    if (!command_parse_plain(invocation, NULL, 0) ||
        !lower_file(&emitted, invocation->operands.items[0], invocation->diagnostics))
        return;
    kernel_print(&emitted.kernel, &text);
    fputs(text_string(&text), stdout);
}

/* The file's kernel takes the place of the program's own, so both must declare the same arguments.
 */
static void command_emulate(Invocation *invocation) {
    Diagnostics *diagnostics = invocation->diagnostics;
    Call call = {.device = "emu"};
    Emitted emitted;
    if (!call_prepare(&call, invocation, NULL, 0) || !driver_lower(&call.compilation) ||
        !lower_file(&emitted, invocation->operands.items[1], diagnostics))
        return;
    if (schedule_is_split(call.compilation.nesting->schedule)) {
        diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "the program must be one nest");
        return;
    }
    call.compilation.kernel = call.compilation.nesting->nests->kernel = emitted.kernel;
    const Ledger *reference =
        reference_run(&call.arguments, &(ReferenceOptions){0}, invocation->arena, diagnostics);
    Arguments results = arguments_fork(&call.arguments, invocation->arena);
    DeviceOptions options = call_device_options(&call);
    if (!reference || !nests_keep_metadata(&call.compilation, &(MetadataBlob){0}) ||
        !device_emulate(&call.compilation, device_arguments(&results, invocation->arena), &options))
        return;
    Verdict verdict = compare_results(reference, &results, true);
    printf("%lld right, %lld wrong, %lld not judged\n", (long long)(verdict.judged - verdict.wrong),
           (long long)verdict.wrong, (long long)verdict.unjudged);
}

const Command commands[] = {
    {"nests", "PROGRAM", "Print the Schedule of a program's nests", "gemm.yaml", command_nests},
    {"build", "PROGRAM", "Print a program's Tile IR before any pass", "gemm.yaml", command_build},
    {"passes", "TILES", "Verify Tile IR, run passes on it, and print it", "gemm.tile -p hoist",
     command_passes},
    {"lower", "TILES", "Run every pass on Tile IR, and print its thread IR", "gemm.tile",
     command_lower},
    {"emulate", "PROGRAM TILES", "Run Tile IR on the emulator, against a program's reference",
     "gemm.yaml gemm.tile", command_emulate},
    {"round-trip", "PROGRAM", "Check that the text of each level holds all of it", "gemm.yaml",
     command_round_trip},
};

const size_t command_count = COUNT_OF(commands);

int main(int argc, char **argv) {
    Arena arena = {0};
    Diagnostics diagnostics = {.arena = &arena};
    Invocation invocation = {.arguments = argv + 2, .arena = &arena, .diagnostics = &diagnostics};
    for (size_t i = 0; i < command_count && argc > 1; i++)
        invocation.command = strcmp(commands[i].name, argv[1]) ? invocation.command : &commands[i];
    if (!invocation.command) {
        for (const Command *command = commands; command < commands + command_count; command++)
            fprintf(stderr, "tile-opt %s %s\n    %s\n", command->name, command->operands,
                    command->summary);
        return EXIT_BAD_USAGE;
    }
    main_stack_enlarge();
    invocation.command->run(&invocation);
    command_report(&invocation, &diagnostics);
    arena_free(&arena);
    return invocation.status;
}
