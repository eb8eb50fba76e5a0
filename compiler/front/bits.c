/* Checks `bitcast` and `unpack`. The latter becomes the loads, shifts and bitcast that one would
 * write by hand, so no later step knows of it. */
#include "compiler/front/checker.h"

#include "ir/index/bounds.h"

static const Operand failed = {0};

/* An integer type of this width. */
static Type unsigned_type(int bits) {
    static const Type types[] = {TYPE_U4, TYPE_U8, TYPE_U16, TYPE_U32, TYPE_I64};
    return types[__builtin_ctz((unsigned)bits / 4)];
}

static bool check_named_type(Checker *checker, const Term *term, Type *type) {
    return check_bare_name(checker, term, "a type") &&
           check_type(checker, term->name, term->location, type);
}

Operand check_bitcast(Checker *checker, const Term *term) {
    Type type;
    if (!check_count(checker, term, 2, "TYPE, x") ||
        !check_named_type(checker, term->operands[0], &type))
        return failed;
    Operand operand = check_term(checker, term->operands[1]);
    const Value *value = operand.value;
    if (!value)
        return failed;
    set_origin(checker, term);
    /* Arithmetic has widened the integer, whose low bits are meant. */
    if (value->type == TYPE_I64 && value->op != OP_LOAD && !operand.is_cast)
        value = operand_cast(
            checker, type_bits(type) == 32 ? TYPE_I32 : unsigned_type(type_bits(type)), operand);
    if (type_bits(type) != type_bits(value->type)) {
        ERROR_AT(checker, term->location, "cannot bitcast %s, of %d bits, to %s, of %d",
                 type_name(value->type), type_bits(value->type), type_name(type), type_bits(type));
        HINT(checker, "cast it to a type of the same width first");
        return failed;
    }
    return (Operand){.value = value_bitcast(checker->program, type, value), .is_cast = true};
}

/* The element `distance` places after the one that `first` loads. */
static const Value *load_after(Program *program, const Value *first, const Value *distance) {
    const Value *subscripts[MAX_RANK];
    for (int d = 0; d < first->operand_count; d++)
        subscripts[d] = d + 1 < first->operand_count
                            ? first->operands[d]
                            : value_binary(program, OP_ADD, first->operands[d], distance);
    return value_load(program, first->ref, subscripts);
}

static const Value *as_integer(Program *program, Type type, const Value *element) {
    return value_cast(program, TYPE_I64, value_bitcast(program, type, element));
}

/* Value `number` of a type that is narrower than an element. If that is provably in the first
 * element, as with the eight levels of a word, the subscript stays as simple as it was written. */
static const Value *cut_from_element(Program *program, Type type, const Value *first,
                                     const Value *number) {
    int bits = type_bits(type), element_bits = type_bits(first->type), count = element_bits / bits;
    const Value *element = first;
    ValueRange range = value_range(program, number);
    if (range.low < 0 || range.high >= count) {
        element = load_after(program, first, value_with(program, OP_FLOOR_DIVIDE, number, count));
        number = value_with(program, OP_MODULO, number, count);
    }
    /* A u32 would take a 64-bit register. */
    const Value *word =
        as_integer(program, element_bits == 32 ? TYPE_I32 : unsigned_type(element_bits), element);
    word =
        value_binary(program, OP_SHIFT_RIGHT, word, value_with(program, OP_MULTIPLY, number, bits));
    return value_bitcast(program, type, value_cast(program, unsigned_type(bits), word));
}

/* Value `number` of a type that takes one element or more. */
static const Value *join_elements(Program *program, Type type, const Value *first,
                                  const Value *number) {
    int bits = type_bits(type), element_bits = type_bits(first->type), count = bits / element_bits;
    const Value *start = value_with(program, OP_MULTIPLY, number, count);
    if (count == 1)
        return value_bitcast(program, type, load_after(program, first, start));
    first = load_after(program, first, start);
    const Value *word = value_integer(program, 0);
    for (int i = 0; i < count; i++) {
        const Value *part = as_integer(program, unsigned_type(element_bits),
                                       load_after(program, first, value_integer(program, i)));
        word = value_binary(program, OP_BIT_OR, word,
                            value_with(program, OP_SHIFT_LEFT, part, (int64_t)i * element_bits));
    }
    return value_bitcast(program, type, value_cast(program, unsigned_type(bits), word));
}

/* The load of the element at which the bytes start; NULL after an error. */
static const Value *check_start(Checker *checker, const Term *term) {
    const Value *load = check_term(checker, term).value;
    if (!load)
        return NULL;
    bool is_named = term->kind == TERM_SUBSCRIPT || term->kind == TERM_NAME;
    if (!is_named || load->op != OP_LOAD ||
        find_binding(checker, term->name)->kind != BINDING_TENSOR) {
        REFUSE(
            checker, term_start(term),
            "write it as in unpack(u4, w[n, 0], k); bitcast(u4, x >> 4) takes bits of any integer",
            "'unpack' reads a tensor, so this must be an element of one");
        return NULL;
    }
    const Tensor *tensor = &checker->program->tensors.items[load->ref];
    int64_t stride = 0;
    if (!tensor->rank || !value_is_integer(tensor->strides[tensor->rank - 1], &stride) ||
        stride != 1)
        REFUSE(checker, term->location,
               tensor->rank ? "give it a last stride of 1" : "declare it with the shape [1]",
               "'unpack' needs a dense last dimension, which '%s' lacks", tensor->name);
    else if (tensor->type == TYPE_BOOL)
        REFUSE(checker, term->location, "declare it as u8",
               "'%s' is bool, which has no bits to unpack", tensor->name);
    else
        return load;
    return NULL;
}

Operand check_unpack(Checker *checker, const Term *term) {
    Program *program = checker->program;
    Type type;
    if ((term->count != 2 && !check_count(checker, term, 3, "TYPE, w[...], i")) ||
        !check_named_type(checker, term->operands[0], &type))
        return failed;
    const Value *first = check_start(checker, term->operands[1]);
    const Value *number = term->count == 3
                              ? check_integer(checker, term->operands[2], "the number of a value")
                              : value_integer(program, 0);
    if (!first || !number)
        return failed;
    set_origin(checker, term);
    return (Operand){.value = type_bits(type) < type_bits(first->type)
                                  ? cut_from_element(program, type, first, number)
                                  : join_elements(program, type, first, number),
                     .is_cast = true};
}
