/* The ranges of a trace. */
#include "compiler/tile/build/build.h"

#include <string.h>

static int add_range(Build *build, TraceRange range) {
    TileKernel *kernel = build->builder.kernel;
    LIST_PUSH(build->arena, kernel->ranges, range);
    return (int)kernel->ranges.count - 1;
}

/* The latest range of that name, or for NULL of any, that has not ended; or NULL. */
static Mark *find_open(const Build *build, const char *name) {
    for (size_t i = build->marks.count; i-- > 0;) {
        Mark *mark = &build->marks.items[i];
        if (mark->open && (!name || !strcmp(mark->statement->name, name)))
            return mark;
    }
    return NULL;
}

static void list_body(Build *build, const StatementList *body, bool merging) {
    size_t marked = body->count;
    while (marked > 0 && !statement_marks(body->items[marked - 1]))
        marked--;
    for (size_t i = 0; i < body->count; i++) {
        const Statement *statement = body->items[i];
        Mark *begin = find_open(build, statement_marks(statement) ? statement->name : NULL);
        if (statement->kind == STATEMENT_TRACE_BEGIN) {
            bool has_payload =
                statement->value && (!merging || is_plain(build->program, statement->value));
            int range = add_range(build, (TraceRange){statement->name, statement->lane,
                                                      has_payload ? TRACE_HAS_PAYLOAD : 0});
            LIST_PUSH(build->arena, build->marks, (Mark){statement, range, merging, true});
        } else if (statement->kind == STATEMENT_TRACE_END && begin) {
            begin->open = false;
            LIST_PUSH(build->arena, build->marks,
                      (Mark){statement, begin->range, .at_merge = merging});
        } else if (statement->kind == STATEMENT_DEFINE && (begin || i < marked)) {
            LIST_PUSH(build->arena, build->marks, (Mark){.statement = statement});
        }
    }
}

void list_marks(Build *build) {
    for (int i = 0; i <= (int)build->program->stages.count && build->marked; i++) {
        list_body(build, &build->bodies[i].before, false);
        list_body(build, &build->bodies[i].lines, false);
        if (i != build->nest->split_stage)
            continue;
        list_body(build, &build->bodies[i].merge, true);
        for (size_t k = 0; k < build->marks.count; k++)
            build->marks.items[k].at_merge |= build->marks.items[k].open;
    }
}

static void build_mark(Build *build, const Mark *mark, bool at_merge) {
    bool ends = mark->statement->kind == STATEMENT_TRACE_END;
    const Value *payload = ends ? NULL : mark->statement->value;
    bool plain = payload && is_plain(build->program, payload);
    TileOp *tile = payload && !plain && !at_merge ? build_payload(build, payload) : NULL;
    tile_emit(&build->builder,
              &(TileOp){TILE_MARK, TILE_OPERANDS(tile),
                        .mark = {mark->range, ends, at_merge && !ends, plain ? payload : NULL}});
}

/* Whether it would be computed once, and no product that runs on across chunks is part of it. */
static bool can_build_early(const Build *build, const Value *value) {
    IndexSet repeated = build->nest->tiles.looped | build->nest->short_rows;
    if (!value || !schedule_of(build, value)->anchored || (value->free & repeated))
        return false;
    const TileOp *loop = build->scope->owner;
    ValueList parts =
        values_under(build->program, &value, loop->opcode == TILE_FOR && loop->loop.overlap);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        const Value *term =
            part->op == OP_STATE ? build->analysis.accumulations[part->ref].term : part;
        const ProductSchedule *product = term ? schedule_of(build, term)->product : NULL;
        if (product && product->part == PRODUCT_TAIL)
            return false;
    }
    return true;
}

/* Values are built on demand, so one that is to fall in the right range is asked for early. */
void build_marks(Build *build, const Statement *statement) {
    for (size_t i = 0; i < build->marks.count; i++) {
        const Mark *mark = &build->marks.items[i];
        if (mark->statement != statement)
            continue;
        if (statement_marks(statement))
            build_mark(build, mark, false);
        else if (can_build_early(build, statement->value))
            build_definition(build, statement->value);
    }
}

/* A merge stands for all the lines of `reduce`, and for the beginning of each range that another
 * CTA began before the split. */
void mark_merge(Build *build) {
    for (size_t i = 0; i < build->marks.count; i++)
        if (build->marks.items[i].at_merge)
            build_mark(build, &build->marks.items[i], true);
}

int phase_begin(Build *build, const char *name) {
    if (!build->builder.kernel->traced)
        return -1;
    int range = add_range(build, (TraceRange){name, role_lane(build->arena, 0), TRACE_OF_COMPILER});
    tile_emit(&build->builder, &(TileOp){TILE_MARK, .mark.range = range});
    return range;
}

void phase_end(Build *build, int range) {
    if (range >= 0)
        tile_emit(&build->builder, &(TileOp){TILE_MARK, .mark = {range, .ends = true}});
}

static void warn_if_lost(const TileKernel *kernel, const Statement *begin, bool is_merge,
                         Diagnostics *diagnostics) {
    bool found = false, has_payload = false;
    for (size_t i = 0; i < kernel->ranges.count; i++) {
        const TraceRange *range = &kernel->ranges.items[i];
        if (!(range->flags & TRACE_OF_COMPILER) && !strcmp(range->name, begin->name)) {
            found = true;
            has_payload |= range->flags & TRACE_HAS_PAYLOAD;
        }
    }
    if (!found && !is_merge) {
        diagnose(diagnostics, SEVERITY_WARNING, begin->location,
                 "trace \"%s\" has no slices: its work is not in the nest that is traced",
                 begin->name);
        diagnose_hint(diagnostics, "pin nests=whole to trace the program as one kernel");
    } else if (found && begin->value && !has_payload) {
        diagnose(diagnostics, SEVERITY_WARNING, begin->location,
                 "trace \"%s\" has no payload: the kernel does not have its value there",
                 begin->name);
        diagnose_hint(diagnostics, "make it of task indices, sizes, scalars and inputs");
    }
}

void warn_of_lost_marks(const TileKernel *kernel, const Program *marked, Diagnostics *diagnostics) {
    for (size_t i = 0; i < marked->stages.count; i++) {
        const Stage *stage = &marked->stages.items[i];
        for (size_t k = 0; k < stage->body.count + stage->merge.count; k++) {
            bool is_merge = k >= stage->body.count;
            const Statement *statement =
                is_merge ? stage->merge.items[k - stage->body.count] : stage->body.items[k];
            if (statement->kind == STATEMENT_TRACE_BEGIN)
                warn_if_lost(kernel, statement, is_merge, diagnostics);
        }
    }
}
