/* Teams of CTAs under stream-K. Task tiles that differ only along the `team_tasks` stream the same
 * data, as head tiles that share a KV cache do. Each such tile gets one team, and all teams split
 * the remaining work alike. So they read the same chunks at the same time, from HBM once. */
#include "compiler/emit/schedulers/schedulers.h"

static Reg are_formed(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg wanted = tile_space(emitter, emitter->scheduler->team_tasks)->count;
    return emit_and(builder, int_less(builder, int_constant(builder, 1), wanted),
                    divides_grid(emitter, wanted));
}

Team join_team(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg one = int_constant(builder, 1), ctas = emitter->cta_count, counts[MAX_INDICES];
    Team team = {.count = one, .ctas = ctas, .first_cta = int_constant(builder, 0)};
    if (!emitter->scheduler->team_tasks)
        return team;

    const TileSpace *teams = tile_space(emitter, emitter->scheduler->team_tasks);
    team.count =
        int_select(builder, are_formed(emitter), int_min(builder, teams->count, ctas), one);
    team.count = int_max(builder, team.count, one);
    team.ctas = int_max(builder, int_divide(builder, ctas, team.count), one);
    /* The CTAs that are left over come after the last team, where its line has ended. */
    Reg number = int_min(builder, int_divide(builder, emitter->cta, team.ctas),
                         int_offset(builder, team.count, -1));
    team.first_cta = int_min(builder, int_multiply(builder, number, team.ctas), emitter->cta);
    FOR_EACH_INDEX (task, teams->tasks)
        counts[task] = teams->spans[task].count;
    split_number(emitter, number, teams->tasks, counts, team.digits);
    return team;
}

TileSpace *first_team_tiles(Emitter *emitter, IndexSet tasks) {
    Builder *builder = emitter->builder;
    TileSpace *space = tile_space(emitter, tasks);
    IndexSet shared = tasks & emitter->scheduler->team_tasks;
    if (!shared)
        return space;
    Reg formed = are_formed(emitter);
    space->count =
        int_select(builder, formed, tile_space(emitter, tasks & ~shared)->count, space->count);
    FOR_EACH_INDEX (task, shared)
        space->spans[task].count =
            int_select(builder, formed, int_constant(builder, 1), space->spans[task].count);
    return space;
}

Reg tile_of_team(Emitter *emitter, const Team *team, Reg place) {
    Builder *builder = emitter->builder;
    if (!emitter->scheduler->team_tasks)
        return place;
    const TileSpace *all = tile_space(emitter, inner_tasks(emitter));
    const TileSpace *first = first_team_tiles(emitter, all->tasks);
    Reg counts[MAX_INDICES], digits[MAX_INDICES], number = int_constant(builder, 0);
    FOR_EACH_INDEX (task, all->tasks)
        counts[task] = first->spans[task].count;
    split_number(emitter, place, all->tasks, counts, digits);
    FOR_EACH_INDEX (task, all->tasks) {
        number =
            int_add(builder, int_multiply(builder, number, all->spans[task].count), digits[task]);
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
