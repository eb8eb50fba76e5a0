/* Turns a draft into nests: orders the statements, groups those that can share their loops, and
 * gives each group tasks of its own. */
#include "compiler/search/loops/loops.h"
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/rewrites.h"
#include "runtime/metadata.h"

/* With more, a nest would run out of registers, and its code out of the instruction cache. */
enum { MOST_ACCESSES = 48, MOST_LOOPS = 8 };

/* Statements that become one nest. */
typedef struct {
    StatementList statements; /* none, for the stages that stay as written */
    IndexSet axes;            /* that all of them have */
    IndexSet reduced;
    IndexSet reindexed;  /* a load along these may be read for another point than its own */
    const Value *on_fma; /* a matrix product, which takes most of the registers; or NULL */
    ValueList roots, loads;
    bool *writes; /* by tensor */
    bool zeroes;  /* an output, before all else that writes it */
    int level;    /* it follows all groups of a lower level */
} Group;

typedef LIST(Group) GroupList;

static void add_roots(const Draft *draft, Group *group, ValueList roots) {
    ValueList parts = values_under(draft->program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++) {
        *(parts.items[i]->op == OP_REINDEX ? &group->reindexed : &group->reduced) |=
            parts.items[i]->bound;
        if (is_fma_product(draft->program, parts.items[i]))
            group->on_fma = parts.items[i];
        if (parts.items[i]->op == OP_LOAD)
            LIST_PUSH(draft->program->arena, group->loads, parts.items[i]);
    }
}

static void add_bounds(const Program *program, IndexSet indices, ValueList *roots) {
    FOR_EACH_INDEX (index, indices) {
        LIST_PUSH(program->arena, *roots, program->indices.items[index].low);
        LIST_PUSH(program->arena, *roots, program->indices.items[index].high);
    }
}

static Group group_of(const Draft *draft, const Statement *statement) {
    const Program *program = draft->program;
    Group group = {.axes = statement->axes,
                   .writes = ARENA_ARRAY(program->arena, bool, program->tensors.count)};
    ValueList bounds = {0};
    LIST_PUSH(program->arena, group.statements, statement);
    group.writes[statement->tensor] = true;
    statement_roots(program, statement, &group.roots);
    add_roots(draft, &group, group.roots);
    add_bounds(program, group.axes | group.reduced, &bounds);
    add_roots(draft, &group, bounds);
    return group;
}

static Group written_group(const Draft *draft) {
    const Program *program = draft->program;
    Group group = {.writes = ARENA_ARRAY(program->arena, bool, program->tensors.count)};
    ValueList roots = {0};
    for (const Stage *stage = program->stages.items; &stage->body != loose_statements(draft);
         stage++) {
        stage_roots(program, stage, &roots);
        for (size_t i = 0; i < stage->body.count; i++)
            if (statement_writes(stage->body.items[i]))
                group.writes[stage->body.items[i]->tensor] = true;
    }
    for (size_t i = 0; i < draft->input->program->indices.count; i++)
        add_bounds(program, INDEX_BIT(i), &roots);
    add_roots(draft, &group, roots);
    roots.count = 0;
    add_bounds(program, group.reduced | group.reindexed, &roots);
    add_roots(draft, &group, roots);
    /* These stages keep their tasks, within which the lowering orders the reads. */
    group.reindexed = 0;
    return group;
}

static bool is_inout(const Draft *draft, int tensor) {
    return !is_temporary(draft, tensor) && draft->program->tensors.items[tensor].role == ROLE_INOUT;
}

/* Whether no other point of the statement stores the element that `load` reads. */
static bool stores_own(const Statement *store, const Value *load) {
    IndexSet plain = 0;
    for (int d = 0; d < load->operand_count; d++) {
        if (load->operands[d] != store->subscripts[d])
            return false;
        plain |= load->operands[d]->op == OP_INDEX ? load->operands[d]->free : 0;
    }
    return !store->guard || plain == store->axes;
}

/* Whether `writer` stores over what `load` reads; `in_step`, other than at the same point. */
static bool overwrites(const Draft *draft, const Group *writer, const Value *load, bool in_step) {
    if (!is_inout(draft, load->ref) || !writer->writes[load->ref])
        return false;
    for (size_t i = 0; i < writer->statements.count; i++) {
        const Statement *store = writer->statements.items[i];
        if (store->tensor == load->ref && store->kind == STATEMENT_STORE &&
            !(in_step && stores_own(store, load)))
            return true;
    }
    return !writer->statements.count && !in_step;
}

static bool is_overwritten(const Draft *draft, const Group *reader, const Group *writer,
                           bool in_step) {
    for (size_t i = 0; i < reader->loads.count; i++)
        if (overwrites(draft, writer, reader->loads.items[i],
                       in_step && !(reader->loads.items[i]->free & reader->reindexed)))
            return true;
    return false;
}

static bool can_share_loops(const Draft *draft, const Group *one, const Group *other) {
    if (!one->statements.count || !other->statements.count)
        return false;
    return (one->axes & other->axes & draft->row_blocks) ||
           (one->reduced & other->reduced & draft->passes) ||
           (one->axes == other->axes &&
            (one->reduced == other->reduced || !one->reduced || !other->reduced));
}

static bool feeds(const Draft *draft, const Group *producer, const Group *consumer) {
    for (size_t i = 0; i < consumer->loads.count; i++)
        if (is_temporary(draft, consumer->loads.items[i]->ref) &&
            producer->writes[consumer->loads.items[i]->ref])
            return true;
    return false;
}

static bool adds_to_temporary(const Draft *draft, const Group *adder, int tensor) {
    /* The stages that stay as written only ever add to a temporary. */
    bool adds = !adder->statements.count && adder->writes[tensor];
    for (size_t i = 0; i < adder->statements.count; i++)
        adds |= adder->statements.items[i]->tensor == tensor &&
                adder->statements.items[i]->kind == STATEMENT_ADD;
    return adds && is_temporary(draft, tensor);
}

/* By how many levels `later` must follow `earlier`; negative if it need not. */
static int lag_of(const Draft *draft, const Group *earlier, const Group *later,
                  bool orders_inouts) {
    const Statement *store = earlier->statements.count ? earlier->statements.items[0] : NULL;
    if (feeds(draft, earlier, later) ||
        (store && earlier->zeroes && later->writes[store->tensor]) ||
        (store && store->kind == STATEMENT_STORE && adds_to_temporary(draft, later, store->tensor)))
        return 1;
    if (!orders_inouts || !is_overwritten(draft, earlier, later, false))
        return -1;
    return !store || !can_share_loops(draft, earlier, later) ||
           is_temporary(draft, store->tensor) || is_overwritten(draft, earlier, later, true);
}

/* Without `orders_inouts`, only temporaries count. False if a statement would have to follow
 * itself. */
static bool assign_levels(const Draft *draft, GroupList groups, bool orders_inouts) {
    size_t count = groups.count, pairs = count * count;
    int *lags = ARENA_ARRAY(draft->program->arena, int, pairs);
    for (size_t i = 0; i < pairs; i++) {
        groups.items[i % count].level = 0;
        lags[i] = i / count == i % count ? -1
                                         : lag_of(draft, &groups.items[i / count],
                                                  &groups.items[i % count], orders_inouts);
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < pairs; i++) {
            int level = groups.items[i / count].level + lags[i];
            if (lags[i] < 0 || level <= groups.items[i % count].level)
                continue;
            if (level > MOST_NESTS)
                return false;
            groups.items[i % count].level = level;
            changed = true;
        }
    }
    return true;
}

static void merge(const Draft *draft, Group *into, const Group *group) {
    Arena *arena = draft->program->arena;
    LIST_PUSH(arena, into->statements, group->statements.items[0]);
    into->writes[group->statements.items[0]->tensor] = true;
    into->axes &= group->axes;
    into->on_fma = into->on_fma ? into->on_fma : group->on_fma;
    into->reduced |= group->reduced;
    into->reindexed |= group->reindexed;
    for (size_t i = 0; i < group->loads.count; i++)
        LIST_PUSH(arena, into->loads, group->loads.items[i]);
    for (size_t i = 0; i < group->roots.count; i++)
        LIST_PUSH(arena, into->roots, group->roots.items[i]);
}

static bool has_room(const Draft *draft, const Group *group) {
    ValueList parts = values_under(draft->program, group->roots.items, group->roots.count);
    size_t accesses = group->statements.count, loops = 0;
    for (size_t i = 0; i < parts.count; i++) {
        accesses += parts.items[i]->op == OP_LOAD;
        loops += parts.items[i]->bound && !(parts.items[i]->bound & draft->ranked);
    }
    return accesses < MOST_ACCESSES && loops < MOST_LOOPS;
}

/* Two large products on FMA are quicker apart. */
static bool compete(const Draft *draft, const Group *one, const Group *other) {
    enum { FEWEST_TERMS = 1 << 26 }; /* that take as long as a launch */
    return one->on_fma && other->on_fma && one->on_fma != other->on_fma &&
           workload_points(draft, one->on_fma->free | one->on_fma->bound) >= FEWEST_TERMS;
}

static GroupList merge_levels(const Draft *draft, GroupList single) {
    GroupList merged = {0};
    for (int level = 0; level <= MOST_NESTS; level++) {
        size_t first = merged.count;
        for (size_t i = 0; i < single.count; i++) {
            const Group *group = &single.items[i];
            if (group->level != level)
                continue;
            size_t home = first;
            while (home < merged.count && !(can_share_loops(draft, &merged.items[home], group) &&
                                            !compete(draft, &merged.items[home], group) &&
                                            has_room(draft, &merged.items[home])))
                home++;
            if (home < merged.count)
                merge(draft, &merged.items[home], group);
            else
                LIST_PUSH(draft->program->arena, merged, *group);
        }
    }
    return merged;
}

/* Empty if there would be too many levels. */
static GroupList group_statements(const Draft *draft, StatementList zeroings) {
    const StatementList *loose = loose_statements(draft);
    GroupList groups = {0};
    if (draft->program->stages.count > 1)
        LIST_PUSH(draft->program->arena, groups, written_group(draft));
    for (size_t i = 0; i < loose->count; i++)
        LIST_PUSH(draft->program->arena, groups, group_of(draft, loose->items[i]));
    for (size_t i = 0; i < zeroings.count; i++) {
        LIST_PUSH(draft->program->arena, groups, group_of(draft, zeroings.items[i]));
        groups.items[groups.count - 1].zeroes = true;
    }
    return assign_levels(draft, groups, true) || assign_levels(draft, groups, false)
               ? merge_levels(draft, groups)
               : (GroupList){0};
}

/* The loads that would see the call's own stores. */
static ValueList find_late_loads(const Draft *draft, GroupList groups) {
    ValueList late = {0};
    for (size_t i = 0; i < groups.count; i++)
        for (size_t k = 0; k < groups.items[i].loads.count; k++) {
            const Value *load = groups.items[i].loads.items[k];
            bool is_late = false;
            for (size_t before = 0; before <= i; before++)
                is_late |= overwrites(draft, &groups.items[before], load,
                                      before == i && !(load->free & groups.items[i].reindexed));
            if (is_late)
                LIST_PUSH(draft->program->arena, late, load);
        }
    return late;
}

/* Every nest reads an inout as it was before the call. Empty if that cannot be had. */
static GroupList group_safely(Draft *draft, StatementList zeroings) {
    enum { ATTEMPTS = 3 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        GroupList groups = group_statements(draft, zeroings);
        ValueList late = find_late_loads(draft, groups);
        if (!late.count)
            return groups;
        if (!save_loads(draft, late))
            break;
    }
    return (GroupList){0};
}

/* An axis becomes a task unless that would repeat a reduction, or it is ragged: such a task would
 * share no tile with its neighbours. A halo is made for each tile in any case. */
static IndexSet choose_tasks(const Program *program, const Group *group, IndexSet *used) {
    ValueList roots = {0};
    stage_roots(program, program->stages.items, &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    IndexSet tasks = group->axes;
    *used = group->axes;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        *used |= part->free | part->bound;
        bool is_halo = (part->free | part->bound) & halo_axes(program);
        tasks &= (part->bound && !is_halo ? part->free | program->tasks : tasks) & ~part->bound;
    }
    FOR_EACH_INDEX (axis, tasks & ~program->tasks)
        if (bounds_indices(program, INDEX_BIT(axis)))
            tasks &= ~INDEX_BIT(axis);
    return tasks;
}

static Program *loose_program(const Draft *draft, const Group *group) {
    Program *program = program_copy(draft->program);
    program->stages.items[0] =
        (Stage){STAGE_MAP, group->statements.items[0]->location, group->statements, .over = -1};
    program->stages.count = 1;
    simplify_values(program);
    IndexSet used, tasks = choose_tasks(program, group, &used);
    if (bounds_indices(program, used) & ~tasks)
        return NULL;
    program->tasks = tasks;
    for (int number = 0; number < (int)program->indices.count; number++) {
        Index *index = &program->indices.items[number];
        if (index->kind != INDEX_CHUNK &&
            !(index->kind == INDEX_HALO && (used & INDEX_BIT(number))))
            index->kind = tasks & INDEX_BIT(number) ? INDEX_TASK : INDEX_AXIS;
        if (!(used & INDEX_BIT(number)))
            index->low = index->high = value_integer(program, 0);
    }
    StatementList *body = &program->stages.items[0].body;
    for (size_t i = 0; i < body->count; i++)
        edit_statement(draft, &body->items[i])->axes &= ~tasks;
    return program_clone(program);
}

static Program *written_program(const Draft *draft) {
    Program *program = program_copy(draft->program);
    program->stages.count--;
    /* An axis whose bounds use another is for a loose statement, where that other is a task. */
    for (int number = 0; number < (int)program->indices.count; number++)
        if (bounds_indices(program, INDEX_BIT(number)) & ~program->tasks)
            program->indices.items[number].low = program->indices.items[number].high =
                value_integer(program, 0);
    return program;
}

static void give_roles(const Draft *draft, Program *program, const Group *group) {
    for (int number = 0; number < (int)program->tensors.count; number++) {
        Tensor *tensor = &program->tensors.items[number];
        tensor->role = !group->writes[number]                    ? ROLE_INPUT
                       : adds_to_temporary(draft, group, number) ? ROLE_INOUT
                                                                 : tensor->role;
        tensor->fully_stored &= group->writes[number];
    }
}

static const Program *interface_of(const Draft *draft) {
    Program *program = program_copy(draft->program);
    const Program *written = draft->input->program;
    program->stages = written->stages;
    program->states = written->states;
    return program;
}

Schedule *draft_finish(Draft *draft) {
    Arena *arena = draft->program->arena;
    StatementList zeroings = zero_outputs(draft);
    if (draft->is_full)
        return NULL;
    GroupList groups = group_safely(draft, zeroings);
    if (!groups.count || groups.count > MOST_NESTS ||
        draft->program->tensors.count > METADATA_MAX_TENSORS)
        return NULL;
    Schedule *schedule = ARENA_NEW(arena, Schedule);
    *schedule = (Schedule){interface_of(draft),
                           .first_temporary = (int)draft->input->program->tensors.count};
    for (const Group *group = groups.items; group < groups.items + groups.count; group++) {
        Program *program =
            group->statements.count ? loose_program(draft, group) : written_program(draft);
        if (!program)
            return NULL;
        if (groups.count > 1)
            give_roles(draft, program, group);
        schedule->lead = group->statements.count ? schedule->lead : (int)schedule->nests.count;
        LIST_PUSH(arena, schedule->nests, (Nest){program, .profile = draft->profile});
    }
    return schedule;
}
