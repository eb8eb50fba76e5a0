/* Checks that a text holds all of its IR: whatever follows from the IR also follows from the text.
 */
#include "tests/tile/tile_opt.h"

#include "compiler/driver/nests_report.h"
#include "compiler/support/json.h"

#include <stdio.h>
#include <string.h>

static const SourceFile *as_file(Arena *arena, const char *name, const char *text) {
    SourceFile file = {arena_format(arena, "<%s>", name), text, strlen(text)};
    return arena_copy(arena, &file, 1, sizeof file);
}

/* Reports the first line that differs. */
static bool is_same(const SourceFile *wanted, const Text *text, const char *what,
                    Diagnostics *diagnostics) {
    const char *got = text_string(text);
    Location location = {wanted, 1, 1};
    size_t same = 0, line = 0;
    for (; got[same] && got[same] == wanted->text[same]; same++) {
        location.line += got[same] == '\n';
        line = got[same] == '\n' ? same + 1 : line;
    }
    location.column += (uint32_t)(same - line);
    return got[same] == wanted->text[same] ||
           diagnose(diagnostics, SEVERITY_ERROR, location, "%s gives another line here: %.*s", what,
                    (int)strcspn(got + line, "\n"), got + line);
}

static bool prints_as(const TileKernel *kernel, const SourceFile *wanted, const char *what,
                      Diagnostics *diagnostics) {
    Text text = {.arena = diagnostics->arena};
    tile_print(kernel, &text);
    return is_same(wanted, &text, what, diagnostics);
}

/* Takes the first kernel off a listing, in which each has a line "; after PASS" before it. */
static const SourceFile *take_kernel(Arena *arena, const char **listing) {
    const char *title = *listing + strlen("; "), *start = strchr(title, '\n') + 1;
    const char *end = strstr(start, "\n; after ");
    *listing = end ? end + 1 : start + strlen(start);
    return as_file(arena, arena_format(arena, "%.*s", (int)(start - 1 - title), title),
                   end ? arena_format(arena, "%.*s", (int)(end - start), start) : start);
}

/* The metadata has what the thread IR's text leaves out, such as the grid and the tensor maps. That
 * of a stage graph also has the limits of the program before it was cut, which no nest declares. */
static bool launches_alike(const Kernel *parsed, const Kernel *own, Diagnostics *diagnostics) {
    /* These two only shape what a caller is told, so the Tile IR does not have them. */
    for (size_t i = 0;
         i < own->program->assumptions.count && i < parsed->program->assumptions.count; i++)
        parsed->program->assumptions.items[i].text = own->program->assumptions.items[i].text;
    for (size_t i = 0; i < own->program->tensors.count && i < parsed->program->tensors.count; i++)
        parsed->program->tensors.items[i].fully_stored =
            own->program->tensors.items[i].fully_stored;
    MetadataBlob got, wanted;
    return metadata_write(&got, parsed, "", diagnostics->arena, diagnostics) &&
           metadata_write(&wanted, own, "", diagnostics->arena, diagnostics) &&
           ((got.size == wanted.size && !memcmp(got.bytes, wanted.bytes, got.size)) ||
            diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "the parsed text gives other metadata"));
}

static bool emits_alike(const TileKernel *tiles, const Kernel *own, Diagnostics *diagnostics) {
    Text got = {.arena = diagnostics->arena}, wanted = got;
    Emitted emitted;
    if (!emit_kernel(&emitted, tiles, diagnostics))
        return false;
    kernel_print(&emitted.kernel, &got);
    kernel_print(own, &wanted);
    return is_same(as_file(got.arena, "thread IR", text_string(&wanted)), &got, "the parsed text",
                   diagnostics) &&
           (tiles->nests.count > 1 || launches_alike(&emitted.kernel, own, diagnostics));
}

static bool check_tiles(const char *listing, const Kernel *own, Diagnostics *diagnostics) {
    const SourceFile *text = take_kernel(diagnostics->arena, &listing);
    for (const TilePass *pass = tile_passes;; pass++) {
        TileKernel *kernel = read_tiles(text, diagnostics);
        if (!kernel || !prints_as(kernel, text, "printing it again", diagnostics))
            return false;
        if (!pass->name)
            return emits_alike(kernel, own, diagnostics);
        text = take_kernel(diagnostics->arena, &listing);
        if (!run_pass(kernel, pass, diagnostics) ||
            !prints_as(kernel, text, "the pass, on parsed text,", diagnostics))
            return false;
    }
}

static bool check_kernel(const LoweredNest *nest, const Parsed *written, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const Program *marked = nest->kernel.trace_writers ? written->marked->program : NULL;
    Text first = {.arena = arena}, second = first, listing = first, relisting = first;
    kernel_schedule_print(nest->schedule, &first);
    const SourceFile *text = as_file(arena, "schedule", text_string(&first));
    const KernelSchedule *parsed = read_schedule(text, nest->schedule, diagnostics);
    if (!parsed)
        return false;
    kernel_schedule_print(parsed, &second);
    return is_same(text, &second, "printing it again", diagnostics) &&
           tile_compile(nest->schedule, marked, &listing, diagnostics) &&
           tile_compile(parsed, marked, &relisting, diagnostics) &&
           is_same(as_file(arena, "tile IR", text_string(&listing)), &relisting,
                   "the parsed schedule", diagnostics) &&
           check_tiles(text_string(&listing), &nest->kernel, diagnostics);
}

/* The artifact tells of the nests apart from their text, so the parsed ones must give it too. */
static bool check_nests(const Compilation *compilation) {
    Arena *arena = compilation->arena;
    Text first = {.arena = arena}, second = first, wanted = first, got = first;
    schedule_print(compilation->nesting->schedule, &first);
    const SourceFile *text = as_file(arena, "nests", text_string(&first));
    Nesting nesting = *compilation->nesting;
    Compilation reread = *compilation;
    reread.nesting = &nesting;
    nesting.schedule = read_nests(text, compilation);
    if (!nesting.schedule)
        return false;
    schedule_print(nesting.schedule, &second);
    json_write(nests_describe(compilation), JSON_INDENT(1), &wanted);
    json_write(nests_describe(&reread), JSON_INDENT(1), &got);
    return is_same(text, &second, "printing it again", compilation->diagnostics) &&
           is_same(as_file(arena, "artifact", text_string(&wanted)), &got, "the parsed text",
                   compilation->diagnostics);
}

void command_round_trip(Invocation *invocation) {
    const Compilation *compilation = lower_operand(invocation, NULL, 0);
    if (!compilation)
        return;
    printf("nests: %s\n", check_nests(compilation) ? "same" : "differs");
    for (size_t i = 0; i < compilation->nesting->schedule->nests.count; i++) {
        const LoweredNest *nest = &compilation->nesting->nests[i];
        printf("%s: %s\n", nest->kernel.program->name,
               check_kernel(nest, &compilation->parsed, invocation->diagnostics) ? "same"
                                                                                 : "differs");
    }
}
