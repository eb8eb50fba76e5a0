#include "compiler/workload/resolver.h"

#include "compiler/workload/fill.h"

#include <math.h>

#define MAX_TENSOR_BYTES 0x1p44

static const char see_sizes[] =
    "sizes and scalars come from --arg, then --inputs, then the workload";

typedef bool Step(Resolver *resolver, int index);

/* Takes a step for the symbol or tensor `name`, unless it was taken before. */
static bool once(Resolver *resolver, Progress *progress, Step *step, int index, const char *name,
                 Location location) {
    if (*progress == PROGRESS_STARTED)
        return diagnose_error(resolver->diagnostics, location,
                              "give it, or an entry that it uses, as a number",
                              "the workload gives `%s` in terms of itself", name);
    if (*progress == PROGRESS_NONE) {
        *progress = PROGRESS_STARTED;
        *progress = step(resolver, index) ? PROGRESS_DONE : PROGRESS_FAILED;
    }
    return *progress == PROGRESS_DONE;
}

/* Lists the values that are still open, operands first. */
static void collect_open(Resolver *resolver, Scope *scope, const Value *value, ValueList *open) {
    if (scope->values[value->id] != PROGRESS_NONE || scope->walked[value->id])
        return;
    scope->walked[value->id] = true;
    for (int i = 0; i < value->operand_count; i++)
        collect_open(resolver, scope, value->operands[i], open);
    LIST_PUSH(resolver->arena, *open, value);
}

/* One entry of a workload leads to another only after its own walk, so that a chain of deep
 * expressions does not pile up on the stack. */
bool resolve_uses(Resolver *resolver, Scope *scope, const Value *value) {
    ValueList open = {0};
    collect_open(resolver, scope, value, &open);
    for (size_t i = 0; i < open.count; i++)
        scope->walked[open.items[i]->id] = false;
    for (size_t i = 0; i < open.count; i++) {
        const Value *part = open.items[i];
        bool known = (part->op != OP_SYMBOL || resolve_symbol(resolver, part->ref)) &&
                     (part->op != OP_LOAD || resolve_contents(resolver, part->ref));
        scope->values[part->id] = known ? PROGRESS_DONE : PROGRESS_FAILED;
        for (int k = 0; k < part->operand_count; k++)
            if (scope->values[part->operands[k]->id] == PROGRESS_FAILED)
                scope->values[part->id] = PROGRESS_FAILED;
    }
    return scope->values[value->id] == PROGRESS_DONE;
}

static bool evaluate(Resolver *resolver, Scope *scope, const Value *value, Number *number) {
    if (!resolve_uses(resolver, scope, value))
        return false;
    *number = evaluate_point(scope->evaluator, value).number;
    return !scope->evaluator->failed;
}

static bool find_symbol(Resolver *resolver, int index) {
    const Symbol *symbol = &resolver->program->symbols.items[index];
    const Value *value = resolver->workload->symbols[index];
    Number *number = &resolver->own.arguments.symbols[index];
    if (!value && symbol->is_size && symbol->tensor >= 0 && symbol->from_stride)
        return choose_stride(resolver, index);
    if (!value) {
        diagnose(resolver->diagnostics, SEVERITY_ERROR, symbol->location,
                 "nothing gives the %s `%s` a value", symbol->is_size ? "size" : "scalar",
                 symbol->name);
        return diagnose_hint(resolver->diagnostics, "pass --arg %s=VALUE, or add it to `workload`",
                             symbol->name);
    }
    if (!evaluate(resolver, &resolver->formulas, value, number))
        return false;
    if (!check_symbol_fits(resolver, index))
        return false;
    if (symbol->is_size && number->integer < 0)
        return diagnose_error(resolver->diagnostics, symbol->location, see_sizes,
                              "the size `%s` would be %lld, but it cannot be negative",
                              symbol->name, (long long)number->integer);
    return true;
}

bool resolve_symbol(Resolver *resolver, int symbol) {
    const Symbol *declared = &resolver->program->symbols.items[symbol];
    return once(resolver, &resolver->symbols[symbol], find_symbol, symbol, declared->name,
                declared->location);
}

/* Whether a file's or a list's shape is the one that the sizes make. */
static bool check_shape(Resolver *resolver, int index, const int64_t *shape, Location location) {
    const HostTensor *tensor = &resolver->own.arguments.tensors[index];
    const NamedTensor listed = {.name = resolver->program->tensors.items[index].name};
    const NamedTensor *given = resolver->given[index] ? resolver->given[index] : &listed;
    for (int i = 0; i < tensor->rank; i++) {
        if (shape[i] != tensor->shape[i])
            return diagnose_error(resolver->diagnostics, location, see_sizes,
                                  "%s has the shape %s, but the program and the other arguments "
                                  "need %s",
                                  given_title(given, resolver->arena),
                                  subscripts_text(shape, tensor->rank, resolver->arena),
                                  subscripts_text(tensor->shape, tensor->rank, resolver->arena));
        if (shape[i] == 0 && !resolver->given[index])
            break;
    }
    return true;
}

static bool find_shape(Resolver *resolver, int index) {
    const Tensor *declared = &resolver->program->tensors.items[index];
    HostTensor *tensor = &resolver->own.arguments.tensors[index];
    tensor->type = declared->type;
    tensor->rank = declared->rank;
    for (int i = 0; i < declared->rank; i++) {
        Number extent;
        if (!evaluate(resolver, &resolver->own, declared->shape[i], &extent))
            return false;
        if (extent.integer < 0 || extent.integer >= EXTENT_LIMIT)
            return diagnose_error(resolver->diagnostics, declared->location, see_sizes,
                                  "dimension %d of `%s` would be %lld, but an extent is from 0 to "
                                  "2^30 - 1",
                                  i, declared->name, (long long)extent.integer);
        tensor->shape[i] = extent.integer;
    }
    const NamedTensor *given = resolver->given[index];
    const WorkloadTensor *entry = &resolver->workload->tensors[index];
    if (given)
        return check_shape(resolver, index, given->tensor.shape, given->location);
    return !entry->elements || check_shape(resolver, index, entry->shape, entry->location);
}

static bool tensor_step(Resolver *resolver, Progress *progress, Step *step, int tensor) {
    const Tensor *declared = &resolver->program->tensors.items[tensor];
    return once(resolver, &progress[tensor], step, tensor, declared->name, declared->location);
}

bool resolve_shape(Resolver *resolver, int tensor) {
    return tensor_step(resolver, resolver->shapes, find_shape, tensor);
}

/* Zeros and the gaps between elements take no memory, which lets a sparse call have huge tensors.
 */
static double written_bytes(const Resolver *resolver, int index, double count) {
    const Value *formula = resolver->workload->tensors[index].formula;
    if (!resolver->given[index] && formula && formula_is_zero(formula))
        return 0;
    return count * type_bytes(resolver->program->tensors.items[index].type);
}

static bool find_strides(Resolver *resolver, int index) {
    const Tensor *declared = &resolver->program->tensors.items[index];
    HostTensor *tensor = &resolver->own.arguments.tensors[index];
    if (!resolve_shape(resolver, index))
        return false;
    double span = 1;
    double count = 1;
    for (int i = declared->rank - 1; i >= 0; i--) {
        Number stride;
        if (!evaluate(resolver, &resolver->own, declared->strides[i], &stride))
            return false;
        if (stride.integer < 0 && declared->strided)
            return diagnose_error(resolver->diagnostics, declared->location, see_sizes,
                                  "stride %d of `%s` would be %lld, but it cannot be negative", i,
                                  declared->name, (long long)stride.integer);
        tensor->strides[i] = stride.integer;
        span += (double)stride.integer * (double)(tensor->shape[i] - 1);
        count *= (double)tensor->shape[i];
    }
    if (count == 0)
        return true;
    double bytes = fmax(span, count) * type_bytes(tensor->type);
    double needed = resolver->for_profile ? bytes : written_bytes(resolver, index, count);
    if (bytes <= MAX_TENSOR_BYTES && needed <= resolver->bytes_left) {
        resolver->bytes_left -= needed;
        return true;
    }
    return diagnose_error(resolver->diagnostics, declared->location, see_sizes,
                          "`%s`, of shape %s, is too large for memory", declared->name,
                          subscripts_text(tensor->shape, tensor->rank, resolver->arena));
}

static bool resolve_strides(Resolver *resolver, int tensor) {
    return tensor_step(resolver, resolver->strides, find_strides, tensor);
}

static IndexRange choose_integers(const Resolver *resolver, int tensor) {
    const WorkloadInput *input = resolver->input;
    return input->choose_integers
               ? input->choose_integers(input->context, &resolver->own.arguments, tensor)
               : typical_integers(&resolver->own.arguments, tensor, resolver->arena);
}

static bool find_contents(Resolver *resolver, int index) {
    const Tensor *declared = &resolver->program->tensors.items[index];
    const WorkloadTensor *entry = &resolver->workload->tensors[index];
    const NamedTensor *given = resolver->given[index];
    HostTensor *tensor = &resolver->own.arguments.tensors[index];
    if ((resolver->for_profile && !entry->elements && !entry->formula) ||
        !resolve_strides(resolver, index))
        return false;
    if (!given && entry->formula && !resolve_uses(resolver, &resolver->formulas, entry->formula))
        return false;

    host_tensor_allocate(tensor, declared->align, resolver->arena);
    if (given || entry->elements || entry->formula)
        return store_given_elements(resolver, index);
    if (declared->role != ROLE_OUTPUT)
        fill_randomly(tensor, choose_integers(resolver, index),
                      random_stream(resolver->input->seed, (uint64_t)index));
    return true;
}

bool resolve_contents(Resolver *resolver, int tensor) {
    return tensor_step(resolver, resolver->contents, find_contents, tensor);
}

static bool check_assumption(Resolver *resolver, const Assumption *assumption) {
    Number holds;
    if (!evaluate(resolver, &resolver->own, assumption->condition, &holds))
        return false;
    return holds.integer ||
           diagnose_error(resolver->diagnostics, assumption->location, see_sizes,
                          "the arguments break the assumption `%s`", assumption->text);
}

bool workload_arguments(Arguments *arguments, const WorkloadInput *input, Arena *arena,
                        Diagnostics *diagnostics) {
    Resolver *resolver = ARENA_NEW(arena, Resolver);
    if (!resolver_start(resolver, input, arena, diagnostics))
        return false;
    const Program *program = resolver->program;
    bool resolved = true;
    for (size_t i = 0; i < program->tensors.count; i++)
        if (resolved || !resolver->given[i] || !resolver->given[i]->stored_name)
            resolved &= resolve_strides(resolver, (int)i);
    for (size_t i = 0; i < program->symbols.count; i++)
        resolved &= resolve_symbol(resolver, (int)i);
    for (size_t i = 0; i < program->assumptions.count; i++)
        resolved &= check_assumption(resolver, &program->assumptions.items[i]);
    for (size_t i = 0; resolved && i < program->tensors.count; i++)
        resolved = resolve_contents(resolver, (int)i);
    *arguments = resolver->own.arguments;
    return resolved;
}
