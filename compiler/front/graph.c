/* The sections `graph` and `temps`. */
#include "compiler/front/graph.h"

#include "compiler/front/checker.h"
#include "compiler/front/syntax/lexer.h"
#include "runtime/graph/schedule.h"

#include <stdlib.h>
#include <string.h>

const char *device_name(int device, Arena *arena) {
    return device == DFC_HOST ? "host" : arena_format(arena, "gpu%d", device);
}

Bond bond_of_tensor(const GraphSource *graph, int tensor, const char *name, Location location) {
    Bond bond = {name, location, .tensor = tensor, .rank = graph->tensors.items[tensor].rank};
    memcpy((void *)bond.shape, (const void *)graph->tensors.items[tensor].shape, sizeof bond.shape);
    return bond;
}

/* Places */

/* What follows the device that `text` starts with, or NULL if it starts with none. */
static const char *read_device(const char *text, int *device) {
    *device = DFC_HOST;
    if (strncmp(text, "host", 4) == 0)
        return text + 4;
    size_t digits = strncmp(text, "gpu", 3) == 0 ? strspn(text + 3, "0123456789") : 0;
    long number = digits ? strtol(text + 3, NULL, 10) : DFC_GRAPH_MAX_GPUS;
    *device = (int)number;
    return number < DFC_GRAPH_MAX_GPUS ? text + 3 + digits : NULL;
}

static Engine check_engine(Checker *checker, const Node *node) {
    Engine engine = {DEFAULT_ENGINE, 0};
    if (!node)
        return engine;
    const char *rest = read_device(node->text, &engine.device);
    if (rest && engine.device == DFC_HOST && !*rest)
        engine.name = "host";
    else if (rest && engine.device != DFC_HOST &&
             (!*rest || (*rest == '.' && is_identifier(rest + 1))))
        engine.name =
            arena_format(checker->arena, "gpu%d%s", engine.device, *rest ? rest : ".main");
    else
        REFUSE(checker, node->location,
               "write host, or one of gpu0 to gpu15 and a name for its stream, as in gpu0.side",
               "'%s' is not an engine", node->text);
    return engine;
}

static void check_routes(Checker *checker, GraphSource *graph, const Node *routes) {
    const Node *list = as_list(checker, routes, "'routes'");
    graph->has_routes = routes;
    for (size_t i = 0; i < list->entries.count; i++) {
        const Node *node = list->entries.items[i].value;
        Route route;
        const char *rest = read_device(node->text, &route.from);
        rest = rest ? rest + strspn(rest, " ") : "";
        rest = strncmp(rest, "->", 2) ? NULL
                                      : read_device(rest + 2 + strspn(rest + 2, " "), &route.to);
        if (rest && !*rest && route.from != route.to)
            LIST_PUSH(checker->arena, graph->routes, route);
        else
            REFUSE(checker, node->location, "a route joins two devices, as in gpu0 -> host",
                   "'%s' is not a route", node->text);
    }
}

/* Its number, or -1 after an error. */
static int check_tensor_name(Checker *checker, const Node *name) {
    const Binding *binding = find_binding(checker, name->text);
    if (binding && binding->kind == BINDING_TENSOR)
        return binding->broken ? -1 : binding->ref;
    if (checker->lost_names)
        return -1;
    ERROR_AT(checker, name->location, "the graph has no tensor '%s'", name->text);
    const char *meant = similar_binding(checker, name->text, 1U << BINDING_TENSOR);
    if (meant)
        HINT(checker, "did you mean '%s'?", meant);
    else
        HINT(checker, "declare it under 'temps', or as an argument");
    return -1;
}

static void check_homes(Checker *checker, GraphSource *graph, const Node *homes, size_t arguments) {
    graph->homes = ARENA_ARRAY(checker->arena, int, arguments);
    size_t count = homes && has_entries(checker, homes, "'homes'") ? homes->entries.count : 0;
    for (size_t i = 0; i < count; i++) {
        const Entry *entry = &homes->entries.items[i];
        int tensor = check_tensor_name(checker, entry->key), device;
        const char *rest = read_device(entry->value->text, &device);
        if (!rest || *rest)
            REFUSE(checker, entry->value->location, "write host, or one of gpu0 to gpu15",
                   "'%s' is not a device", entry->value->text);
        else if (tensor >= (int)arguments)
            REFUSE(checker, entry->key->location, "it lives where it is written",
                   "the temporary '%s' has no home", entry->key->text);
        else if (tensor >= 0)
            graph->homes[tensor] = device;
    }
}

/* Steps */

static void check_reshape(Checker *checker, Bond *bond, const Node *node) {
    static const char *const keys[] = {"tensor", "shape"};
    const Node *fields[COUNT_OF(keys)];
    node_fields(node, keys, COUNT_OF(keys), fields, checker->diagnostics);
    if (!fields[0] || !fields[1] || fields[1]->entries.count > MAX_RANK) {
        REFUSE(checker, node->location, "write it as {tensor: heads, shape: [B, H * D]}",
               "a tensor in another shape needs its name, and up to %d extents", MAX_RANK);
        return;
    }
    const Node *shape = as_list(checker, fields[1], "'shape'");
    bond->tensor = check_tensor_name(checker, fields[0]);
    bond->reshaped = true;
    for (; bond->rank < (int)shape->entries.count; bond->rank++) {
        const Term *term =
            parse_expression(&checker->syntax, shape->entries.items[bond->rank].value, "an extent");
        bond->shape[bond->rank] = term ? check_integer(checker, term, "an extent") : NULL;
    }
}

static Bond check_whole_tensor(Checker *checker, const GraphSource *graph, const char *name,
                               const Node *node) {
    int tensor = check_tensor_name(checker, node);
    return tensor < 0 ? (Bond){0} : bond_of_tensor(graph, tensor, name, node->location);
}

static Bond check_bond(Checker *checker, const GraphSource *graph, const Entry *entry) {
    const Node *node = entry->value;
    const Binding *binding = find_binding(checker, node->text);
    Bond bond = {.name = entry->key->text, .location = node->location};
    if (node->kind == NODE_MAPPING)
        check_reshape(checker, &bond, node);
    else if (binding ? binding->kind == BINDING_TENSOR : is_identifier(node->text))
        bond = check_whole_tensor(checker, graph, bond.name, node);
    else
        bond.scalar = check_node(checker, node, "a scalar").value;
    return bond;
}

static void check_define(Checker *checker, GraphStep *step, const Entry *entry) {
    Binding binding = {BINDING_CONST, entry->key->text, entry->key->location,
                       .definition = entry->value};
    if (!settle_const(checker, &binding))
        return;
    if (binding.elements)
        REFUSE(checker, binding.location, "put the list in a file that the step's program includes",
               "'define' cannot give a list");
    else if (binding.kind == BINDING_CONST && binding.operand.value->op != OP_CONSTANT)
        REFUSE(checker, entry->value->location,
               "a size reaches the program by its tensors' shapes, or by 'bind'",
               "the define '%s' must be a constant or a type", binding.name);
    else
        LIST_PUSH(checker->arena, step->defines,
                  (Setting){binding.name, const_text(checker, &binding), binding.location});
}

static void check_use(Checker *checker, GraphSource *graph, const Node *node) {
    enum { USE, ON, DEFINE, BIND, SCHEDULE, COUNT };
    static const char *const keys[COUNT] = {"use", "on", "define", "bind", "schedule"};
    const Node *fields[COUNT];
    node_fields(node, keys, COUNT, fields, checker->diagnostics);
    if (!fields[USE] || !*fields[USE]->text) {
        REFUSE(checker, node->location,
               "a step is 'use: PROGRAM', or all_reduce, all_gather or reduce_scatter",
               "this step does not say what it runs");
        return;
    }
    GraphStep step = {DFC_NODE_OPERATION, fields[USE]->location, check_engine(checker, fields[ON]),
                      .group = 1, .use = fields[USE]->text};
    step.schedule = check_schedule(checker, fields[SCHEDULE], (SettingList){0});
    checker->place = PLACE_CONST;
    size_t count =
        has_entries(checker, fields[DEFINE], "'define'") ? fields[DEFINE]->entries.count : 0;
    for (size_t i = 0; i < count; i++)
        check_define(checker, &step, &fields[DEFINE]->entries.items[i]);
    checker->place = PLACE_ASSUME;
    count = has_entries(checker, fields[BIND], "'bind'") ? fields[BIND]->entries.count : 0;
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(checker->arena, step.bonds,
                  check_bond(checker, graph, &fields[BIND]->entries.items[i]));
    LIST_PUSH(checker->arena, graph->steps, step);
}

static void check_collective(Checker *checker, GraphSource *graph, const Node *node,
                             DfcNodeKind kind) {
    enum { FROM, INTO, ON, COUNT };
    const char *const keys[COUNT] = {dfc_node_kind_name(kind), "into", "on"};
    const Node *fields[COUNT], *lists[COUNT];
    node_fields(node, keys, COUNT, fields, checker->diagnostics);
    for (int i = 0; i < COUNT; i++)
        lists[i] = as_list(checker, fields[i], arena_format(checker->arena, "'%s'", keys[i]));
    size_t ranks = lists[FROM]->entries.count;
    if (!ranks || lists[INTO]->entries.count != ranks ||
        (lists[ON]->entries.count != ranks && (ranks > 1 || fields[ON]))) {
        REFUSE(checker, node->location, "write one name for each, or three lists of one length",
               "each rank needs a tensor under '%s', one under 'into' and an engine under 'on'",
               keys[FROM]);
        return;
    }
    unsigned taken = 0;
    for (size_t i = 0; i < ranks; i++) {
        const Node *on = fields[ON] ? lists[ON]->entries.items[i].value : NULL;
        GraphStep step = {kind, node->location, check_engine(checker, on),
                          .group = i ? 0 : (int)ranks};
        unsigned gpu = step.engine.device == DFC_HOST ? 0 : 1U << step.engine.device % 32;
        if (!gpu || (taken & gpu))
            REFUSE(checker, (on ? on : node)->location, "write them as in on: [gpu0, gpu1]",
                   "each rank of a collective needs a GPU of its own");
        taken |= gpu;
        for (int side = FROM; side <= INTO; side++)
            LIST_PUSH(checker->arena, step.bonds,
                      check_whole_tensor(checker, graph, keys[side],
                                         lists[side]->entries.items[i].value));
        LIST_PUSH(checker->arena, graph->steps, step);
    }
}

static void check_steps(Checker *checker, GraphSource *graph, const Node *steps, Location where) {
    if (!steps || steps->kind != NODE_LIST || !steps->entries.count) {
        REFUSE(checker, steps ? steps->location : where, "each starts as '- use: PROGRAM'",
               "a graph needs a list of steps");
        return;
    }
    if (steps->entries.count > SCHEDULE_MAX_NODES) {
        REFUSE(checker, steps->entries.items[SCHEDULE_MAX_NODES].value->location, "split the graph",
               "the graph has more than %d steps", SCHEDULE_MAX_NODES);
        return;
    }
    for (size_t i = 0; i < steps->entries.count; i++) {
        const Node *node = steps->entries.items[i].value;
        if (!node_expect(node, NODE_MAPPING, "a step", checker->diagnostics))
            continue;
        DfcNodeKind kind = DFC_NODE_ALL_REDUCE;
        while (dfc_node_kind_name(kind) && !node_find(node, dfc_node_kind_name(kind)))
            kind++;
        if (dfc_node_kind_name(kind))
            check_collective(checker, graph, node, kind);
        else
            check_use(checker, graph, node);
    }
}

/* Temporaries */

/* They are declared as further outputs, which the program then gives up. */
static void forget_temporaries(Checker *checker, size_t arguments) {
    Program *program = checker->program;
    for (size_t i = arguments; i < program->tensors.count; i++) {
        const Tensor *tensor = &program->tensors.items[i];
        if (tensor->strided || tensor->outside)
            REFUSE(checker, tensor->location, "write its type alone, as in bf16[M, N]",
                   "the temporary '%s' takes no strides and no 'outside'", tensor->name);
    }
    for (size_t i = 0; i < checker->bindings.count; i++) {
        Binding *binding = checker->bindings.items[i];
        binding->expired |= binding->kind == BINDING_TENSOR && binding->ref >= (int)arguments;
    }
    for (size_t i = 0; i < program->symbols.count; i++)
        if (program->symbols.items[i].tensor >= (int)arguments)
            program->symbols.items[i].tensor = -1;
    program->tensors.count = arguments;
}

const GraphSource *check_graph(Checker *checker, const Node *section, const Node *temps) {
    enum { STEPS, ROUTES, HOMES, COUNT };
    static const char *const keys[COUNT] = {"steps", "routes", "homes"};
    const Node *fields[COUNT] = {section};
    GraphSource *graph = ARENA_NEW(checker->arena, GraphSource);
    size_t arguments = checker->program->tensors.count;
    if (has_entries(checker, temps, "'temps'"))
        check_arguments(checker, (const Node *[]){[ROLE_OUTPUT] = temps, NULL});
    for (size_t i = 0; i < checker->program->tensors.count; i++)
        LIST_PUSH(checker->arena, graph->tensors, checker->program->tensors.items[i]);

    if (section->kind == NODE_MAPPING)
        node_fields(section, keys, COUNT, fields, checker->diagnostics);
    check_routes(checker, graph, fields[ROUTES]);
    check_homes(checker, graph, fields[HOMES], arguments);
    check_steps(checker, graph, fields[STEPS], section->location);
    forget_temporaries(checker, arguments);
    return graph;
}
