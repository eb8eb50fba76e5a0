/* The version of a nest for calls whose rows start at multiples of a vector. */
#include "compiler/search/nests/rewrites.h"

static void mark_sizes(const Program *program, const Value *stride, int *multiples, int multiple) {
    ValueList parts = values_under(program, &stride, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL && multiples[parts.items[i]->ref] < multiple)
            multiples[parts.items[i]->ref] = multiple;
}

/* A dense tensor's other strides are multiples of its rows'. */
static void mark_tensor(const Draft *draft, const Program *program, int number, int *multiples) {
    const Tensor *tensor = &program->tensors.items[number];
    for (int d = tensor->strided ? 0 : tensor->rank - 2; d >= 0 && d < tensor->rank - 1; d++)
        if (!is_temporary(draft, number))
            mark_sizes(program, tensor->strides[d], multiples,
                       VECTOR_BYTES / type_bytes(tensor->type));
}

/* By symbol, what it should be a multiple of; or 0. */
static const int *wanted_multiples(const Draft *draft, const Program *program) {
    int *multiples = ARENA_ARRAY(program->arena, int, program->symbols.count);
    ValueList live = values_live(program);
    bool has_product = false;
    for (size_t i = 0; i < live.count; i++) {
        Contraction contraction;
        has_product |= contraction_match(&contraction, program, live.items[i]) &&
                       (contraction.own[0] | contraction.own[1]);
    }
    for (size_t i = 0; i < live.count && has_product; i++)
        if (live.items[i]->op == OP_LOAD)
            mark_tensor(draft, program, live.items[i]->ref, multiples);
    for (int tensor = 0; tensor < (int)program->tensors.count && has_product; tensor++)
        if (program->tensors.items[tensor].role != ROLE_INPUT)
            mark_tensor(draft, program, tensor, multiples);
    for (size_t i = 0; i < program->symbols.count; i++) {
        int64_t size = draft->input->sizes[i];
        if (!program->symbols.items[i].is_size ||
            (multiples[i] && size >= 0 && size % multiples[i]))
            multiples[i] = 0;
    }
    return multiples;
}

const Value *alignment_condition(const Draft *draft, const Program *program, Program *interface) {
    const int *multiples = wanted_multiples(draft, program);
    const Value *condition = NULL;
    for (int symbol = 0; symbol < (int)program->symbols.count; symbol++) {
        if (multiples[symbol] < 2)
            continue;
        const Value *rest = value_binary(interface, OP_MODULO, value_symbol(interface, symbol),
                                         value_integer(interface, multiples[symbol]));
        const Value *holds = value_binary(interface, OP_EQUAL, rest, value_integer(interface, 0));
        condition = condition ? value_binary(interface, OP_AND, condition, holds) : holds;
    }
    return condition;
}

Program *aligned_version(const Draft *draft, const Program *program) {
    Program *version = program_copy(program);
    const Value *condition = alignment_condition(draft, program, version);
    if (!condition)
        return NULL;
    Text text = {.arena = program->arena};
    value_print(version, condition, &text);
    LIST_PUSH(program->arena, version->assumptions,
              (Assumption){condition, .text = text_string(&text)});
    return version;
}
