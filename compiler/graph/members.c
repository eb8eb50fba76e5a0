/* Reads the program of each step, and matches its arguments with the graph's. */
#include "compiler/graph/graph.h"

#include "ir/index/build.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    ScheduledGraph *graph;
    Compilation *whole;
    const GraphStep *step;
    StepCall *call;
    Compilation *member;
} Use;

/* Arguments */

static const Bond *find_bond(const GraphStep *step, const char *name) {
    for (size_t i = 0; i < step->bonds.count; i++)
        if (strcmp(step->bonds.items[i].name, name) == 0)
            return &step->bonds.items[i];
    return NULL;
}

static bool refuse_argument(const Use *use, const Bond *bond, const char *name, const char *kind) {
    Diagnostics *diagnostics = use->graph->diagnostics;
    if (bond)
        return diagnose_error(
            diagnostics, bond->location,
            bond->scalar ? "name one of the graph's tensors"
                         : "give a number, or an expression of the graph's sizes and scalars",
            "'%s' of %s is a %s", name, use->member->family, kind);
    diagnose(diagnostics, SEVERITY_ERROR, use->step->location,
             "nothing is bound to the %s '%s' of %s", kind, name, use->member->family);
    return diagnose_hint(diagnostics, "add it to 'bind', or give the graph a %s of that name",
                         kind);
}

static bool bind_tensor(const Use *use, const char *name) {
    const GraphSource *source = use->graph->source;
    const Bond *bond = find_bond(use->step, name);
    if (bond && !bond->scalar) {
        LIST_PUSH(use->graph->arena, use->call->tensors, *bond);
        return true;
    }
    for (size_t i = 0; !bond && i < source->tensors.count; i++) {
        if (strcmp(source->tensors.items[i].name, name) != 0)
            continue;
        LIST_PUSH(use->graph->arena, use->call->tensors,
                  bond_of_tensor(source, (int)i, name, use->step->location));
        return true;
    }
    return refuse_argument(use, bond, name, "tensor");
}

static bool bind_scalar(const Use *use, const Symbol *symbol) {
    Program *program = use->graph->program;
    const Bond *bond = find_bond(use->step, symbol->name);
    const Value *value = bond ? bond->scalar : NULL;
    for (size_t i = 0; !bond && i < program->symbols.count; i++)
        if (strcmp(program->symbols.items[i].name, symbol->name) == 0)
            value = value_symbol(program, (int)i);
    if (!value)
        return refuse_argument(use, bond, symbol->name, symbol->is_size ? "size" : "scalar");
    if (type_is_float(value->type) && !type_is_float(symbol->type))
        return diagnose_error(use->graph->diagnostics, bond ? bond->location : use->step->location,
                              "convert it, as in i32(x)", "'%s' of %s is %s, but is given a float",
                              symbol->name, use->member->family, type_name(symbol->type));
    /* An integer stays whole, so that a launch can refuse one that does not fit. */
    Type type = type_is_float(symbol->type) ? TYPE_F32 : TYPE_I64;
    LIST_PUSH(use->graph->arena, use->call->scalars, value_cast(program, type, value));
    return true;
}

static bool check_bond_is_wanted(const Use *use, const Bond *bond) {
    const Program *program = use->member->parsed.program;
    LIST(const char *) names = {0};
    for (size_t i = 0; i < program->tensors.count; i++)
        LIST_PUSH(use->graph->arena, names, program->tensors.items[i].name);
    for (size_t i = 0; i < program->symbols.count; i++)
        if (metadata_is_passed(&program->symbols.items[i]))
            LIST_PUSH(use->graph->arena, names, program->symbols.items[i].name);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], bond->name) == 0)
            return true;
    Diagnostics *diagnostics = use->graph->diagnostics;
    diagnose(diagnostics, SEVERITY_ERROR, bond->location, "%s has no argument '%s'",
             use->member->family, bond->name);
    const char *meant = closest_name(bond->name, names.items, names.count);
    return meant ? diagnose_hint(diagnostics, "did you mean '%s'?", meant)
                 : diagnose_hint(diagnostics, "'bind' takes the program's tensors and scalars, and "
                                              "the sizes that no tensor fixes");
}

static bool bind_arguments(const Use *use) {
    const Program *program = use->member->parsed.program;
    bool sound = true;
    *use->call = (StepCall){0};
    for (size_t i = 0; i < use->step->bonds.count; i++)
        sound &= check_bond_is_wanted(use, &use->step->bonds.items[i]);
    for (size_t i = 0; sound && i < program->tensors.count; i++)
        sound = bind_tensor(use, program->tensors.items[i].name);
    for (size_t i = 0; sound && i < program->symbols.count; i++)
        if (metadata_is_passed(&program->symbols.items[i]))
            sound = bind_scalar(use, &program->symbols.items[i]);
    return sound;
}

/* Programs */

static const char *path_beside(const char *file, const char *path, Arena *arena) {
    const char *slash = strrchr(file, '/');
    if (*path == '/' || !slash)
        return path;
    return arena_format(arena, "%.*s/%s", (int)(slash - file), file, path);
}

static SettingList joined(SettingList first, SettingList second, Arena *arena) {
    first.capacity = first.count; /* copies on a push */
    for (size_t i = 0; i < second.count; i++)
        LIST_PUSH(arena, first, second.items[i]);
    return first;
}

static bool parse_member(const Use *use, SettingList defines, SettingList defaults,
                         Diagnostics *diagnostics) {
    Arena *arena = use->graph->arena;
    CompileOptions options = use->whole->options;
    options.path = path_beside(options.path, use->step->use, arena);
    options.defines = defines;
    options.schedule =
        joined(joined(defaults, use->whole->parsed.schedule, arena), use->step->schedule, arena);
    options.arguments = (SettingList){0};
    options.workload_path = options.name_suffix = NULL;
    options.in_graph = true;
    options.on_host = use->step->engine.device == DFC_HOST;
    struct stat facts;
    if (access(options.path, R_OK) != 0 || stat(options.path, &facts) != 0 ||
        S_ISDIR(facts.st_mode))
        return diagnose_error(diagnostics, use->step->location,
                              "the path starts from the folder of the graph's file",
                              "cannot read '%s'", options.path);
    *use->member = (Compilation){.arena = arena, .diagnostics = diagnostics, .options = options};
    paths_add(arena, &use->whole->inputs, options.path);
    if (!compilation_parse(use->member))
        return false;
    for (size_t i = 0; i < use->member->parsed.included_count; i++)
        paths_add(arena, &use->whole->inputs, use->member->parsed.included[i]);
    return !use->member->parsed.graph ||
           diagnose_error(diagnostics, (Location){.file = use->member->source},
                          "copy its steps into the outer graph",
                          "this is a graph, so no step of another can use it");
}

/* The step's defines, and one for each size that is a constant in this graph. */
static SettingList specialize(const Use *use) {
    Arena *arena = use->graph->arena;
    const Program *program = use->member->parsed.program;
    SettingList defines = joined(use->step->defines, (SettingList){0}, arena);
    for (size_t i = 0; i < program->symbols.count; i++) {
        const Symbol *symbol = &program->symbols.items[i];
        const Value *value =
            metadata_is_passed(symbol) ? NULL : graph_value_of_size(use->graph, use->call, symbol);
        int64_t size;
        if (value && value_is_integer(value, &size) && size >= 0)
            LIST_PUSH(arena, defines,
                      (Setting){symbol->name, arena_format(arena, "%" PRId64, size),
                                use->step->location});
    }
    return defines;
}

/* Whether the step before or after it on its stream is a kernel too. */
static bool has_neighbour(const GraphSource *source, const GraphStep *step) {
    const GraphStep *before = NULL, *after = NULL;
    for (size_t i = 0; i < source->steps.count && !after; i++) {
        const GraphStep *other = &source->steps.items[i];
        if (other != step && strcmp(other->engine.name, step->engine.name) == 0)
            *(other < step ? &before : &after) = other;
    }
    return step->engine.device != DFC_HOST && ((before && before->kind == DFC_NODE_OPERATION) ||
                                               (after && after->kind == DFC_NODE_OPERATION));
}

/* Neighbours overlap by dependent launch, unless some schedule has said whether to. */
static SettingList choose_defaults(const Use *use) {
    const SettingList *pinned = &use->member->parsed.schedule;
    bool overlaps = has_neighbour(use->graph->source, use->step);
    for (size_t i = 0; i < pinned->count; i++)
        overlaps &= strcmp(pinned->items[i].key, "pdl") != 0;
    SettingList defaults = {0};
    if (overlaps)
        LIST_PUSH(use->graph->arena, defaults, (Setting){"pdl", "true", use->step->location});
    return defaults;
}

static bool are_alike(const Compilation *one, const Compilation *other) {
    const SettingList *schedule = &one->parsed.schedule, *others = &other->parsed.schedule;
    bool alike = one->options.on_host == other->options.on_host &&
                 strcmp(one->parsed.canonical, other->parsed.canonical) == 0 &&
                 strcmp(one->parsed.workload.canonical, other->parsed.workload.canonical) == 0 &&
                 schedule->count == others->count;
    for (size_t i = 0; alike && i < schedule->count; i++)
        alike = strcmp(schedule->items[i].key, others->items[i].key) == 0 &&
                strcmp(schedule->items[i].value, others->items[i].value) == 0;
    return alike;
}

/* Steps that would compile to the same code share it. */
static int add_member(ScheduledGraph *graph, Compilation *member) {
    for (size_t i = 0; i < graph->members.count; i++)
        if (are_alike(graph->members.items[i], member))
            return (int)i;
    member->parsed.program->name = arena_format(graph->arena, "%s_%zu_%s", graph->program->name,
                                                graph->members.count, member->family);
    LIST_PUSH(graph->arena, graph->members, member);
    return (int)graph->members.count - 1;
}

/* The first reading only finds out the program's arguments, so its warnings are dropped. */
static bool read_use(const Use *use) {
    ScheduledGraph *graph = use->graph;
    SettingList defines = use->step->defines, defaults = {0}, declared = {0};
    if (parse_member(use, defines, defaults, &(Diagnostics){.arena = graph->arena})) {
        if (!bind_arguments(use))
            return false;
        declared = use->member->parsed.consts;
        defines = specialize(use);
        defaults = choose_defaults(use);
    }
    if (!parse_member(use, defines, defaults, graph->diagnostics) || !bind_arguments(use) ||
        !graph_check_consts(use->whole, use->step, &use->member->parsed, declared))
        return false;
    graph_hand_down_workload(graph, &use->whole->parsed, use->call, &use->member->parsed);
    use->call->member = add_member(graph, use->member);
    return true;
}

bool graph_read_members(ScheduledGraph *graph, Compilation *compilation) {
    size_t count = graph->source->steps.count;
    graph->calls = ARENA_ARRAY(graph->arena, StepCall, count);
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        const GraphStep *step = &graph->source->steps.items[i];
        if (step->kind == DFC_NODE_OPERATION)
            sound &= read_use(&(Use){graph, compilation, step, &graph->calls[i],
                                     ARENA_NEW(graph->arena, Compilation)});
        for (size_t n = 0; step->kind != DFC_NODE_OPERATION && n < step->bonds.count; n++)
            LIST_PUSH(graph->arena, graph->calls[i].tensors, step->bonds.items[n]);
    }
    return sound;
}
