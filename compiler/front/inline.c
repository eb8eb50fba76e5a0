/* Makes a program of a step that is written inline. It gets the graph's consts and functions, and
 * as arguments those of the graph's names, and of the step's bonds, that its text mentions. */
#include "compiler/front/graph_checker.h"

#include "compiler/front/syntax/lexer.h"
#include "ir/index/rewrite.h"

#include <string.h>

typedef struct {
    const char *name;
    Location location;
    int count;
    int stores; /* mentions on the left of an '=' */
    bool is_added_to;
} Mention;

typedef struct {
    GraphChecker *context;
    Checker *checker;
    const GraphStep *step;
    NameTable by_name;
    LIST(Mention *) mentions;
    Node *sections[ROLE_INOUT + 1];
    ValueList in_shapes, elsewhere; /* the values that the program's declarations print */
    Text key;                       /* all of those declarations */
} Inliner;

/* Mentions */

static Mention *note_mention(Inliner *inliner, const Token *token) {
    Arena *arena = inliner->checker->arena;
    const char *name = arena_format(arena, "%.*s", token->length, token->text);
    Mention *mention = names_find(&inliner->by_name, name);
    if (!mention) {
        mention = arena_copy(arena, &(Mention){.name = name, .location = token->location}, 1,
                             sizeof *mention);
        names_set(&inliner->by_name, name, mention);
        LIST_PUSH(arena, inliner->mentions, mention);
    }
    mention->count++;
    return mention;
}

/* A statement's target is the last name outside brackets before its '='. Faults of syntax are
 * reported when the program is read. */
static void find_mentions(Inliner *inliner, const Node *node) {
    for (size_t i = 0; node && i < node->entries.count; i++)
        find_mentions(inliner, node->entries.items[i].value);
    if (!node || node->kind != NODE_SCALAR)
        return;
    Mention *target = NULL;
    int depth = 0;
    for (Lexer lexer = lexer_start(node, false); lexer.token.length > 0;) {
        Token token = lexer.token;
        depth += lexer_at(&lexer, "(") || lexer_at(&lexer, "[");
        depth -= lexer_at(&lexer, ")") || lexer_at(&lexer, "]");
        if (target && !depth) {
            target->stores += lexer_at(&lexer, "=");
            target->is_added_to |= lexer_at(&lexer, "+=");
        }
        lexer_advance(&lexer);
        if (token.kind == TOKEN_NAME && !lexer_at(&lexer, "(")) {
            Mention *mention = note_mention(inliner, &token);
            target = depth ? target : mention;
        }
    }
}

static TensorRole role_of(const Mention *mention) {
    if (mention->count == mention->stores)
        return ROLE_OUTPUT;
    return mention->stores || mention->is_added_to ? ROLE_INOUT : ROLE_INPUT;
}

/* Nodes. Their place is the step's. */

static Node *new_node(const Inliner *inliner, NodeKind kind) {
    Node node = {.kind = kind, .location = inliner->step->location, .text = ""};
    return arena_copy(inliner->checker->arena, &node, 1, sizeof node);
}

static const Node *new_text(const Inliner *inliner, const char *text) {
    return node_from_text(text, inliner->step->location, inliner->checker->arena);
}

/* `key` is NULL in a list. A NULL value adds nothing. */
static void put(const Inliner *inliner, Node *parent, const char *key, const Node *value) {
    if (value)
        LIST_PUSH(inliner->checker->arena, parent->entries,
                  (Entry){key ? new_text(inliner, key) : NULL, value});
}

static const char *print(Inliner *inliner, const Value *value, ValueList *printed) {
    Text text = {.arena = inliner->checker->arena};
    value_print(inliner->checker->program, value, &text);
    text_format(&inliner->key, " %s,", text_string(&text));
    LIST_PUSH(text.arena, *printed, value);
    return text_string(&text);
}

/* Arguments */

static void declare_scalar(Inliner *inliner, const char *name, Type type) {
    text_format(&inliner->key, "\n%s %s", name, type_name(type));
    put(inliner, inliner->sections[ROLE_INPUT], name, new_text(inliner, type_name(type)));
}

static void declare_tensor(Inliner *inliner, const Mention *mention, const Bond *bond) {
    Arena *arena = inliner->checker->arena;
    const Tensor *tensor = &inliner->context->graph->tensors.items[bond->tensor];
    Node *declaration = new_node(inliner, NODE_MAPPING), *strides = new_node(inliner, NODE_LIST);
    Text type = {.arena = arena};
    text_format(&type, "%s[", type_name(tensor->type));
    text_format(&inliner->key, "\n%s %s %d", mention->name, type_name(tensor->type), bond->rank);
    for (int i = 0; i < bond->rank; i++)
        text_format(&type, "%s%s", i ? ", " : "",
                    print(inliner, bond->shape[i], &inliner->in_shapes));
    text_format(&type, "]");
    put(inliner, declaration, "type", new_text(inliner, text_string(&type)));
    for (int i = 0; tensor->strided && !bond->reshaped && i < bond->rank; i++)
        put(inliner, strides, NULL,
            new_text(inliner, print(inliner, tensor->strides[i], &inliner->in_shapes)));
    put(inliner, declaration, "strides", strides->entries.count ? strides : NULL);
    int align = tensor->align < DEFAULT_ALIGN ? tensor->align : DEFAULT_ALIGN;
    text_format(&inliner->key, " align %d", align);
    put(inliner, declaration, "align", new_text(inliner, arena_format(arena, "%d", align)));
    if (tensor->outside)
        put(inliner, declaration, "outside",
            new_text(inliner, print(inliner, tensor->outside, &inliner->elsewhere)));
    put(inliner, inliner->sections[role_of(mention)], mention->name, declaration);
}

static void declare_mentioned(Inliner *inliner, const Mention *mention) {
    Checker *checker = inliner->checker;
    const BondList *bonds = &inliner->step->bonds;
    for (const Bond *bond = bonds->items; bond < bonds->items + bonds->count; bond++) {
        if (strcmp(bond->name, mention->name) != 0)
            continue;
        if (bond->scalar)
            declare_scalar(inliner, bond->name, bond->scalar->type);
        else
            declare_tensor(inliner, mention, bond);
        return;
    }
    const Binding *binding = find_binding(checker, mention->name);
    if (!binding || binding->broken)
        return;
    if (binding->is_counter) {
        declare_scalar(inliner, binding->name, TYPE_I32);
    } else if (binding->kind == BINDING_SIZE || binding->kind == BINDING_SCALAR) {
        LIST_PUSH(checker->arena, inliner->elsewhere, value_symbol(checker->program, binding->ref));
    } else if (binding->array.rank) {
        ERROR_AT(checker, mention->location, "'%s' is an array, where one tensor is needed",
                 binding->name);
        HINT(checker, "choose one for this step, as in bind: {%s: \"%s[n]\"}", binding->name,
             binding->name);
    } else if (binding->kind == BINDING_TENSOR) {
        Bond whole = bond_of_tensor(inliner->context->graph, binding->ref, "", NOWHERE);
        declare_tensor(inliner, mention, &whole);
    }
}

/* By symbol, whether one of the values uses it. */
static bool *find_symbols(const Program *program, const Value *const *values, size_t count) {
    bool *used = ARENA_ARRAY(program->arena, bool, program->symbols.count);
    ValueList parts = values_under(program, values, count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL)
            used[parts.items[i]->ref] = true;
    return used;
}

/* A shape declares its own sizes. Returns, by symbol, whether the program has it. */
static const bool *declare_symbols(Inliner *inliner) {
    const Program *program = inliner->checker->program;
    for (size_t i = 0; i < inliner->context->consts.count; i++) {
        const Value *value =
            find_binding(inliner->checker, inliner->context->consts.items[i].key)->operand.value;
        if (value && value->op != OP_CONSTANT)
            LIST_PUSH(program->arena, inliner->elsewhere, value);
    }
    const bool *shaping = find_symbols(program, inliner->in_shapes.items, inliner->in_shapes.count);
    bool *used = find_symbols(program, inliner->elsewhere.items, inliner->elsewhere.count);
    for (size_t i = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        used[i] |= shaping[i];
        if (used[i] && !(shaping[i] && symbol->is_size))
            declare_scalar(inliner, symbol->name, symbol->type);
    }
    return used;
}

/* The step's own, and those of the graph's that speak only of the symbols in `known`. */
static const Node *list_assumptions(Inliner *inliner, const Node *own, const bool *known) {
    const Program *program = inliner->checker->program;
    Node *list = new_node(inliner, NODE_LIST);
    own = as_list(inliner->checker, own, "'assume'");
    for (size_t i = 0; i < own->entries.count; i++)
        put(inliner, list, NULL, own->entries.items[i].value);
    for (size_t i = 0; i < program->assumptions.count; i++) {
        const Assumption *assumption = &program->assumptions.items[i];
        const bool *used = find_symbols(program, &assumption->condition, 1);
        bool applies = true;
        for (size_t n = 0; n < program->symbols.count; n++)
            applies &= known[n] || !used[n];
        if (applies)
            put(inliner, list, NULL,
                new_text(inliner, print(inliner, assumption->condition, &inliner->elsewhere)));
    }
    return list;
}

/* With their final values, so that -D has had its effect. */
static const Node *list_consts(const Inliner *inliner) {
    Node *consts = new_node(inliner, NODE_MAPPING);
    for (size_t i = 0; i < inliner->context->consts.count; i++) {
        const Setting *setting = &inliner->context->consts.items[i];
        if (*setting->value != '[') {
            put(inliner, consts, setting->key, new_text(inliner, setting->value));
            continue;
        }
        Node *list = new_node(inliner, NODE_LIST);
        char *rest = arena_format(inliner->checker->arena, "%s", setting->value + 1);
        while (*rest)
            put(inliner, list, NULL, new_text(inliner, strsep(&rest, ",]")));
        put(inliner, consts, setting->key, list);
    }
    return consts;
}

const Node *inline_program(GraphChecker *context, const GraphStep *step,
                           const InlineStep *written) {
    static const char *const titles[] = {"inputs", "outputs", "inouts"};
    Arena *arena = context->checker->arena;
    Inliner inliner = {context, context->checker, step, .by_name.arena = arena, .key.arena = arena};
    const Node *const parts[] = {written->tasks, written->axes, written->stages, written->assume};
    Node *root = new_node(&inliner, NODE_MAPPING);
    for (TensorRole role = ROLE_INPUT; role <= ROLE_INOUT; role++) {
        inliner.sections[role] = new_node(&inliner, NODE_MAPPING);
        put(&inliner, root, titles[role], inliner.sections[role]);
    }
    text_format(&inliner.key, "%p", (const void *)written->name);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        text_format(&inliner.key, " %p", (const void *)parts[i]);
        find_mentions(&inliner, parts[i]);
    }
    for (size_t i = 0; i < inliner.mentions.count; i++)
        declare_mentioned(&inliner, inliner.mentions.items[i]);
    const bool *known = declare_symbols(&inliner);
    const Node *earlier = names_find(&context->programs, text_string(&inliner.key));
    if (earlier)
        return earlier;
    names_set(&context->programs, arena_format(arena, "%s", text_string(&inliner.key)), root);

    put(&inliner, root, "dfc", new_text(&inliner, "1"));
    put(&inliner, root, "name", written->name ? written->name : new_text(&inliner, "step"));
    put(&inliner, root, "include", context->definitions->include);
    put(&inliner, root, "consts", list_consts(&inliner));
    put(&inliner, root, "functions", context->definitions->functions);
    put(&inliner, root, "assume", list_assumptions(&inliner, written->assume, known));
    put(&inliner, root, "tasks", written->tasks);
    put(&inliner, root, "axes", written->axes);
    put(&inliner, root, "stages", written->stages);
    return root;
}
