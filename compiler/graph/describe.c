/* A scheduled graph in JSON, for its artifact. */
#include "compiler/graph/graph.h"

#include "ir/index/build.h"

static const char *tensor_name(const ScheduledGraph *graph, int buffer) {
    return graph->source->tensors.items[graph->buffers.items[buffer].tensor].name;
}

static json_t *describe_token(DfcToken token) {
    return json_pack("[i, i, i]", token.domain, token.slot, token.generation);
}

static json_t *describe_bytes(int64_t bytes) {
    return bytes == SIZE_UNKNOWN ? json_null() : json_integer(bytes);
}

/* By argument of the step's program: "q", "q[B, H * D]" in another shape, "q[D] from 3 * D" for a
 * view, or a scalar's value. */
static json_t *describe_bonds(const ScheduledGraph *graph, const StepCall *call) {
    const Program *program = graph->members.items[call->member]->parsed.program;
    json_t *bonds = json_object();
    for (size_t i = 0; i < call->tensors.count; i++) {
        const Bond *bond = &call->tensors.items[i];
        Text text = {.arena = graph->arena};
        text_format(&text, "%s%s", graph->source->tensors.items[bond->tensor].name,
                    bond->reshaped ? "[" : "");
        for (int n = 0; bond->reshaped && n < bond->rank; n++) {
            text_format(&text, "%s", n ? ", " : "");
            value_print(graph->program, bond->shape[n], &text);
        }
        text_format(&text, "%s", bond->reshaped ? "]" : "");
        if (bond->view.count) {
            text_format(&text, " from ");
            value_print(graph->program, bond_offset(graph->program, bond), &text);
        }
        json_object_set_new(bonds, bond->name, json_string(text_string(&text)));
    }
    for (size_t i = 0, passed = 0; i < program->symbols.count; i++) {
        if (!metadata_is_passed(&program->symbols.items[i]))
            continue;
        Text text = {.arena = graph->arena};
        value_print(graph->program, call->scalars.items[passed++], &text);
        json_object_set_new(bonds, program->symbols.items[i].name, json_string(text_string(&text)));
    }
    return bonds;
}

static json_t *describe_node(const ScheduledGraph *graph, size_t index) {
    const GraphNode *node = &graph->nodes.items[index];
    const Compilation *member = graph_member_of(graph, index);
    const Domain *domains = graph->domains.items;
    json_t *reads = json_array(), *writes = json_array(), *dependencies = json_array();
    for (size_t i = 0; i < node->accesses.count; i++) {
        const Access *access = &node->accesses.items[i];
        if (access->role != ROLE_OUTPUT)
            json_array_append_new(reads, json_string(tensor_name(graph, access->buffer)));
        if (access->role != ROLE_INPUT)
            json_array_append_new(writes, json_string(tensor_name(graph, access->buffer)));
    }
    for (size_t i = 0; i < node->dependencies.count; i++)
        json_array_append_new(
            dependencies,
            describe_token(graph->nodes.items[node->dependencies.items[i]].completion));
    json_t *object = json_pack(
        "{s:s, s:s*, s:s*, s:s, s:o, s:o, s:o, s:o}", "kind", dfc_node_kind_name(node->kind),
        "program", member ? member->parsed.program->name : NULL, "from",
        node->kind == DFC_NODE_TRANSFER ? domains[node->source].engine.name : NULL, "on",
        domains[node->domain].engine.name, "reads", reads, "writes", writes, "dependencies",
        dependencies, "completion", describe_token(node->completion));
    if (member)
        json_object_set_new(object, "bind", describe_bonds(graph, &graph->calls[node->step]));
    else if (node->kind != DFC_NODE_TRANSFER)
        json_object_set_new(object, "ranks", json_integer(node->group));
    return object;
}

static json_t *describe_bay(const ScheduledGraph *graph, int bay) {
    json_t *tensors = json_array();
    for (int i = 0; i < (int)graph->buffers.count; i++)
        if (graph->buffers.items[i].bay == bay)
            json_array_append_new(tensors, json_string(tensor_name(graph, i)));
    return json_pack("{s:s, s:o, s:o}", "device",
                     device_name(graph->bays.items[bay].device, graph->arena), "tensors", tensors,
                     "bytes", describe_bytes(graph->bays.items[bay].bytes));
}

/* By device, the sum of its bays. */
static json_t *describe_totals(const ScheduledGraph *graph) {
    json_t *totals = json_object();
    for (const Bay *bay = graph->bays.items; bay < graph->bays.items + graph->bays.count; bay++) {
        const char *device = device_name(bay->device, graph->arena);
        const json_t *so_far = json_object_get(totals, device);
        bool known = bay->bytes != SIZE_UNKNOWN && !json_is_null(so_far);
        json_object_set_new(
            totals, device,
            describe_bytes(known ? json_integer_value(so_far) + bay->bytes : SIZE_UNKNOWN));
    }
    return totals;
}

/* NULL if the graph names none. */
static json_t *describe_checkpoint(const ScheduledGraph *graph) {
    const char *const *names = graph->source->checkpoint;
    json_t *object = names ? json_object() : NULL;
    for (size_t i = 0; names && i < graph->program->tensors.count; i++)
        if (names[i])
            json_object_set_new(object, graph->program->tensors.items[i].name,
                                json_string(names[i]));
    return object;
}

json_t *graph_describe(const ScheduledGraph *graph, size_t retained_bytes) {
    json_t *domains = json_array(), *nodes = json_array(), *bays = json_array();
    json_t *homes = json_object(), *temps = json_object();
    for (size_t i = 0; i < graph->domains.count; i++) {
        const Domain *domain = &graph->domains.items[i];
        json_array_append_new(domains,
                              json_pack("{s:s, s:s, s:i}", "engine", domain->engine.name, "device",
                                        device_name(domain->engine.device, graph->arena), "slots",
                                        domain->slots));
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        json_array_append_new(nodes, describe_node(graph, i));
    for (int i = 0; i < (int)graph->bays.count; i++)
        json_array_append_new(bays, describe_bay(graph, i));
    for (size_t i = 0; i < graph->source->tensors.count; i++) {
        const Tensor *tensor = &graph->source->tensors.items[i];
        bool is_argument = i < graph->program->tensors.count;
        json_object_set_new(is_argument ? homes : temps, tensor->name,
                            json_string(is_argument
                                            ? device_name(graph->source->homes[i], graph->arena)
                                            : metadata_declaration(graph->program, tensor)));
    }
    return json_pack("{s:o, s:o, s:o, s:o*, s:o, s:o, s:o, s:I}", "domains", domains, "nodes",
                     nodes, "homes", homes, "checkpoint", describe_checkpoint(graph), "temps",
                     temps, "bays", bays, "temporary_bytes", describe_totals(graph),
                     "retained_bytes", (json_int_t)retained_bytes);
}
