/* Teams of CTAs. Task tiles that differ only in the team's tasks stream the same data. Each team
 * takes one tile of those tasks, and all cut one line of the other tasks alike. So they fold the
 * same chunks at the same time, which come from memory once. */
#include "compiler/lower/thread/work/items.h"

Team join_team(Emitter *emitter) {
    Builder *builder = emitter->builder;
    IndexSet tasks = emitter->program->tasks, shared = emitter->design->work.team_tasks;
    Reg one = int_constant(builder, 1), ctas = emitter->cta_count, counts[MAX_INDICES];
    Team team = {.all = tile_space(emitter, tasks),
                 .count = one,
                 .ctas = ctas,
                 .first_cta = int_constant(builder, 0)};
    team.line = team.all;
    if (!shared)
        return team;

    Reg wanted = tile_space(emitter, shared)->count;
    Reg formed = emit_and(builder, int_less(builder, one, wanted), divides_grid(emitter, wanted));
    team.count =
        int_max(builder, int_select(builder, formed, int_min(builder, wanted, ctas), one), one);
    team.ctas = int_max(builder, int_divide(builder, ctas, team.count), one);
    /* The CTAs that are left over come after the last team, where its line has ended. */
    Reg number = int_min(builder, int_divide(builder, emitter->cta, team.ctas),
                         int_offset(builder, team.count, -1));
    team.first_cta = int_min(builder, int_multiply(builder, number, team.ctas), emitter->cta);

    team.line = arena_copy(emitter->arena, team.all, 1, sizeof *team.all);
    team.line->count = int_divide(builder, team.all->count, team.count);
    FOR_EACH_INDEX (task, shared) {
        counts[task] = team.all->spans[task].count;
        team.line->spans[task].count = int_select(builder, formed, one, counts[task]);
    }
    split_number(emitter, number, shared, counts, team.digits);
    return team;
}

Reg tile_of_team(Emitter *emitter, const Team *team, Reg place) {
    Builder *builder = emitter->builder;
    if (team->line == team->all)
        return place;
    Reg counts[MAX_INDICES], digits[MAX_INDICES], number = int_constant(builder, 0);
    FOR_EACH_INDEX (task, team->all->tasks)
        counts[task] = team->line->spans[task].count;
    split_number(emitter, place, team->all->tasks, counts, digits);
    FOR_EACH_INDEX (task, team->all->tasks) {
        number = int_add(builder, int_multiply(builder, number, team->all->spans[task].count),
                         digits[task]);
        number = team->digits[task] ? int_add(builder, number, team->digits[task]) : number;
    }
    return int_assume(builder, number, (Facts){0, MOST_TASK_TILES, 1});
}

Reg divides_grid(Emitter *emitter, Reg count) {
    Builder *builder = emitter->builder;
    Reg idle =
        int_modulo(builder, emitter->cta_count, int_max(builder, count, int_constant(builder, 1)));
    return int_less_equal(builder, int_scale(builder, idle, 8), emitter->cta_count);
}
