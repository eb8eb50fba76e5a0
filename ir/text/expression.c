/* Expressions, with every cast spelled out and every inner operator in brackets:
 *
 *     (cast:i64(table[b, t // 16]) * 16) + (t % 16) */
#include "ir/text/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A tree may be exponentially larger than the graph that it shows, so a value gets a name at every
 * so many levels. */
enum { NAMED_DEPTH = 6 };

static bool is_operator(Op op) {
    return op_info(op)->precedence != PRECEDENCE_NONE && op_info(op)->operand_count == 2;
}

static void print_operand(Syntax *syntax, const Value *value);

static void print_constant(Syntax *syntax, const Value *value) {
    if (value->type != TYPE_I64 && value->type != TYPE_F32) {
        syntax_type(syntax, value->type);
        syntax_require(syntax, ":");
    }
    if (!type_is_float(value->type)) {
        syntax_number(syntax, value->constant.integer);
        return;
    }
    Text real = {.arena = syntax->arena};
    real_print(value->constant.real, true, &real);
    syntax_name(syntax, text_string(&real));
}

static void print_call(Syntax *syntax, const Value *value) {
    syntax_word(syntax, "rough", value->rough);
    syntax_op(syntax, value->op);
    if (syntax_punctuation(syntax, ":", value->op == OP_CAST || value->op == OP_BITCAST))
        syntax_type(syntax, value->type);
    if (syntax_punctuation(syntax, ":", value->op == OP_SHIFTED_EXP))
        syntax_number(syntax, value->ref);
    syntax_require(syntax, "(");
    if (!value->operand_count)
        syntax_index(syntax, value->ref);
    for (int i = 0; i < value->operand_count; i++) {
        syntax_punctuation(syntax, ", ", i > 0);
        syntax_expression(syntax, value->operands[i]);
    }
    syntax_require(syntax, ")");
}

static void print_node(Syntax *syntax, const Value *value) {
    if (value->op == OP_CONSTANT) {
        print_constant(syntax, value);
    } else if (value->op == OP_SYMBOL) {
        syntax_symbol(syntax, value->ref);
    } else if (value->op == OP_INDEX) {
        syntax_index(syntax, value->ref);
    } else if (value->op == OP_LOAD) {
        syntax_tensor(syntax, value->ref);
        syntax_expressions(syntax, (const Value **)value->operands, value->operand_count);
    } else if (is_operator(value->op) && !value->rough) {
        print_operand(syntax, value->operands[0]);
        syntax_require(syntax, arena_format(syntax->arena, " %s ", op_info(value->op)->spelling));
        print_operand(syntax, value->operands[1]);
    } else {
        print_call(syntax, value);
    }
}

static bool is_named(const Value *value) {
    return value->depth && value->depth % NAMED_DEPTH == 0;
}

static void print_operand(Syntax *syntax, const Value *value) {
    Names *names = syntax->names;
    if (syntax_punctuation(syntax, " $", is_named(value))) {
        size_t number = 0;
        while (number < names->shared.count && names->shared.items[number] != value)
            number++;
        syntax_number(syntax, (int64_t)number);
        if (!syntax_punctuation(syntax, "=", number == names->shared.count))
            return;
        LIST_PUSH(syntax->arena, names->shared, value);
    }
    bool bracketed = is_named(value) || (is_operator(value->op) && !value->rough);
    syntax_punctuation(syntax, " (", bracketed);
    print_node(syntax, value);
    syntax_punctuation(syntax, ")", bracketed);
}

static const Value *parse_expression(Syntax *syntax);

static const Value *parse_constant(Syntax *syntax, Type type) {
    char *integer_end, *real_end;
    syntax_peek(syntax);
    Number integer = {.integer = strtoll(syntax->at, &integer_end, 10)};
    Number real = {.real = strtof(syntax->at, &real_end)};
    if (real_end == syntax->at || *syntax->at == '\n')
        syntax_expected(syntax, "an expression");
    type = type != TYPE_COUNT ? type : real_end > integer_end ? TYPE_F32 : TYPE_I64;
    syntax->at = type_is_float(type) ? real_end : integer_end;
    return value_constant(syntax->names->program, type, type_is_float(type) ? real : integer);
}

/* The builder takes it for granted that the operands suit the operation. */
static const Value *build_checked(Syntax *syntax, Location location, const Value *model) {
    if (op_is_elementwise(model->op) && !value_suits_operands(model))
        syntax_expected_at(
            syntax, location,
            arena_format(syntax->arena, "operands whose types suit '%s'", op_name(model->op)));
    return value_build(syntax->names->program, model);
}

static const Value *parse_call(Syntax *syntax) {
    Location location = syntax_location(syntax);
    const Value *operands[3];
    Value model = {.rough = syntax_word(syntax, "rough", false), .operands = operands};
    model.op = 0;
    while (model.op < OP_COUNT && !syntax_word(syntax, op_name(model.op), false))
        model.op++;
    bool converts = model.op == OP_CAST || model.op == OP_BITCAST;
    bool bounds_chunk = model.op == OP_CHUNK_BEGIN || model.op == OP_CHUNK_END;
    if (model.op == OP_COUNT || (!op_is_elementwise(model.op) && !bounds_chunk))
        syntax_expected_at(syntax, location,
                           "a name that has been declared, or an elementwise operation");
    if (converts || model.op == OP_SHIFTED_EXP)
        syntax_require(syntax, ":");
    model.type = converts ? syntax_type(syntax, TYPE_COUNT) : TYPE_I64;
    if (model.op == OP_SHIFTED_EXP)
        model.ref = (int)syntax_number(syntax, 0);

    syntax_require(syntax, "(");
    if (bounds_chunk)
        model.ref = syntax_index(syntax, -1);
    for (; model.operand_count < op_info(model.op)->operand_count; model.operand_count++) {
        if (model.operand_count)
            syntax_require(syntax, ",");
        operands[model.operand_count] = parse_expression(syntax);
        model.type = converts ? model.type : operands[model.operand_count]->type;
    }
    syntax_require(syntax, ")");
    model.type = op_is_comparison(model.op) ? TYPE_BOOL : model.type;
    return build_checked(syntax, location, &model);
}

static const Value *parse_operand(Syntax *syntax);

static const Value *parse_shared(Syntax *syntax) {
    Names *names = syntax->names;
    size_t number = (size_t)syntax_number(syntax, 0);
    if (number == names->shared.count) {
        syntax_require(syntax, "=");
        LIST_PUSH(syntax->arena, names->shared, NULL);
        const Value *value = parse_operand(syntax);
        names->shared.items[number] = value;
    }
    if (number >= names->shared.count || !names->shared.items[number])
        syntax_expected(syntax, "an expression that has been defined");
    return names->shared.items[number];
}

static const Value *parse_primary(Syntax *syntax) {
    Program *program = syntax->names->program;
    if (syntax_punctuation(syntax, "$", false))
        return parse_shared(syntax);
    if (syntax_punctuation(syntax, "(", false)) {
        const Value *value = parse_expression(syntax);
        syntax_require(syntax, ")");
        return value;
    }

    Op named = syntax_next_named(syntax);
    if (named == OP_SYMBOL)
        return value_symbol(program, syntax_symbol(syntax, -1));
    if (named == OP_INDEX)
        return value_index(program, syntax_index(syntax, -1));
    if (named == OP_LOAD) {
        const Value *subscripts[MAX_RANK] = {0};
        int tensor = syntax_tensor(syntax, -1);
        syntax_expressions(syntax, subscripts, program->tensors.items[tensor].rank);
        return value_load(program, tensor, subscripts);
    }
    for (Type type = 0; type < TYPE_COUNT; type++) {
        if (syntax_word(syntax, type_name(type), false)) {
            syntax_require(syntax, ":");
            return parse_constant(syntax, type);
        }
    }
    bool is_number = !isalpha((unsigned char)syntax_peek(syntax)) ||
                     !strncmp(syntax->at, "inf", 3) || !strncmp(syntax->at, "nan", 3);
    return is_number ? parse_constant(syntax, TYPE_COUNT) : parse_call(syntax);
}

static const Value *parse_operand(Syntax *syntax) {
    syntax_descend(syntax);
    const Value *value = parse_primary(syntax);
    syntax->depth--;
    return value;
}

/* An operator has a space after it, which tells `a % b` from the operand `%b`. */
static Op parse_operator(Syntax *syntax) {
    syntax_peek(syntax);
    size_t length = strcspn(syntax->at, " \n");
    for (Op op = 0; op < OP_COUNT; op++) {
        if (is_operator(op) && strlen(op_info(op)->spelling) == length &&
            !strncmp(syntax->at, op_info(op)->spelling, length)) {
            syntax->at += length;
            return op;
        }
    }
    return OP_COUNT;
}

static const Value *parse_expression(Syntax *syntax) {
    const Value *left = parse_operand(syntax);
    Location location = syntax_location(syntax);
    Op op = parse_operator(syntax);
    if (op == OP_COUNT)
        return left;
    return build_checked(syntax, location,
                         &(Value){.op = op,
                                  .type = op_is_comparison(op) ? TYPE_BOOL : left->type,
                                  .operand_count = 2,
                                  .operands = (const Value *[]){left, parse_operand(syntax)}});
}

const Value *syntax_expression(Syntax *syntax, const Value *value) {
    if (syntax_parses(syntax))
        return parse_expression(syntax);
    if (value)
        (is_named(value) ? print_operand : print_node)(syntax, value);
    return value;
}

const Value *syntax_value_or(Syntax *syntax, const char *name, const Value *value,
                             const Value *usual) {
    if (syntax_parses(syntax))
        return syntax_key(syntax, name, false) ? parse_operand(syntax) : usual;
    if (value && syntax_key(syntax, name, value != usual))
        print_operand(syntax, value);
    return value;
}

const Value *syntax_value(Syntax *syntax, const char *name, const Value *value) {
    return syntax_value_or(syntax, name, value, NULL);
}

void syntax_expressions(Syntax *syntax, const Value **values, int count) {
    int i = 0;
    for (; syntax_list(syntax, i, count, count); i++)
        values[i] = syntax_expression(syntax, values[i]);
    if (i < count)
        syntax_expected(syntax,
                        arena_format(syntax->arena, "%d entries in the list before this", count));
}
