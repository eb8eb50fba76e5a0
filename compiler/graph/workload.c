/* What the graph's workload means for its programs and its temporaries. */
#include "compiler/graph/graph.h"

#include "compiler/support/digest.h"
#include "compiler/workload/fill.h"
#include "compiler/workload/resolver.h"
#include "ir/index/build.h"

#include <inttypes.h>
#include <string.h>

/* NULL if the bond has too few dimensions, which validation reports. */
const Value *graph_value_of_size(const ScheduledGraph *graph, const StepCall *call,
                                 const Symbol *size) {
    Program *program = graph->program;
    const Bond *bond = &call->tensors.items[size->tensor];
    if (size->dimension >= bond->rank)
        return NULL;
    const Value *value = bond->shape[size->dimension];
    if (size->from_stride && !bond->reshaped) {
        value = graph->source->tensors.items[bond->tensor].strides[size->dimension];
    } else if (size->from_stride) {
        value = value_integer(program, 1);
        for (int i = size->dimension + 1; i < bond->rank; i++)
            value = value_binary(program, OP_MULTIPLY, value, bond->shape[i]);
    }
    return value_binary(program, OP_SUBTRACT, value, value_integer(program, size->offset));
}

static bool evaluate(Resolver *resolver, const Value *value, Number *number) {
    if (!value || !resolve_uses(resolver, &resolver->own, value))
        return false;
    *number = evaluate_point(resolver->own.evaluator, value).number;
    return !resolver->own.evaluator->failed;
}

/* Only integers can bound a range, and so steer a schedule. */
static void hand_down_elements(Resolver *resolver, const Bond *bond, WorkloadTensor *given,
                               Text *canonical) {
    const Program *program = resolver->program;
    if (bond->tensor >= (int)program->tensors.count || bond->reshaped ||
        type_is_float(program->tensors.items[bond->tensor].type) ||
        !resolve_contents(resolver, bond->tensor))
        return;
    const HostTensor *tensor = &resolver->own.arguments.tensors[bond->tensor];
    size_t count = (size_t)host_tensor_count(tensor);
    Number *elements = ARENA_ARRAY(resolver->arena, Number, count + 1);
    int64_t subscripts[MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++, host_tensor_step(tensor, tensor->rank, subscripts))
        elements[i] = host_tensor_get(tensor, host_tensor_offset(tensor, subscripts));
    given->elements = elements;
    memcpy(given->shape, tensor->shape, sizeof given->shape);
    text_format(canonical, "%s %s\n", bond->name,
                digest_bytes(resolver->arena, elements, count * sizeof *elements));
}

void graph_hand_down_workload(const ScheduledGraph *graph, const Parsed *whole,
                              const StepCall *call, Parsed *member) {
    Arena *arena = graph->arena;
    const Program *program = member->program;
    const Value **values = ARENA_ARRAY(arena, const Value *, program->symbols.count);
    for (size_t i = 0, passed = 0; i < program->symbols.count; i++)
        values[i] = metadata_is_passed(&program->symbols.items[i])
                        ? call->scalars.items[passed++]
                        : graph_value_of_size(graph, call, &program->symbols.items[i]);

    Resolver resolver;
    resolver_start_for_profile(&resolver, whole, arena);
    Program *scope = program_copy(member->workload.scope);
    WorkloadTensor *tensors = ARENA_ARRAY(arena, WorkloadTensor, program->tensors.count);
    Text canonical = {.arena = arena};
    for (size_t i = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        Number number;
        bool known = evaluate(&resolver, values[i], &number);
        number = known ? type_cast(symbol->type, values[i]->type, number) : (Number){0};
        values[i] = known ? value_constant(scope, symbol->type, number) : NULL;
        if (known)
            text_format(&canonical, "%s %" PRIx64 "\n", symbol->name,
                        type_encode(symbol->type, number));
    }
    for (size_t i = 0; i < program->tensors.count; i++)
        hand_down_elements(&resolver, &call->tensors.items[i], &tensors[i], &canonical);
    member->workload = (Workload){.scope = scope,
                                  .symbols = values,
                                  .tensors = tensors,
                                  .canonical = text_string(&canonical)};
}

/* They have types and shapes, and nothing else. */
static Arguments outline_arguments(const ScheduledGraph *graph, const StepCall *call,
                                   Evaluator *evaluator) {
    HostTensor *tensors = ARENA_ARRAY(graph->arena, HostTensor, call->tensors.count);
    for (size_t i = 0; i < call->tensors.count; i++) {
        const Bond *bond = &call->tensors.items[i];
        tensors[i].type = graph->source->tensors.items[bond->tensor].type;
        tensors[i].rank = bond->rank;
        for (int n = 0; n < bond->rank; n++)
            tensors[i].shape[n] = evaluate_point(evaluator, bond->shape[n]).number.integer;
    }
    return (Arguments){graph->members.items[call->member]->parsed.program, NULL, tensors};
}

IndexRange graph_choose_integers(const void *context, const Arguments *arguments, int tensor) {
    const ScheduledGraph *graph = context;
    Diagnostics ignored = {.arena = graph->arena};
    Evaluator *evaluator = evaluator_create(arguments, graph->arena, &ignored);
    IndexRange best = typical_integers(arguments, tensor, graph->arena);
    for (size_t i = 0; i < graph->source->steps.count; i++) {
        const StepCall *call = &graph->calls[i];
        bool runs_program = graph->source->steps.items[i].kind == DFC_NODE_OPERATION;
        for (size_t n = 0; runs_program && n < call->tensors.count; n++) {
            if (call->tensors.items[n].tensor != tensor)
                continue;
            Arguments outline = outline_arguments(graph, call, evaluator);
            IndexRange range = typical_integers(&outline, (int)n, graph->arena);
            if (range.low > best.low || (range.low == best.low && range.high < best.high))
                best = range;
        }
    }
    return best;
}

static int64_t measure(Resolver *resolver, const Tensor *tensor) {
    enum { BYTE_BITS = 46 };
    int64_t bytes = type_bytes(tensor->type);
    for (int i = 0; i < tensor->rank; i++) {
        Number extent;
        if (!evaluate(resolver, tensor->shape[i], &extent) ||
            __builtin_mul_overflow(bytes, extent.integer, &bytes) || bytes >> BYTE_BITS)
            return SIZE_UNKNOWN;
    }
    return (bytes + REGION_ALIGN - 1) / REGION_ALIGN * REGION_ALIGN;
}

void graph_measure_tensors(ScheduledGraph *graph, const Parsed *whole) {
    Resolver resolver;
    resolver_start_for_profile(&resolver, whole, graph->arena);
    graph->tensor_bytes = ARENA_ARRAY(graph->arena, int64_t, graph->source->tensors.count);
    for (size_t i = 0; i < graph->source->tensors.count; i++)
        graph->tensor_bytes[i] = measure(&resolver, &graph->source->tensors.items[i]);
}
