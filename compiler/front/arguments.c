/* The arguments: scalars, tensors, the sizes in their shapes, and what is assumed of them. */
#include "compiler/front/checker.h"

#include <inttypes.h>
#include <string.h>

enum { LARGEST_ALIGN = 1 << 20 };

typedef enum { FIELD_TYPE, FIELD_STRIDES, FIELD_ALIGN, FIELD_OUTSIDE, FIELD_COUNT } Field;

typedef struct {
    Binding *binding;
    const Term *type; /* with the shape as its subscripts */
    const Node *fields[FIELD_COUNT];
} Declaration;

typedef LIST(Declaration) DeclarationList;

bool has_entries(Checker *checker, const Node *section, const char *what) {
    if (node_is_absent(section))
        return false;
    bool sound = node_expect(section, NODE_MAPPING, what, checker->diagnostics);
    checker->lost_names |= !sound;
    return sound;
}

const Node *as_list(Checker *checker, const Node *node, const char *what) {
    if (node && node->kind == NODE_LIST)
        return node;
    Node *list = ARENA_NEW(checker->arena, Node);
    list->kind = NODE_LIST;
    if (!node || node_is_absent(node))
        return list;
    if (node->kind == NODE_SCALAR)
        LIST_PUSH(checker->arena, list->entries, (Entry){.value = node});
    else
        node_expect(node, NODE_LIST, what, checker->diagnostics);
    return list;
}

static bool read_declaration(Checker *checker, const Entry *entry, Declaration *declaration) {
    static const char *const keys[FIELD_COUNT] = {"type", "strides", "align", "outside"};
    const char *what = arena_format(checker->arena, "the type of '%s'", entry->key->text);
    declaration->fields[FIELD_TYPE] = entry->value;
    if (entry->value->kind == NODE_MAPPING)
        node_fields(entry->value, keys, FIELD_COUNT, declaration->fields, checker->diagnostics);
    const Node *written = declaration->fields[FIELD_TYPE];
    if (written && written->kind != NODE_LIST) {
        declaration->type = parse_expression(&checker->syntax, written, what);
        if (!declaration->type)
            return false;
        if ((declaration->type->kind == TERM_NAME || declaration->type->kind == TERM_SUBSCRIPT) &&
            declaration->type->version == STATE_CURRENT)
            return declaration->type->count <= MAX_RANK ||
                   REFUSE(checker, written->location,
                          "merge neighbouring ones: x[A * B] is read as x[a * B + b]",
                          "'%s' has more than %d dimensions", entry->key->text, MAX_RANK);
    }
    ERROR_AT(checker, (written ? written : entry->key)->location, "%s is %s", what,
             written ? "malformed" : "missing");
    HINT(checker, "a tensor's type looks like bf16[M, N], and a scalar's like f32");
    return false;
}

static void declare_scalar(Checker *checker, const Declaration *declaration, Type type) {
    Binding *binding = declaration->binding;
    binding->kind = BINDING_SCALAR;
    binding->ref = (int)checker->program->symbols.count;
    LIST_PUSH(checker->arena, checker->program->symbols,
              (Symbol){binding->name, binding->location, type, .tensor = -1});
    for (Field field = FIELD_STRIDES; field < FIELD_COUNT; field++)
        if (declaration->fields[field])
            REFUSE(checker, declaration->fields[field]->location,
                   "a tensor has a shape, as in f32[N], or f32[] for one element",
                   "scalar '%s' takes a 'type' and nothing else", binding->name);
}

static Binding *declare_argument(Checker *checker, const char *name, Location location) {
    Binding *other = find_binding(checker, name);
    if (!other || !other->was_size)
        return declare(checker, BINDING_TENSOR, name, location);
    REFUSE(checker, other->location, "--arg gives an argument its value",
           "-D %s: that is an argument, not a const or size", name);
    other->kind = BINDING_SCALAR;
    return declare_over(checker, BINDING_TENSOR, name, location);
}

/* A name, or an array's name with its lengths. NULL after an error. */
static Binding *declare_key(Checker *checker, const Node *key) {
    bool is_array = strchr(key->text, '[');
    const Term *term = is_array ? parse_view(&checker->syntax, key, "an array") : NULL;
    ArrayShape array = {0};
    if (is_array && !(term && check_array_shape(checker, term, &array)))
        return NULL;
    Binding *binding = declare_argument(checker, term ? term->name : key->text, key->location);
    binding->array = array;
    return binding;
}

/* False if there is no room for it. */
static bool declare_entry(Checker *checker, const Entry *entry, TensorRole role,
                          DeclarationList *tensors) {
    Declaration declaration = {.binding = declare_key(checker, entry->key)};
    Binding *binding = declaration.binding;
    checker->lost_names |= !binding;
    if (!binding)
        return true;
    Tensor tensor = {binding->name, binding->location, role, .align = DEFAULT_ALIGN};
    if (!read_declaration(checker, entry, &declaration)) {
        binding->broken = checker->lost_names = true;
        return true;
    }
    binding->broken =
        !check_type(checker, declaration.type->name, declaration.type->location, &tensor.type);
    if (tensor.type >= ARGUMENT_TYPE_COUNT) {
        binding->broken = true;
        REFUSE(checker, declaration.type->location,
               tensor.type == TYPE_TF32 ? "declare it as f32, and cast with tf32(x)"
                                        : "declare its bytes as u8, and read them with unpack()",
               "only values can be %s, and no argument", type_name(tensor.type));
    }
    bool is_scalar =
        role == ROLE_INPUT && declaration.type->kind == TERM_NAME && !binding->array.rank;
    int count = is_scalar ? 0 : array_length(&binding->array);
    if (!has_room_for_arguments(checker, count, binding->location)) {
        binding->broken = true;
        return false;
    }
    if (is_scalar) {
        declare_scalar(checker, &declaration, tensor.type);
        return true;
    }
    tensor.rank = declaration.type->count;
    binding->ref = (int)checker->program->tensors.count;
    for (int i = 0; i < count; i++)
        LIST_PUSH(checker->arena, checker->program->tensors, tensor);
    LIST_PUSH(checker->arena, *tensors, declaration);
    return true;
}

/* The tensors of an array are as its first has been found to be. */
static void fill_array(Checker *checker, const Binding *binding) {
    Tensor *tensors = &checker->program->tensors.items[binding->ref];
    for (int i = 0; i < array_length(&binding->array); i++) {
        tensors[i] = tensors[0];
        tensors[i].name = element_name(checker, binding->name, &binding->array, i);
    }
}

/* If `value` is a size plus a constant, and nothing has fixed that size yet, `source` does. */
static void fix_size(Program *program, const Value *value, Symbol source) {
    int64_t offset;
    value = value_less_offset(value, &offset);
    Symbol *symbol = value->op == OP_SYMBOL ? &program->symbols.items[value->ref] : NULL;
    if (symbol && symbol->is_size && symbol->tensor < 0) {
        symbol->tensor = source.tensor;
        symbol->dimension = source.dimension;
        symbol->from_stride = source.from_stride;
        symbol->offset = offset;
    }
}

/* An extent or a stride. */
static const Value *check_measure(Checker *checker, const Term *term, Symbol source) {
    const char *what = source.from_stride ? "a stride" : "an extent";
    const Value *value = term ? check_integer(checker, term, what) : NULL;
    int64_t constant = 0;
    if (!value)
        return NULL;
    value_is_integer(value, &constant);
    if (constant < 0 || (!source.from_stride && constant >= EXTENT_LIMIT)) {
        REFUSE(checker, term_start(term),
               constant < 0 ? "check the consts that it uses, and any -D"
                            : "split the dimension into two",
               "%s must be %s, but this is %" PRId64, what,
               constant < 0 ? "0 or more" : "below 2^30", constant);
        return NULL;
    }
    fix_size(checker->program, value, source);
    return value;
}

static bool check_strides(Checker *checker, const Node *strides, int number) {
    Tensor *tensor = &checker->program->tensors.items[number];
    const Node *list = as_list(checker, strides, "'strides'");
    tensor->strided = true;
    if (list->entries.count != (size_t)tensor->rank) {
        checker->lost_names = true;
        ERROR_AT(checker, strides->location, "'strides' of '%s' must list %d, not %zu",
                 tensor->name, tensor->rank, list->entries.count);
        return HINT(checker, "give one stride for each dimension, in elements");
    }
    bool sound = true;
    for (int i = 0; i < tensor->rank; i++) {
        const Term *term =
            parse_expression(&checker->syntax, list->entries.items[i].value, "a stride");
        Symbol source = {.tensor = number, .dimension = i, .from_stride = true};
        tensor->strides[i] = check_measure(checker, term, source);
        sound = sound && tensor->strides[i];
    }
    return sound;
}

static bool check_layout(Checker *checker, const Declaration *declaration) {
    Program *program = checker->program;
    int number = declaration->binding->ref;
    Tensor *tensor = &program->tensors.items[number];
    bool sound = true;
    for (int i = 0; i < tensor->rank; i++) {
        Symbol source = {.tensor = number, .dimension = i};
        tensor->shape[i] = check_measure(checker, declaration->type->operands[i], source);
        sound = sound && tensor->shape[i];
    }
    if (declaration->fields[FIELD_STRIDES])
        return check_strides(checker, declaration->fields[FIELD_STRIDES], number) && sound;
    for (int i = tensor->rank - 1; sound && i >= 0; i--)
        tensor->strides[i] =
            i == tensor->rank - 1
                ? value_integer(program, 1)
                : value_binary(program, OP_MULTIPLY, tensor->shape[i + 1], tensor->strides[i + 1]);
    return sound;
}

static Operand check_constant(Checker *checker, const Node *node, const char *what) {
    Operand operand = node ? check_node(checker, node, what) : (Operand){0};
    if (!operand.value || operand.value->op == OP_CONSTANT)
        return operand;
    REFUSE(checker, node->location, "it may use numbers and consts, but no size or scalar",
           "%s must be a constant", what);
    return (Operand){0};
}

static void check_options(Checker *checker, const Declaration *declaration) {
    Tensor *tensor = &checker->program->tensors.items[declaration->binding->ref];
    Operand outside = check_constant(checker, declaration->fields[FIELD_OUTSIDE], "'outside'");
    tensor->outside = operand_cast(checker, tensor->type, outside);

    const Value *align = check_constant(checker, declaration->fields[FIELD_ALIGN], "'align'").value;
    int64_t bytes = 0;
    if (!align)
        return;
    value_is_integer(align, &bytes);
    if (bytes >= type_bytes(tensor->type) && bytes <= LARGEST_ALIGN && !(bytes & (bytes - 1)))
        tensor->align = (int)bytes;
    else
        REFUSE(checker, declaration->fields[FIELD_ALIGN]->location,
               "it is what the tensor's address is a multiple of",
               "'align' must be a power of two, from %d (one element) to %d bytes",
               type_bytes(tensor->type), LARGEST_ALIGN);
}

bool has_room_for_arguments(Checker *checker, int tensors, Location location) {
    size_t tensor_count = checker->program->tensors.count + (size_t)tensors;
    size_t symbol_count = checker->program->symbols.count + !tensors;
    if (checker->is_graph ? tensor_count <= LIMIT_GRAPH_TENSORS && symbol_count <= LIMIT_ARGUMENTS
                          : tensor_count + symbol_count <= LIMIT_ARGUMENTS)
        return true;
    if (checker->lost_names)
        return false;
    checker->lost_names = true;
    const char *hint = "stack tensors of one kind along a further dimension";
    if (checker->is_graph)
        return REFUSE(checker, location, hint,
                      "the graph has more than %d tensors, or more than %d scalars and sizes",
                      LIMIT_GRAPH_TENSORS, LIMIT_ARGUMENTS);
    return REFUSE(checker, location, hint,
                  "the program has more than %d tensors, scalars and sizes", LIMIT_ARGUMENTS);
}

void check_arguments(Checker *checker, const Node *const *sections) {
    static const char *const titles[] = {"'inputs'", "'outputs'", "'inouts'"};
    DeclarationList tensors = {0};
    checker->place = PLACE_CONST;
    for (TensorRole role = ROLE_INPUT; role <= ROLE_INOUT; role++) {
        const Node *section = sections[role];
        size_t count = has_entries(checker, section, titles[role]) ? section->entries.count : 0;
        for (size_t i = 0; i < count; i++)
            if (!declare_entry(checker, &section->entries.items[i], role, &tensors))
                break;
    }
    checker->place = PLACE_SHAPE;
    for (size_t i = 0; i < tensors.count; i++)
        tensors.items[i].binding->broken |= !check_layout(checker, &tensors.items[i]);
    checker->place = PLACE_CONST;
    for (size_t i = 0; i < tensors.count; i++) {
        check_options(checker, &tensors.items[i]);
        fill_array(checker, tensors.items[i].binding);
    }
}

void check_assumptions(Checker *checker, const Node *assume) {
    const Node *list = as_list(checker, assume, "'assume'");
    checker->place = PLACE_ASSUME;
    for (size_t i = 0; i < list->entries.count; i++) {
        const Node *node = list->entries.items[i].value;
        const Term *term = parse_expression(&checker->syntax, node, "an assumption");
        const Value *condition = term ? check_term(checker, term).value : NULL;
        if (!condition)
            continue;
        Assumption assumption = {condition, term_text(term, checker->arena), node->location};
        if (condition->type != TYPE_BOOL) {
            ERROR_AT(checker, node->location, "an assumption must be a condition, not a number");
            HINT(checker, "compare it with something, as in N %% 8 == 0");
        } else if (condition->op != OP_CONSTANT) {
            LIST_PUSH(checker->arena, checker->program->assumptions, assumption);
        } else if (!condition->constant.integer) {
            ERROR_AT(checker, node->location, "the assumption '%s' is false", assumption.text);
            HINT(checker, "the consts, and any -D, leave no launch that could meet it");
        }
    }
}
