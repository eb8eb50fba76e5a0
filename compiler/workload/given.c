/* What tensor files and lists settle before any expression of the workload is looked at. */
#include "compiler/workload/resolver.h"

#include "ir/index/build.h"

#include <string.h>

static bool is_pinned(const Resolver *resolver, const char *name) {
    for (size_t i = 0; i < resolver->input->pinned.count; i++) {
        const char *key = resolver->input->pinned.items[i].key; /* NAME or NAME[SUBSCRIPTS] */
        size_t length = strcspn(name, "."); /* a key stands for all of an array */
        if (strcspn(key, "[ ") == length && strncmp(key, name, length) == 0)
            return true;
    }
    return false;
}

static void settle_symbol(Resolver *resolver, int symbol, Number number) {
    if (resolver->symbols[symbol] == PROGRESS_DONE ||
        is_pinned(resolver, resolver->program->symbols.items[symbol].name))
        return;
    resolver->own.arguments.symbols[symbol] = number;
    resolver->symbols[symbol] = PROGRESS_DONE;
}

/* The size that an extent of this length fixes by being written `NAME + c`; or -1. */
static int fixed_size(const Resolver *resolver, const Value *extent, int64_t length, Number *size) {
    int64_t offset;
    extent = value_less_offset(extent, &offset);
    bool fixes = extent->op == OP_SYMBOL && resolver->program->symbols.items[extent->ref].is_size &&
                 !__builtin_sub_overflow(length, offset, &size->integer) && size->integer >= 0;
    return fixes ? extent->ref : -1;
}

/* A file that does not tell the 8-bit floats apart has whichever the program declares. */
static Type given_type(const NamedTensor *given, Type declared) {
    bool is_float8 = type_is_float(declared) && type_bits(declared) == 8;
    return given->any_float8 && is_float8 ? declared : given->tensor.type;
}

static bool take_scalar(Resolver *resolver, int index, const NamedTensor *given) {
    const Symbol *symbol = &resolver->program->symbols.items[index];
    const HostTensor *tensor = &given->tensor;
    if (tensor->rank != 0)
        return diagnose(resolver->diagnostics, SEVERITY_ERROR, given->location,
                        "`%s` has the shape %s, but a scalar has no dimensions", given->name,
                        subscripts_text(tensor->shape, tensor->rank, resolver->arena));
    HostTensor typed = *tensor;
    typed.type = given_type(given, symbol->type);
    Number number = host_tensor_get(&typed, 0);
    Number cast = type_cast(symbol->type, typed.type, number);
    if (!type_is_float(symbol->type) &&
        (type_is_float(tensor->type) || cast.integer != number.integer))
        return diagnose(resolver->diagnostics, SEVERITY_ERROR, given->location,
                        "`%s` is an %s that does not fit in the program's %s", given->name,
                        type_name(tensor->type), type_name(symbol->type));
    if (symbol->is_size && cast.integer < 0)
        return diagnose(resolver->diagnostics, SEVERITY_ERROR, given->location,
                        "the size `%s` is negative", given->name);
    settle_symbol(resolver, index, cast);
    return true;
}

const char *given_title(const NamedTensor *given, Arena *arena) {
    return given->stored_name
               ? arena_format(arena, "`%s`, for `%s`,", given->stored_name, given->name)
               : arena_format(arena, "`%s`", given->name);
}

static bool take_tensor(Resolver *resolver, int index, const NamedTensor *given) {
    const Tensor *declared = &resolver->program->tensors.items[index];
    const HostTensor *tensor = &given->tensor;
    if (is_pinned(resolver, given->name))
        return true;
    if (given_type(given, declared->type) != declared->type)
        return diagnose_error(resolver->diagnostics, given->location,
                              "dfc converts no tensor: save it in the declared type",
                              "%s is %s, but the program takes %s",
                              given_title(given, resolver->arena), type_name(tensor->type),
                              type_name(declared->type));
    if (tensor->rank != declared->rank)
        return diagnose(resolver->diagnostics, SEVERITY_ERROR, given->location,
                        "%s has the shape %s, but the program takes %d dimension%s",
                        given_title(given, resolver->arena),
                        subscripts_text(tensor->shape, tensor->rank, resolver->arena),
                        declared->rank, declared->rank == 1 ? "" : "s");
    resolver->given[index] = given;
    for (int i = 0; i < tensor->rank; i++) {
        Number size;
        int symbol = fixed_size(resolver, declared->shape[i], tensor->shape[i], &size);
        if (symbol >= 0)
            settle_symbol(resolver, symbol, size);
    }
    return true;
}

static bool take_given(Resolver *resolver, const NamedTensor *given) {
    const Program *program = resolver->program;
    LIST(const char *) names = {0};
    for (const NamedTensor *other = resolver->input->given.items; other < given; other++)
        if (!strcmp(other->name, given->name))
            return diagnose_error(resolver->diagnostics, given->location, "keep one",
                                  "`%s` is given twice", given->name);
    for (size_t i = 0; i < program->tensors.count; i++)
        if (strcmp(program->tensors.items[i].name, given->name) == 0)
            return take_tensor(resolver, (int)i, given);
    for (size_t i = 0; i < program->symbols.count; i++)
        if (strcmp(program->symbols.items[i].name, given->name) == 0)
            return take_scalar(resolver, (int)i, given);
    for (size_t i = 0; i < program->tensors.count; i++)
        LIST_PUSH(resolver->arena, names, program->tensors.items[i].name);
    for (size_t i = 0; i < program->symbols.count; i++)
        LIST_PUSH(resolver->arena, names, program->symbols.items[i].name);
    diagnose(resolver->diagnostics, SEVERITY_ERROR, given->location,
             "`%s` is not an argument of `%s`", given->name, program->name);
    const char *closest = closest_name(given->name, names.items, names.count);
    if (closest)
        return diagnose_hint(resolver->diagnostics, "did you mean `%s`?", closest);
    return diagnose_hint(
        resolver->diagnostics,
        "save it under an argument's name; for a .npy file, write --inputs NAME=FILE");
}

static void take_list(Resolver *resolver, size_t tensor) {
    const WorkloadTensor *entry = &resolver->workload->tensors[tensor];
    const Tensor *declared = &resolver->program->tensors.items[tensor];
    if (!entry->elements || resolver->given[tensor])
        return;
    /* An empty list says nothing of the dimensions inside it. */
    for (int i = 0; i < declared->rank && (i == 0 || entry->shape[i - 1] > 0); i++) {
        Number size;
        int symbol = fixed_size(resolver, declared->shape[i], entry->shape[i], &size);
        if (symbol >= 0 && !resolver->workload->symbols[symbol])
            settle_symbol(resolver, symbol, size);
    }
}

static void open_scope(Resolver *resolver, Scope *scope, Arguments arguments) {
    scope->arguments = arguments;
    scope->evaluator = evaluator_create(&scope->arguments, resolver->arena, resolver->diagnostics);
    scope->values = ARENA_ARRAY(resolver->arena, Progress, arguments.program->values.count);
    scope->walked = ARENA_ARRAY(resolver->arena, bool, arguments.program->values.count);
}

bool resolver_start(Resolver *resolver, const WorkloadInput *input, Arena *arena,
                    Diagnostics *diagnostics) {
    const Program *program = input->parsed->program;
    size_t tensor_count = program->tensors.count;
    *resolver = (Resolver){
        .input = input,
        .program = program,
        .workload = &input->parsed->workload,
        .arena = arena,
        .diagnostics = diagnostics,
        .bytes_left = (double)host_memory_bytes(),
        .symbols = ARENA_ARRAY(arena, Progress, program->symbols.count),
        .shapes = ARENA_ARRAY(arena, Progress, tensor_count),
        .strides = ARENA_ARRAY(arena, Progress, tensor_count),
        .contents = ARENA_ARRAY(arena, Progress, tensor_count),
        .given = ARENA_ARRAY(arena, const NamedTensor *, tensor_count),
    };
    Arguments arguments = {
        .program = program,
        .symbols = ARENA_ARRAY(arena, Number, program->symbols.count),
        .tensors = ARENA_ARRAY(arena, HostTensor, tensor_count),
    };
    open_scope(resolver, &resolver->own, arguments);
    arguments.program = resolver->workload->scope;
    open_scope(resolver, &resolver->formulas, arguments);

    bool taken = true;
    /* Each layer of a checkpoint would repeat a fault of the first. */
    for (size_t i = 0; i < input->given.count && (taken || !input->given.items[i].stored_name); i++)
        taken &= take_given(resolver, &input->given.items[i]);
    for (size_t i = 0; i < tensor_count; i++)
        take_list(resolver, i);
    return taken;
}
