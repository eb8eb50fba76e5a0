#include "cmd/common/space.h"

#include "cmd/common/grid.h"
#include "compiler/search/options.h"

#include <string.h>

Option space_option(SettingList *over) {
    return (Option){"over", 0, "KEY=A,B,...",
                    "try these values (default: every pipeline and waves)", .settings = over};
}

static bool is_pinned(const SettingList *schedule, const char *key) {
    for (size_t i = 0; i < schedule->count; i++)
        if (strcmp(schedule->items[i].key, key) == 0)
            return true;
    return false;
}

/* The names start with "auto". */
static void add_all(Grid *grid, const char *key, const char *const *names, Arena *arena) {
    Dimension dimension = {.key = key};
    for (names++; *names; names++)
        LIST_PUSH(arena, dimension.values, *names);
    LIST_PUSH(arena, *grid, dimension);
}

bool space_expand(ScheduleList *schedules, const SettingList *over, const SettingList *pinned,
                  Invocation *invocation) {
    Arena *arena = invocation->arena;
    Grid grid = {0};
    if (!grid_read(&grid, over, "--over", invocation))
        return false;
    for (size_t i = 0; i < over->count; i++)
        if (is_pinned(pinned, over->items[i].key))
            return command_usage_error(invocation, "--over cannot vary '%s', which is pinned",
                                       over->items[i].key);
    if (!over->count && !is_pinned(pinned, "pipeline"))
        add_all(&grid, "pipeline", pipeline_names, arena);
    if (!over->count && !is_pinned(pinned, "waves"))
        add_all(&grid, "waves", waves_names, arena);
    size_t count = grid_size(&grid);
    if (count > MAX_KERNELS)
        return command_usage_error(invocation, "that is more than %d schedules", MAX_KERNELS);
    for (size_t number = 0; number < count; number++)
        LIST_PUSH(arena, *schedules, grid_point(&grid, number, arena));
    return true;
}

const char *space_label(const SettingList *schedule, Arena *arena) {
    Text label = {.arena = arena};
    for (size_t i = 0; i < schedule->count; i++)
        text_format(&label, "%s%s=%s", i ? " " : "", schedule->items[i].key,
                    schedule->items[i].value);
    return text_string(&label);
}
