/* The declarations of a program, and the names that they give. */
#include "ir/text/syntax.h"

#include <ctype.h>
#include <string.h>

/* The name as one word, with a prime for each earlier part that has the same. */
static const char *label_for(Syntax *syntax, const char *name) {
    static const char *const reserved[] = {"inf", "nan", "rough", "_"};
    char *label =
        arena_format(syntax->arena, "%s%s", isdigit((unsigned char)*name) ? "_" : "", name);
    for (char *at = label; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (!strcmp(label, reserved[i]))
            label = arena_format(syntax->arena, "%s'", label);
    for (size_t i = 0; i < syntax->names->labels.count; i++)
        if (!strcmp(label, syntax->names->labels.items[i]))
            label = arena_format(syntax->arena, "%s'", label);
    return label;
}

static void add_label(Syntax *syntax, const char *name) {
    LIST_PUSH(syntax->arena, syntax->names->labels, label_for(syntax, name));
}

static void start_names(Syntax *syntax, Program *program) {
    syntax->names = ARENA_NEW(syntax->arena, Names);
    syntax->names->program = program;
    LIST_PUSH(syntax->arena, syntax->programs, syntax->names);
}

void syntax_use(Syntax *syntax, Program *program) {
    for (size_t i = 0; i < syntax->programs.count; i++) {
        syntax->names = syntax->programs.items[i];
        if (syntax->names->program == program)
            return;
    }
    start_names(syntax, program);
    for (size_t i = 0; i < program->symbols.count; i++)
        add_label(syntax, program->symbols.items[i].name);
    for (size_t i = 0; i < program->tensors.count; i++)
        add_label(syntax, program->tensors.items[i].name);
    for (size_t i = 0; i < program->indices.count; i++)
        add_label(syntax, program->indices.items[i].name);
}

/* The label, and the name too if that is not the label less its primes. */
static const char *declare(Syntax *syntax, const char *name) {
    const char *label = syntax_name(syntax, name ? label_for(syntax, name) : NULL);
    const char *plain = arena_format(syntax->arena, "%.*s", (int)strcspn(label, "'"), label);
    LIST_PUSH(syntax->arena, syntax->names->labels, label);
    return syntax_key(syntax, "name", name && strcmp(name, plain)) ? syntax_string(syntax, name)
                                                                   : plain;
}

/* One of the `count` labels from `first`. */
static int refer(Syntax *syntax, size_t first, size_t count, int number, const char *what) {
    const Names *names = syntax->names;
    for (size_t i = 0; i < count && first + i < names->labels.count; i++)
        if (syntax_word(syntax, names->labels.items[first + i], (int)i == number))
            return (int)i;
    syntax_expected(syntax, what);
}

int syntax_symbol(Syntax *syntax, int symbol) {
    return refer(syntax, 0, syntax->names->program->symbols.count, symbol, "a size or a scalar");
}

int syntax_tensor(Syntax *syntax, int tensor) {
    const Program *program = syntax->names->program;
    return refer(syntax, program->symbols.count, program->tensors.count, tensor, "a tensor");
}

int syntax_index(Syntax *syntax, int index) {
    const Program *program = syntax->names->program;
    return refer(syntax, program->symbols.count + program->tensors.count, program->indices.count,
                 index, "an index");
}

Op syntax_next_named(Syntax *syntax) {
    const Names *names = syntax->names;
    size_t symbols = names->program->symbols.count, i = 0;
    const char *start = syntax->at;
    while (i < names->labels.count && !syntax_word(syntax, names->labels.items[i], false))
        i++;
    bool is_call = *syntax->at == '(' || *syntax->at == ':';
    syntax->at = start;
    return i == names->labels.count || is_call           ? OP_COUNT
           : i < symbols                                 ? OP_SYMBOL
           : i < symbols + names->program->tensors.count ? OP_LOAD
                                                         : OP_INDEX;
}

static void describe_symbol(Syntax *syntax, Symbol *symbol) {
    symbol->name = declare(syntax, symbol->name);
    symbol->type = syntax_type(syntax, symbol->type);
    SYNTAX_FLAG(syntax, symbol, is_size);
    symbol->tensor = syntax_key(syntax, "tensor", symbol->tensor >= 0)
                         ? (int)syntax_number(syntax, symbol->tensor)
                         : -1;
    SYNTAX_INT(syntax, symbol, dimension);
    SYNTAX_FLAG(syntax, symbol, from_stride);
    if (syntax_key(syntax, "offset", symbol->offset))
        symbol->offset = syntax_number(syntax, symbol->offset);
}

static void describe_tensor(Syntax *syntax, Tensor *tensor) {
    static const char *const roles[] = {"input", "output", "inout", NULL};
    tensor->name = declare(syntax, tensor->name);
    tensor->role = syntax_choice(syntax, roles, tensor->role);
    tensor->type = syntax_type(syntax, tensor->type);
    int rank = 0;
    for (; syntax_list(syntax, rank, tensor->rank, MAX_RANK); rank++)
        tensor->shape[rank] = syntax_expression(syntax, tensor->shape[rank]);
    tensor->rank = rank;
    if (!syntax_key(syntax, "strides", true))
        syntax_expected(syntax, "'strides='");
    syntax_expressions(syntax, tensor->strides, rank);
    SYNTAX_INT(syntax, tensor, align);
    tensor->outside = syntax_value(syntax, "outside", tensor->outside);
}

static void describe_index(Syntax *syntax, Program *program, int number) {
    static const char *const kinds[] = {"task", "axis", "chunk", NULL};
    Index *index = &program->indices.items[number];
    index->name = declare(syntax, index->name);
    index->kind = syntax_choice(syntax, kinds, index->kind);
    if (syntax_parses(syntax) && index->kind == INDEX_TASK)
        program->tasks |= INDEX_BIT(number);
}

Program *syntax_declarations(Syntax *syntax, Program *program) {
    program = program ? program : program_create(syntax->arena, "");
    start_names(syntax, program);
    for (size_t i = 0; syntax_word(syntax, "symbol", i < program->symbols.count); i++) {
        describe_symbol(syntax, SYNTAX_ITEM(syntax, program->symbols, i));
        syntax_end_line(syntax);
    }
    for (size_t i = 0; syntax_word(syntax, "tensor", i < program->tensors.count); i++) {
        describe_tensor(syntax, SYNTAX_ITEM(syntax, program->tensors, i));
        syntax_end_line(syntax);
    }
    for (size_t i = 0; syntax_word(syntax, "assume", i < program->assumptions.count); i++) {
        Assumption *assumption = SYNTAX_ITEM(syntax, program->assumptions, i);
        assumption->condition = syntax_expression(syntax, assumption->condition);
        syntax_end_line(syntax);
    }
    for (size_t i = 0; i < MAX_INDICES && syntax_word(syntax, "index", i < program->indices.count);
         i++) {
        Index *index = SYNTAX_ITEM(syntax, program->indices, i);
        describe_index(syntax, program, (int)i);
        index->low = syntax_expression(syntax, index->low);
        syntax_require(syntax, " .. ");
        index->high = syntax_expression(syntax, index->high);
        syntax_end_line(syntax);
    }
    return program;
}

IndexSet syntax_index_list(Syntax *syntax, IndexSet indices) {
    IndexSet listed = 0;
    for (int i = 0, index = -1; syntax_list(syntax, i, __builtin_popcountll(indices), MAX_INDICES);
         i++) {
        index = syntax_index(syntax, index_after(indices, index));
        listed |= INDEX_BIT(index);
    }
    return listed;
}

IndexSet syntax_indices(Syntax *syntax, const char *name, IndexSet indices) {
    return syntax_key(syntax, name, indices) ? syntax_index_list(syntax, indices) : 0;
}

void syntax_by_index(Syntax *syntax, const char *name, int *numbers, int usual) {
    IndexSet unusual = 0;
    for (int index = 0; index < MAX_INDICES; index++) {
        if (syntax_parses(syntax))
            numbers[index] = usual;
        if (numbers[index] != usual && index < (int)syntax->names->program->indices.count)
            unusual |= INDEX_BIT(index);
    }
    if (!syntax_key(syntax, name, unusual))
        return;
    for (int i = 0, index = -1; syntax_list(syntax, i, __builtin_popcountll(unusual), MAX_INDICES);
         i++) {
        index = syntax_index(syntax, index_after(unusual, index));
        syntax_require(syntax, ":");
        numbers[index] = (int)syntax_number(syntax, numbers[index]);
    }
}

static Digit bare_digit(Syntax *syntax, Digit digit) {
    if (syntax_word(syntax, "_", !digit.weight))
        return (Digit){0};
    digit.index = syntax_index(syntax, digit.index);
    syntax_require(syntax, ":");
    digit.weight = (int)syntax_number(syntax, digit.weight);
    return digit;
}

Digit syntax_digit(Syntax *syntax, const char *name, Digit digit) {
    return syntax_key(syntax, name, digit.weight) ? bare_digit(syntax, digit) : (Digit){0};
}

bool syntax_bare_layout(Syntax *syntax, Layout *layout, bool present) {
    Names *names = syntax->names;
    int bits = MAX_THREAD_BITS;
    while (bits && !layout->bits[bits - 1].weight)
        bits--;
    if (!syntax_punctuation(syntax, " #", present))
        return false;
    if (syntax_punctuation(syntax, "-", !bits))
        return true;

    size_t number = 0;
    while (number < names->layouts.count && !layout_equal(layout, &names->layouts.items[number]))
        number++;
    number = (size_t)syntax_number(syntax, (int64_t)number);
    if (number < names->layouts.count) {
        *layout = names->layouts.items[number];
        return true;
    }
    if (number > names->layouts.count)
        syntax_expected(syntax, "layouts to be numbered in order");
    syntax_require(syntax, "=");
    for (int bit = 0; syntax_list(syntax, bit, bits, MAX_THREAD_BITS); bit++)
        layout->bits[bit] = bare_digit(syntax, layout->bits[bit]);
    LIST_PUSH(syntax->arena, names->layouts, *layout);
    return true;
}

void syntax_layout(Syntax *syntax, const char *name, Layout *layout) {
    if (syntax_key(syntax, name, !layout_equal(layout, &(Layout){0})) &&
        !syntax_bare_layout(syntax, layout, true))
        syntax_expected(syntax, "a layout");
}

/* Each digit is "index:weight:count:stride". */
void syntax_shared_layout(Syntax *syntax, SharedLayout *layout) {
    int count = 0;
    syntax_punctuation(syntax, " ", true);
    for (; syntax_list(syntax, count, layout->digit_count, MAX_SHARED_DIGITS); count++) {
        SharedDigit *digit = &layout->digits[count];
        int *numbers[] = {&digit->weight, &digit->count, &digit->stride};
        digit->index = syntax_index(syntax, digit->index);
        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            syntax_require(syntax, ":");
            *numbers[i] = (int)syntax_number(syntax, *numbers[i]);
        }
    }
    layout->digit_count = count;
    SYNTAX_INT(syntax, layout, box_digits);
    SYNTAX_INT(syntax, layout, swizzle);
    SYNTAX_INT(syntax, layout, element_bytes);
    SYNTAX_INT(syntax, layout, bytes);
}
