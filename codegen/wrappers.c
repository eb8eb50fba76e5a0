/* A parameter is its argument's name with "_" added. No keyword ends so, and the wrappers' own
 * names don't, so no name in a program can clash with them. */
#include "codegen/wrappers.h"

#include "codegen/metadata.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *name; /* in C */
    const char *type;
    const char *field; /* of DfcScalar; NULL for a tensor */
    size_t length;     /* of an array of tensors; otherwise 0 */
} Argument;

typedef LIST(Argument) ArgumentList; /* the tensors, then the scalars */

/* Names that start or end with "_" would become ones that C reserves, such as `__FILE__`.
 * Those get numbers. */
static const char *parameter_name(Arena *arena, const char *name, size_t position) {
    bool plain = isalpha((unsigned char)name[0]) && name[strlen(name) - 1] != '_';
    return plain ? arena_format(arena, "%s_", name) : arena_format(arena, "argument%zu", position);
}

/* The tensors of an array `w` are neighbours, and are called `w.0`, `w.1` and so on. */
static const char *stem_of(const Tensor *tensor, Arena *arena) {
    return arena_format(arena, "%.*s", (int)strcspn(tensor->name, "."), tensor->name);
}

/* Of the array that starts with this tensor; 0 if it is in none. */
static size_t array_length_at(const Program *program, size_t first) {
    const Tensor *tensors = program->tensors.items;
    size_t stem = strcspn(tensors[first].name, "."), end = first;
    while (tensors[first].name[stem] && end < program->tensors.count &&
           strncmp(tensors[end].name, tensors[first].name, stem + 1) == 0)
        end++;
    return end - first;
}

static ArgumentList list_arguments(const Program *program, Arena *arena) {
    static const char *const integer_types[TYPE_COUNT] = {
        [TYPE_BOOL] = "int",     [TYPE_I8] = "int8_t",    [TYPE_U8] = "uint8_t",
        [TYPE_I16] = "int16_t",  [TYPE_U16] = "uint16_t", [TYPE_I32] = "int32_t",
        [TYPE_U32] = "uint32_t", [TYPE_I64] = "int64_t"};
    ArgumentList arguments = {0};
    for (size_t i = 0; i < program->tensors.count;) {
        size_t length = array_length_at(program, i);
        const char *name = parameter_name(arena, stem_of(&program->tensors.items[i], arena), i);
        LIST_PUSH(arena, arguments,
                  (Argument){name, length ? "const DfcTensor" : "DfcTensor", NULL, length});
        i += length ? length : 1;
    }
    for (size_t i = 0, scalars = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        if (!metadata_is_passed(symbol))
            continue;
        size_t position = program->tensors.count + scalars++;
        Argument scalar = {parameter_name(arena, symbol->name, position), "float", "real", 0};
        if (!type_is_float(symbol->type))
            scalar = (Argument){scalar.name, integer_types[symbol->type], "integer", 0};
        LIST_PUSH(arena, arguments, scalar);
    }
    return arguments;
}

const char *wrappers_parameters(const Program *program, Arena *arena) {
    ArgumentList arguments = list_arguments(program, arena);
    Text text = {.arena = arena};
    for (size_t i = 0; i < arguments.count; i++)
        text_format(&text, "    %s %s%s,\n", arguments.items[i].type, arguments.items[i].name,
                    arguments.items[i].length
                        ? arena_format(arena, "[%zu]", arguments.items[i].length)
                        : "");
    return text_string(&text);
}

/* Text from the program must not end the comment, open another, or form a trigraph. */
static void write_comment_line(Text *out, const char *label, const char *text) {
    text_format(out, " *   %-8s", label);
    for (char last = ' '; *text; last = *text++) {
        if ((last == '*' && *text == '/') || (last == '/' && *text == '*'))
            text_format(out, " ");
        bool safe = *text >= ' ' && *text <= '~' && *text != '\\' && *text != '?';
        text_format(out, "%c", safe ? *text : ' ');
    }
    text_format(out, "\n");
}

void wrappers_describe(const Program *program, Text *out) {
    static const char *const roles[] = {"input", "output", "inout"};
    for (size_t i = 0; i < program->tensors.count;) {
        const Tensor *tensor = &program->tensors.items[i];
        size_t length = array_length_at(program, i);
        const char *name =
            length ? arena_format(out->arena, "%s[%zu]", stem_of(tensor, out->arena), length)
                   : tensor->name;
        write_comment_line(
            out, roles[tensor->role],
            arena_format(out->arena, "%s: %s", name, metadata_declaration(program, tensor)));
        i += length ? length : 1;
    }
    for (size_t i = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        if (metadata_is_passed(symbol))
            write_comment_line(
                out, symbol->is_size ? "size" : "scalar",
                arena_format(out->arena, "%s: %s", symbol->name, type_name(symbol->type)));
    }
    for (size_t i = 0; i < program->assumptions.count; i++)
        write_comment_line(out, "assume", program->assumptions.items[i].text);
}

/* A function that packs the kernel's arguments, which come between `before` and `after`. */
static void write_call(const Wrappers *wrappers, const char *suffix, const char *before,
                       const char *after, const char *passed, Text *out) {
    ArgumentList arguments = list_arguments(wrappers->program, out->arena);
    size_t tensors = wrappers->program->tensors.count, scalars = 0;
    for (size_t i = 0; i < arguments.count; i++)
        scalars += arguments.items[i].field != NULL;
    text_format(out, "\nstatic inline DfcStatus %s_%s(\n    %s,\n", wrappers->prefix, suffix,
                before);
    text_format(out, "%s", wrappers_parameters(wrappers->program, out->arena));
    text_format(out, "    %s) {\n    DfcArguments arguments = DFC_ARGUMENTS_INIT;\n", after);
    if (tensors)
        text_format(out, "    DfcTensor tensors[%zu];\n", tensors);
    if (scalars)
        text_format(out, "    DfcScalar scalars[%zu];\n", scalars);
    for (size_t i = 0, place = 0; i < arguments.count; i++) {
        const Argument *argument = &arguments.items[i];
        if (argument->field)
            text_format(out, "    scalars[%zu].%s = %s;\n", place - tensors, argument->field,
                        argument->name);
        else if (argument->length)
            text_format(out,
                        "    for (size_t i = 0; i < %zu; i++)\n        tensors[%zu + i] = %s[i];\n",
                        argument->length, place, argument->name);
        else
            text_format(out, "    tensors[%zu] = %s;\n", place, argument->name);
        place += argument->length ? argument->length : 1;
    }
    text_format(out, "    arguments.interface_hash = UINT64_C(0x%016" PRIx64 ");\n",
                wrappers->interface_hash);
    if (tensors)
        text_format(out, "    arguments.tensors = tensors;\n    arguments.tensor_count = %zu;\n",
                    tensors);
    if (scalars)
        text_format(out, "    arguments.scalars = scalars;\n    arguments.scalar_count = %zu;\n",
                    scalars);
    text_format(out, "%s    return dfc_%s(%s, error);\n}\n", wrappers->prelude, suffix, passed);
}

void wrappers_write(const Wrappers *wrappers, Text *out) {
    write_call(wrappers, "allocate_outputs",
               arena_format(out->arena, "DfcOutput *outputs, %s", wrappers->subject),
               "const DfcAllocator *allocator, DfcError *error",
               "outputs, kernel, &arguments, allocator", out);
    const char *sized = arena_format(out->arena, "size_t *bytes, %s", wrappers->subject);
    write_call(wrappers, "workspace_size", sized, "DfcError *error", "bytes, kernel, &arguments",
               out);
    Wrappers launch = *wrappers;
    if (wrappers->traced) {
        write_call(wrappers, "trace_size", sized, "size_t slices, DfcError *error",
                   "bytes, kernel, &arguments, slices", out);
        launch.prelude = arena_format(
            out->arena,
            "    arguments.trace = trace;\n    arguments.trace_bytes = trace_bytes;\n%s",
            wrappers->prelude);
    }
    if (wrappers->planned) {
        write_call(wrappers, "plan_size", sized, "DfcError *error", "bytes, kernel, &arguments",
                   out);
        write_call(wrappers, "plan", sized, "void *plan, size_t plan_bytes, DfcError *error",
                   "bytes, kernel, &arguments, plan, plan_bytes", out);
        launch.prelude = arena_format(
            out->arena, "    arguments.plan = plan;\n    arguments.plan_bytes = plan_bytes;\n%s",
            launch.prelude);
    }
    write_call(
        &launch, "launch", wrappers->subject,
        arena_format(out->arena,
                     "%s%svoid *workspace, size_t workspace_bytes, void *stream, DfcError *error",
                     wrappers->planned ? "const void *plan, size_t plan_bytes,\n    " : "",
                     wrappers->traced ? "void *trace, size_t trace_bytes,\n    " : ""),
        "kernel, &arguments, workspace, workspace_bytes, stream", out);
}

const char *wrappers_prefix(const char *name, Arena *arena) {
    /* `dfc_launch` and `dfc_kernel_load` are the library's own. */
    bool taken = strcmp(name, "dfc") == 0 || strcmp(name, "dfc_kernel") == 0;
    return taken ? arena_format(arena, "%s_generated", name) : name;
}
