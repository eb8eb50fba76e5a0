#include "cmd/compile/product.h"

#include "cmd/compile/taken_names.h"
#include "codegen/embed.h"
#include "compiler/graph/graph.h"

#include <string.h>

typedef struct {
    LIST(FileToWrite) list;
    LIST(Output) kinds;  /* by file */
    Text header, source; /* for all the targets */
} Files;

static void add_file(Files *files, const Product *product, const Target *target, Output kind,
                     const char *extension, const Text *contents) {
    Arena *arena = product->builds->arena;
    const char *folder = product->folder;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    const char *path = arena_format(arena, "%s%s%s%s%s.%s", folder, slash, product->name,
                                    target ? "." : "", target ? target->name : "", extension);
    LIST_PUSH(arena, files->list, (FileToWrite){path + (strcmp(folder, ".") ? 0 : 2), contents});
    LIST_PUSH(arena, files->kinds, kind);
}

static bool is_wanted(const Product *product, Output output) {
    const CompileOptions *options = &product->builds->options;
    if (output == OUTPUT_LIBRARY)
        return product->builds->graph && graph_has_host_programs(product->builds->graph);
    if (output >= OUTPUT_CUBIN)
        return !options->for_unit;
    return options->emit[output] && (!product->is_unit || output == OUTPUT_PTX);
}

/* Of the outputs before `end`. */
static void list_files(Files *files, const Product *product, Output end) {
    for (Output output = 0; output < end; output++) {
        const char *extension = output_kinds[output].extension;
        if (!is_wanted(product, output))
            continue;
        if (output == OUTPUT_HEADER) {
            add_file(files, product, NULL, output, extension, &files->header);
            if (product->embedded)
                add_file(files, product, NULL, output, "c", &files->source);
            continue;
        }
        for (Compilation *build = product->builds; build < product->builds + product->count;
             build++)
            add_file(files, product, product->count > 1 ? build->options.target : NULL, output,
                     extension, &build->outputs[output]);
    }
}

PathList product_paths(const Product *product) {
    Files files = {0};
    PathList paths = {0};
    list_files(&files, product, OUTPUT_COUNT);
    for (size_t i = 0; i < files.list.count; i++)
        LIST_PUSH(product->builds->arena, paths, files.list.items[i].path);
    return paths;
}

static bool join_targets(Files *files, const Product *product) {
    Arena *arena = product->builds->arena;
    Image *images = ARENA_ARRAY(arena, Image, product->count);
    for (size_t i = 0; i < product->count; i++) {
        const Compilation *build = &product->builds[i];
        images[i] = (Image){build->options.target, &build->outputs[OUTPUT_CUBIN],
                            &build->outputs[OUTPUT_HEADER]};
    }
    Embedding embedding = {product->name, product->is_unit, images, product->count};
    files->header.arena = files->source.arena = arena;
    if (product->embedded)
        embed_write_source(&embedding, &files->source);
    return embed_join_headers(&embedding, &files->header, product->builds->diagnostics);
}

bool product_check_name(const Product *product) {
    return !is_wanted(product, OUTPUT_HEADER) ||
           check_header_name(product->name, product->builds->diagnostics);
}

bool product_write(const Product *product, bool succeeded, const PathList *inputs) {
    Diagnostics *diagnostics = product->builds->diagnostics;
    Files files = {0};
    if (succeeded && is_wanted(product, OUTPUT_HEADER) && !join_targets(&files, product))
        return false;
    list_files(&files, product, succeeded ? OUTPUT_COUNT : OUTPUT_CUBIN);
    size_t made = 0;
    for (size_t i = 0; i < files.list.count; i++) {
        FileToWrite file = files.list.items[i];
        if (!file.contents->arena)
            continue;
        if (!check_spares_inputs(file.path, inputs, diagnostics) ||
            !check_replaceable(file.path, files.kinds.items[i], diagnostics))
            return false;
        files.list.items[made++] = file;
    }
    return files_update(files.list.items, made, inputs, diagnostics);
}
