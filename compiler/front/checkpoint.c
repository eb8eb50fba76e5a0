/* The section `checkpoint`: the names that a graph's arguments have in a model's files. */
#include "compiler/front/graph_checker.h"

#include <inttypes.h>
#include <string.h>

static const char example[] = "write it as in 'gain[n]: model.layers.{n}.input_layernorm.weight'";

/* The text with each {EXPRESSION} replaced by its value; NULL after an error. */
static const char *fill_in(Checker *checker, const Node *pattern) {
    Text name = {.arena = checker->arena};
    for (const char *at = pattern->text; *at;) {
        int plain = (int)strcspn(at, "{}"), inner = plain ? 0 : (int)strcspn(at + 1, "{}");
        text_format(&name, "%.*s", plain, at);
        at += plain;
        if (plain)
            continue;
        if (*at != '{' || !inner || at[inner + 1] != '}') {
            REFUSE(checker, pattern->location, example, "each '{' needs an expression and a '}'");
            return NULL;
        }
        const Node *hole = node_from_text(arena_format(checker->arena, "%.*s", inner, at + 1),
                                          pattern->location, checker->arena);
        const Term *term = parse_expression(&checker->syntax, hole, "a number in a name");
        int64_t number;
        if (!term || !check_fixed_integer(checker, term, "a number in a name", &number))
            return NULL;
        text_format(&name, "%" PRId64, number);
        at += inner + 2;
    }
    return text_string(&name);
}

/* `counters` stand for the key's subscripts. */
static void name_tensors(Checker *checker, GraphSource *graph, const Binding *binding,
                         Binding *const *counters, const Node *pattern) {
    for (int i = 0; i < array_length(&binding->array); i++) {
        for (int d = binding->array.rank - 1, rest = i; d >= 0; rest /= binding->array.extents[d--])
            counters[d]->operand = integer_literal(checker, rest % binding->array.extents[d]);
        graph->checkpoint[binding->ref + i] = fill_in(checker, pattern);
        if (!graph->checkpoint[binding->ref + i])
            return;
    }
}

static bool check_key(Checker *checker, const GraphSource *graph, const Term *key,
                      const Binding *binding, size_t arguments) {
    if (binding->ref >= (int)arguments || graph->tensors.items[binding->ref].role == ROLE_OUTPUT)
        return REFUSE(checker, key->location, "declare it under 'inputs' or 'inouts'",
                      "a checkpoint cannot give '%s', which the graph computes", key->name);
    if (graph->checkpoint[binding->ref])
        return REFUSE(checker, key->location, "keep one entry", "'checkpoint' names '%s' twice",
                      key->name);
    bool are_names = key->count == binding->array.rank;
    for (int i = 0; are_names && i < key->count; i++)
        are_names = key->operands[i]->kind == TERM_NAME;
    if (!are_names && !binding->array.rank)
        return REFUSE(checker, key->location,
                      "to load a tensor for each layer, declare an array: 'gain[LAYERS]: bf16[D]'",
                      "'%s' is one tensor, so it takes no subscripts here", key->name);
    return are_names || REFUSE(checker, key->location, example,
                               "the array '%s' needs a name for each of its subscripts", key->name);
}

static void check_entry(Checker *checker, GraphSource *graph, const Entry *entry,
                        size_t arguments) {
    const Term *key = parse_view(&checker->syntax, entry->key, "a key of 'checkpoint'");
    const Binding *binding = key ? check_tensor_name(checker, key->name, key->location) : NULL;
    if (!binding || !check_key(checker, graph, key, binding, arguments))
        return;
    if (node_is_absent(entry->value) || !*entry->value->text) {
        REFUSE(checker, entry->value->location,
               "write it as in 'table: model.embed_tokens.weight', in quotes if it starts with '{'",
               "'%s' needs its name in the checkpoint", key->name);
        return;
    }
    Binding *counters[MAX_RANK];
    size_t first = checker->bindings.count;
    bool declared = true;
    for (int i = 0; i < key->count; i++) {
        counters[i] = declare_counter(checker, key->operands[i]->name, key->operands[i]->location);
        declared = declared && counters[i];
    }
    if (declared)
        name_tensors(checker, graph, binding, counters, entry->value);
    drop_counters(checker, first);
}

void check_checkpoint(Checker *checker, GraphSource *graph, const Node *section, size_t arguments) {
    if (!has_entries(checker, section, "'checkpoint'"))
        return;
    graph->checkpoint = ARENA_ARRAY(checker->arena, const char *, arguments);
    for (size_t i = 0; i < section->entries.count; i++)
        check_entry(checker, graph, &section->entries.items[i], arguments);
}
