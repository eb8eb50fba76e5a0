/* Puts a program's trace marks among a nest's statements. The search never saw the marks, so it may
 * have moved, split or dropped what stood beside them; a statement's location says where it stood.
 *
 * A stage that is still one of the program's gets all of that stage's marks. In a nest that the
 * search made of loose statements, each statement gets the ranges that it stood in. */
#include "compiler/tile/build/build.h"

#include <string.h>

/* A statement of the written program. Point n lies just before line n. */
typedef struct {
    const Statement *statement;
    size_t begin, end; /* for a mark, the lines of its range's two marks */
    bool open;         /* for a begin */
} Line;

typedef struct {
    Build *build;
    LIST(Line) lines;
    size_t *starts; /* the first line of each written stage, and then the number of lines */
} Placer;

static void list_lines(Placer *placer) {
    const Program *marked = placer->build->marked;
    placer->starts = ARENA_ARRAY(placer->build->arena, size_t, marked->stages.count + 1);
    for (size_t i = 0; i < marked->stages.count; i++) {
        const StatementList *body = &marked->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++)
            LIST_PUSH(placer->build->arena, placer->lines, (Line){.statement = body->items[k]});
        placer->starts[i + 1] = placer->lines.count;
    }
    Line *lines = placer->lines.items;
    for (size_t end = 0; end < placer->lines.count; end++) {
        if (lines[end].statement->kind != STATEMENT_TRACE_END)
            continue;
        size_t begin = end - 1;
        while (lines[begin].statement->kind != STATEMENT_TRACE_BEGIN ||
               strcmp(lines[begin].statement->name, lines[end].statement->name) != 0)
            begin--;
        lines[begin].begin = lines[end].begin = begin;
        lines[begin].end = lines[end].end = end;
    }
}

static void copy_mark(Build *build, const Statement *mark, const Stage *fold, StatementList *out) {
    Statement *copy = arena_copy(build->arena, mark, 1, sizeof *mark);
    copy->value = mark->value ? translate_payload(build, mark->value, fold) : NULL;
    LIST_PUSH(build->arena, *out, copy);
}

static void add_mark(Placer *placer, const Line *mark, const Stage *fold, StatementList *out) {
    placer->lines.items[mark->begin].open = mark->statement->kind == STATEMENT_TRACE_BEGIN;
    copy_mark(placer->build, mark->statement, fold, out);
}

/* Ends and begins ranges, so that just those around `point` are open. */
static void jump_to(Placer *placer, size_t point, StatementList *out) {
    for (int begins = 0; begins < 2; begins++) {
        for (size_t i = 0; i < placer->lines.count; i++) {
            const Line *line = &placer->lines.items[i];
            bool is_around = line->begin < point && point <= line->end;
            if (line->statement->kind == (begins ? STATEMENT_TRACE_BEGIN : STATEMENT_TRACE_END) &&
                is_around == begins && placer->lines.items[line->begin].open != is_around)
                add_mark(placer, line, NULL, out);
        }
    }
}

static void pass_marks(Placer *placer, size_t first, size_t end, const Stage *fold, Body *body) {
    for (size_t i = first; i < end; i++)
        if (statement_marks(placer->lines.items[i].statement))
            add_mark(placer, &placer->lines.items[i], fold, &body->lines);
}

/* What the search added to the stage comes last, and so after all its marks. */
static void place_as_written(Placer *placer, const Stage *stage, size_t written, Body *body) {
    const Stage *fold = stage->kind == STAGE_FOLD ? stage : NULL;
    size_t next = placer->starts[written], end = placer->starts[written + 1];
    jump_to(placer, next, &body->before);
    body->lines = (StatementList){0};
    for (size_t i = 0; i < stage->body.count; i++) {
        const Statement *statement = stage->body.items[i];
        size_t own = next;
        while (own < end &&
               !same_place(placer->lines.items[own].statement->location, statement->location))
            own++;
        pass_marks(placer, next, own, fold, body);
        next = own + (own < end);
        LIST_PUSH(placer->build->arena, body->lines, statement);
    }
    pass_marks(placer, next, end, fold, body);

    const StatementList *merge = &placer->build->marked->stages.items[written].merge;
    for (size_t i = 0; i < merge->count; i++)
        if (statement_marks(merge->items[i]))
            copy_mark(placer->build, merge->items[i], NULL, &body->merge);
}

/* The line whose statement has this location within it; 0 for one before all. */
static size_t line_at(const Placer *placer, Location location) {
    size_t found = 0;
    for (size_t i = 0; i < placer->lines.count; i++) {
        const Statement *statement = placer->lines.items[i].statement;
        Location start = statement->location;
        if (!statement_marks(statement) &&
            (start.line < location.line ||
             (start.line == location.line && start.column <= location.column)))
            found = i;
    }
    return found;
}

/* Such a nest has no definitions left, so each of its reductions stands for the one it came from.
 */
static void place_loose(Placer *placer, const Stage *stage, bool is_last, Body *body) {
    Build *build = placer->build;
    StatementList *by_line = ARENA_ARRAY(build->arena, StatementList, placer->lines.count);
    for (size_t i = 0; is_last && i < build->analysis.live.count; i++) {
        const Value *value = build->analysis.live.items[i];
        if (!value->bound || value->transient)
            continue;
        Statement *definition = ARENA_NEW(build->arena, Statement);
        *definition = (Statement){STATEMENT_DEFINE, value->location, .value = value};
        StatementList *list = &by_line[line_at(placer, value->location)];
        LIST_PUSH(build->arena, *list, definition);
    }
    for (size_t i = 0; i < stage->body.count; i++) {
        StatementList *list = &by_line[line_at(placer, stage->body.items[i]->location)];
        LIST_PUSH(build->arena, *list, stage->body.items[i]);
    }
    body->lines = (StatementList){0};
    for (size_t line = 0; line < placer->lines.count; line++) {
        if (by_line[line].count)
            jump_to(placer, line, &body->lines);
        for (size_t i = 0; i < by_line[line].count; i++)
            LIST_PUSH(build->arena, body->lines, by_line[line].items[i]);
    }
}

/* The written stage that this one is, or -1. A stage that the search adds borrows a location. */
static int match_stage(const Program *marked, const Stage *stage, bool *taken) {
    for (int i = 0; i < (int)marked->stages.count; i++) {
        const Stage *written = &marked->stages.items[i];
        if (!taken[i] && same_place(written->location, stage->location) &&
            written->kind == stage->kind && written->over == stage->over) {
            taken[i] = true;
            return i;
        }
    }
    return -1;
}

void place_marks(Build *build) {
    const Stage *stages = build->program->stages.items;
    size_t count = build->program->stages.count;
    build->bodies = ARENA_ARRAY(build->arena, Body, count + 1);
    for (size_t i = 0; i < count; i++)
        build->bodies[i].lines = stages[i].body;
    if (!build->marked)
        return;

    Placer placer = {.build = build};
    list_lines(&placer);
    bool *taken = ARENA_ARRAY(build->arena, bool, build->marked->stages.count), is_loose = true;
    for (size_t i = 0; i < count; i++) {
        int written = match_stage(build->marked, &stages[i], taken);
        if (written >= 0)
            place_as_written(&placer, &stages[i], (size_t)written, &build->bodies[i]);
        is_loose &= written < 0;
    }
    for (size_t i = 0; is_loose && i < count; i++)
        if (stages[i].kind == STAGE_MAP)
            place_loose(&placer, &stages[i], i + 1 == count, &build->bodies[i]);
    jump_to(&placer, 0, &build->bodies[count].before);
}
