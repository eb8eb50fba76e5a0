/* Fits the program of each step to what the graph gives it. Steps that come out alike share one. */
#include "compiler/graph/uses.h"

#include "compiler/support/digest.h"
#include "ir/index/build.h"

#include <inttypes.h>
#include <string.h>

/* The step's defines, and one for each size that is a constant in this graph. */
static SettingList specialize(const ScheduledGraph *graph, const Use *use) {
    const Program *program = use->used->parsed.program;
    SettingList defines = use->step.defines;
    defines.capacity = defines.count; /* copies on a push */
    for (size_t i = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        const Value *value =
            metadata_is_passed(symbol) ? NULL : graph_value_of_size(graph, &use->call, symbol);
        int64_t size;
        if (value && value_is_integer(value, &size) && size >= 0)
            LIST_PUSH(graph->arena, defines,
                      (Setting){symbol->name, arena_format(graph->arena, "%" PRId64, size),
                                use->step.location});
    }
    return defines;
}

/* Whether the next step on its stream, in the direction 1 or -1, is a kernel too. */
static bool has_neighbour(const GraphSource *source, int step, int direction) {
    const GraphStep *steps = source->steps.items;
    for (int i = step + direction; i >= 0 && i < (int)source->steps.count; i += direction)
        if (strcmp(steps[i].engine.name, steps[step].engine.name) == 0)
            return steps[i].kind == DFC_NODE_OPERATION && steps[i].engine.device != DFC_HOST;
    return false;
}

/* Neighbours overlap by dependent launch, unless some schedule has said whether to. */
static SettingList choose_defaults(const ScheduledGraph *graph, const Use *use, int step) {
    const SettingList *pinned = &use->used->parsed.schedule;
    bool overlaps = has_neighbour(graph->source, step, -1) || has_neighbour(graph->source, step, 1);
    for (size_t i = 0; i < pinned->count; i++)
        overlaps &= strcmp(pinned->items[i].key, "pdl") != 0;
    SettingList defaults = {0};
    if (overlaps)
        LIST_PUSH(graph->arena, defaults, (Setting){"pdl", "true", use->step.location});
    return defaults;
}

static bool read_specialized(GraphReader *reader, int step) {
    const ScheduledGraph *graph = reader->graph;
    Use *use = &reader->uses.items[step];
    SettingList declared = use->used->parsed.consts;
    return read_used(reader, use, specialize(graph, use), choose_defaults(graph, use, step),
                     true) &&
           bind_arguments(graph, use) &&
           graph_check_consts(use->scope->file, &use->step, &use->used->parsed, declared);
}

/* Sharing */

/* A copy whose tensors promise only the alignment that the step's views have. */
static Parsed realigned(const ScheduledGraph *graph, const StepCall *call, Parsed parsed) {
    parsed.program = program_copy(parsed.program);
    for (size_t i = 0; i < call->tensors.count; i++) {
        Tensor *tensor = &parsed.program->tensors.items[i];
        int align = graph_view_align(graph, &call->tensors.items[i], tensor->align);
        if (align != tensor->align)
            parsed.canonical = arena_format(graph->arena, "%salign %s %d\n", parsed.canonical,
                                            tensor->name, align);
        tensor->align = align;
    }
    return parsed;
}

/* The same text for the steps that would compile to the same code. */
static const char *describe_code(const ScheduledGraph *graph, const Use *use,
                                 const StepWorkload *workload) {
    const Parsed *parsed = &use->used->parsed;
    Text text = {.arena = graph->arena};
    text_format(&text, "%d %s\n%s", use->used->options.on_host,
                digest_string(graph->arena, parsed->canonical), workload->steering);
    for (size_t i = 0; i < parsed->schedule.count; i++)
        text_format(&text, "\npin %s=%s", parsed->schedule.items[i].key,
                    parsed->schedule.items[i].value);
    for (size_t i = 0; i < use->call.tensors.count; i++)
        text_format(&text, "\nalign %d",
                    graph_view_align(graph, &use->call.tensors.items[i],
                                     parsed->program->tensors.items[i].align));
    return text_string(&text);
}

static int add_member(ScheduledGraph *graph, const Use *use, const StepWorkload *workload) {
    Compilation *member = arena_copy(graph->arena, use->used, 1, sizeof *member);
    member->parsed = realigned(graph, &use->call, member->parsed);
    if (member->parsed.marked) {
        Parsed marked = realigned(graph, &use->call, *member->parsed.marked);
        member->parsed.marked = arena_copy(graph->arena, &marked, 1, sizeof marked);
    }
    graph_give_workload(&member->parsed, workload, graph->arena);
    member->parsed.program->name = arena_format(graph->arena, "%s_%zu_%s", graph->program->name,
                                                graph->members.count, member->family);
    LIST_PUSH(graph->arena, graph->members, member);
    return (int)graph->members.count - 1;
}

/* Whether all that writes the bond's tensor has ended when the graph's first kernel has. */
static bool is_settled(const ScheduledGraph *graph, const GraphStep *step, const Bond *bond) {
    return graph->source->tensors.items[bond->tensor].role == ROLE_INPUT &&
           graph->source->homes[bond->tensor] == step->engine.device;
}

/* An argument of a program is settled if it is so in all the steps that share the program. */
static void settle_inputs(const ScheduledGraph *graph, int number) {
    Parsed *parsed = &graph->members.items[number]->parsed;
    for (size_t i = 0; i < parsed->program->tensors.count; i++) {
        Tensor *tensor = &parsed->program->tensors.items[i];
        tensor->settled = true;
        for (size_t n = 0; tensor->settled && n < graph->source->steps.count; n++) {
            const GraphStep *step = &graph->source->steps.items[n];
            if (step->kind == DFC_NODE_OPERATION && graph->calls[n].member == number)
                tensor->settled = is_settled(graph, step, &graph->calls[n].tensors.items[i]);
        }
        if (tensor->settled)
            parsed->canonical =
                arena_format(graph->arena, "%ssettled %s\n", parsed->canonical, tensor->name);
    }
}

static void share_members(const GraphReader *reader) {
    ScheduledGraph *graph = reader->graph;
    const Program **programs = ARENA_ARRAY(graph->arena, const Program *, reader->uses.count);
    for (size_t i = 0; i < reader->uses.count; i++) {
        const Use *use = &reader->uses.items[i];
        graph->calls[i] = use->used ? use->call : (StepCall){.tensors = use->step.bonds};
        programs[i] = use->used ? use->used->parsed.program : NULL;
    }
    const StepWorkload *workloads =
        graph_hand_down_workload(graph, &reader->whole->parsed, programs);
    graph->members.count = 0;
    NameTable firsts = {.arena = graph->arena};
    for (size_t i = 0; i < reader->uses.count; i++) {
        const Use *use = &reader->uses.items[i];
        if (!use->used)
            continue;
        const char *code = describe_code(graph, use, &workloads[i]);
        const StepCall *first = names_find(&firsts, code);
        graph->calls[i].member = first ? first->member : add_member(graph, use, &workloads[i]);
        names_set(&firsts, code, &graph->calls[i]);
    }
    for (int i = 0; i < (int)graph->members.count; i++)
        settle_inputs(graph, i);
}

bool graph_read_members(ScheduledGraph *graph, Compilation *compilation) {
    GraphReader reader = {graph, compilation, .readings.arena = graph->arena,
                          .counts.arena = graph->arena};
    if (!flatten_graph(&reader))
        return false;
    for (int i = 0; i < (int)reader.uses.count; i++)
        if (reader.uses.items[i].used && !read_specialized(&reader, i))
            return false;
    graph->calls = ARENA_ARRAY(graph->arena, StepCall, reader.uses.count);
    share_members(&reader);
    graph->has_fused_steps = !compilation->options.no_fusion && fuse_small_steps(&reader);
    if (graph->has_fused_steps)
        share_members(&reader);
    return true;
}
