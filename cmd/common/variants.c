/* The kernels of a command line, and their names: NAME_D64_H8. */
#include "cmd/common/variants.h"

#include <ctype.h>
#include <string.h>

static bool has_name(const Parsed *parsed, const char *name) {
    for (size_t i = 0; i < parsed->consts.count; i++)
        if (strcmp(parsed->consts.items[i].key, name) == 0)
            return true;
    for (size_t i = 0; i < parsed->program->symbols.count; i++) {
        const Symbol *symbol = &parsed->program->symbols.items[i];
        if (symbol->is_size && strcmp(symbol->name, name) == 0)
            return true;
    }
    return false;
}

/* Row p of the result says which defines program p takes. One that cannot be read without defines
 * takes them all, and so does every program if none has the name: the front end then explains. */
static bool *assign_defines(const Grid *defines, const Invocation *invocation) {
    size_t programs = invocation->operands.count, width = defines->count;
    bool *takes = ARENA_ARRAY(invocation->arena, bool, width *programs);
    bool *taken = ARENA_ARRAY(invocation->arena, bool, width);
    for (size_t p = 0; programs > 1 && width && p < programs; p++) {
        Arena arena = {.on_exhausted = invocation->arena->on_exhausted};
        Compilation plain = {.arena = &arena,
                             .diagnostics = &(Diagnostics){.arena = &arena},
                             .options.path = invocation->operands.items[p]};
        bool parsed = driver_parse(&plain);
        for (size_t d = 0; d < width; d++) {
            bool known = parsed && has_name(&plain.parsed, defines->items[d].key);
            takes[p * width + d] = known || !parsed;
            taken[d] |= known;
        }
        arena_free(&arena);
    }
    for (size_t i = 0; i < programs * width; i++)
        takes[i] |= !taken[i % width];
    return takes;
}

/* As part of an identifier: -0.5 becomes m0p5. */
static void append_spelling(Text *suffix, const char *text) {
    for (; *text; text++) {
        if (isalnum((unsigned char)*text))
            text_append(suffix, text, 1);
        else if (*text != ' ')
            text_append(suffix, *text == '-' ? "m" : *text == '.' ? "p" : "_", 1);
    }
}

static void choose_values(CompileOptions *options, const Grid *defines, size_t number,
                          Arena *arena) {
    Text suffix = {.arena = arena};
    options->defines = grid_point(defines, number, arena);
    for (size_t i = 0; i < defines->count; i++) {
        const Setting *define = &options->defines.items[i];
        if (defines->items[i].values.count > 1)
            append_spelling(&suffix, arena_format(arena, "_%s%s", define->key, define->value));
    }
    options->name_suffix = suffix.bytes;
}

bool variants_expand(KernelList *kernels, Invocation *invocation) {
    Arena *arena = invocation->arena;
    Grid defines = {0};
    if (!grid_read(&defines, &invocation->compile.defines, "-D", invocation))
        return false;
    const bool *takes = assign_defines(&defines, invocation);

    for (size_t p = 0; p < invocation->operands.count; p++) {
        Grid own = {0};
        for (size_t d = 0; d < defines.count; d++)
            if (takes[p * defines.count + d])
                LIST_PUSH(arena, own, defines.items[d]);
        size_t count = grid_size(&own);
        if (kernels->count + count > MAX_KERNELS)
            return command_usage_error(invocation, "that is more than %d kernels in one compile",
                                       MAX_KERNELS);
        CompileOptions options = invocation->compile;
        options.path = invocation->operands.items[p];
        for (size_t number = 0; number < count; number++) {
            choose_values(&options, &own, number, arena);
            LIST_PUSH(arena, *kernels, options);
        }
    }
    return true;
}
