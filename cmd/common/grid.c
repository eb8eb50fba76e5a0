#include "cmd/common/grid.h"

#include <string.h>

/* A comma in brackets, as in `max(A, B)`, belongs to its value. */
static WordList split_values(Arena *arena, const char *text) {
    WordList values = {0};
    int depth = 0;
    for (const char *end = text;; end++) {
        depth += (*end == '(' || *end == '[') - (*end == ')' || *end == ']');
        if (*end && (*end != ',' || depth > 0))
            continue;
        LIST_PUSH(arena, values, arena_format(arena, "%.*s", (int)(end - text), text));
        if (!*end)
            return values;
        text = end + 1;
    }
}

bool grid_read(Grid *grid, const SettingList *settings, const char *option,
               Invocation *invocation) {
    for (size_t i = 0; i < settings->count; i++) {
        const Setting *setting = &settings->items[i];
        Dimension dimension = {setting->key, split_values(invocation->arena, setting->value)};
        for (size_t value = 0; value < dimension.values.count; value++)
            if (!*dimension.values.items[value])
                return command_usage_error(invocation, "%s %s=%s has an empty value", option,
                                           setting->key, setting->value);
        size_t place = 0;
        while (place < grid->count && strcmp(grid->items[place].key, dimension.key) != 0)
            place++;
        if (place == grid->count)
            LIST_PUSH(invocation->arena, *grid, dimension);
        grid->items[place] = dimension;
    }
    return true;
}

size_t grid_size(const Grid *grid) {
    size_t size = 1;
    for (size_t i = 0; i < grid->count && size <= MAX_KERNELS; i++)
        size *= grid->items[i].values.count;
    return size;
}

SettingList grid_point(const Grid *grid, size_t number, Arena *arena) {
    SettingList point = {0};
    size_t stride = grid_size(grid);
    for (size_t i = 0; i < grid->count; i++) {
        const WordList *values = &grid->items[i].values;
        stride /= values->count;
        LIST_PUSH(arena, point,
                  (Setting){.key = grid->items[i].key,
                            .value = values->items[number / stride % values->count]});
    }
    return point;
}
