#include "cmd/common/tensor_file/checkpoint.h"

#include "cmd/common/tensor_file/format.h"
#include "compiler/front/graph.h"

#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#define ONE_FILE "model.safetensors"
#define INDEX_FILE ONE_FILE ".index.json"

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    PathList *inputs;
    NameList names;        /* that are wanted, in the order of the arguments */
    NameTable wanted;      /* the same */
    NamedTensorList found; /* of those, under the checkpoint's names */
} Checkpoint;

static const SourceFile *read_whole(const Checkpoint *checkpoint, const char *path, Text *bytes) {
    paths_add(checkpoint->arena, checkpoint->inputs, path);
    int error = file_read(path, bytes);
    if (!error)
        return arena_copy(checkpoint->arena, &(SourceFile){.path = path, .text = ""}, 1,
                          sizeof(SourceFile));
    diagnose(checkpoint->diagnostics, SEVERITY_ERROR, NOWHERE, "cannot read %s: %s", path,
             strerror(error));
    return NULL;
}

static bool read_shard(Checkpoint *checkpoint, const char *path) {
    Text bytes = {.arena = checkpoint->arena};
    const SourceFile *file = read_whole(checkpoint, path, &bytes);
    TensorReader reader = {checkpoint->arena,
                           checkpoint->diagnostics,
                           {.file = file},
                           &checkpoint->found,
                           &checkpoint->wanted};
    return file && safetensors_read(&reader, (Bytes){text_string(&bytes), bytes.length});
}

/* Only the shards that hold a wanted tensor are read. */
static bool read_shards(Checkpoint *checkpoint, const char *index, const json_t *shards) {
    const char *slash = strrchr(index, '/');
    NameTable done = {.arena = checkpoint->arena};
    for (size_t i = 0; i < checkpoint->names.count; i++) {
        const char *shard = json_string_value(json_object_get(shards, checkpoint->names.items[i]));
        if (!shard || names_find(&done, shard))
            continue;
        names_set(&done, shard, checkpoint);
        if (!read_shard(checkpoint,
                        arena_format(checkpoint->arena, "%.*s%s",
                                     slash ? (int)(slash + 1 - index) : 0, index, shard)))
            return false;
    }
    return true;
}

static bool read_index(Checkpoint *checkpoint, const char *path) {
    Text bytes = {.arena = checkpoint->arena};
    const SourceFile *file = read_whole(checkpoint, path, &bytes);
    if (!file)
        return false;
    json_t *index = json_loadb(text_string(&bytes), bytes.length, 0, NULL);
    const json_t *shards = json_object_get(index, "weight_map");
    bool read = json_is_object(shards)
                    ? read_shards(checkpoint, path, shards)
                    : diagnose_error(checkpoint->diagnostics, (Location){.file = file},
                                     "name the model's folder, or its " INDEX_FILE,
                                     "this is not JSON with a `weight_map`");
    json_decref(index);
    return read;
}

static bool read_files(Checkpoint *checkpoint, const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)) {
        const char *ending = strrchr(path, '.');
        return ending && !strcmp(ending, ".json") ? read_index(checkpoint, path)
                                                  : read_shard(checkpoint, path);
    }
    const char *whole = arena_format(checkpoint->arena, "%s/" ONE_FILE, path);
    const char *index = arena_format(checkpoint->arena, "%s/" INDEX_FILE, path);
    if (stat(whole, &facts) == 0)
        return read_shard(checkpoint, whole);
    if (stat(index, &facts) == 0)
        return read_index(checkpoint, index);
    return diagnose_error(checkpoint->diagnostics, NOWHERE,
                          "name the safetensors file or its index, if it is called otherwise",
                          "%s has neither " ONE_FILE " nor " INDEX_FILE, path);
}

static NameTable by_name(NamedTensorList tensors, Arena *arena) {
    NameTable table = {.arena = arena};
    for (size_t i = 0; i < tensors.count; i++)
        names_set(&table, tensors.items[i].name, &tensors.items[i]);
    return table;
}

bool checkpoint_read(NamedTensorList *tensors, const Parsed *parsed, const char *path,
                     PathList *inputs, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const char *const *names = parsed->graph ? parsed->graph->checkpoint : NULL;
    if (!names)
        return diagnose_error(diagnostics, NOWHERE,
                              "name its tensors under `checkpoint` in a graph, or use --inputs",
                              "`%s` takes nothing from a checkpoint", parsed->program->name);
    Checkpoint checkpoint = {arena, diagnostics, inputs, .wanted.arena = arena};
    NameTable given = by_name(*tensors, arena);
    LIST(const Tensor *) arguments = {0}; /* one for each of checkpoint.names */
    for (size_t i = 0; i < parsed->program->tensors.count; i++) {
        const Tensor *argument = &parsed->program->tensors.items[i];
        if (!names[i] || names_find(&given, argument->name))
            continue;
        LIST_PUSH(arena, arguments, argument);
        LIST_PUSH(arena, checkpoint.names, names[i]);
        names_set(&checkpoint.wanted, names[i], &checkpoint);
    }
    if (!read_files(&checkpoint, path))
        return false;
    NameTable found = by_name(checkpoint.found, arena);
    for (size_t i = 0; i < arguments.count; i++) {
        const NamedTensor *stored = names_find(&found, checkpoint.names.items[i]);
        if (!stored)
            return diagnose_error(diagnostics, arguments.items[i]->location,
                                  "check the name under `checkpoint`, and the number of layers",
                                  "%s has no tensor `%s`, for `%s`", path,
                                  checkpoint.names.items[i], arguments.items[i]->name);
        NamedTensor tensor = *stored;
        tensor.name = arguments.items[i]->name;
        tensor.stored_name = stored->name;
        LIST_PUSH(arena, *tensors, tensor);
    }
    return true;
}
