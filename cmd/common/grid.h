/* Settings that each list several values, as `-D D=64,128` does, and their combinations. */
#ifndef DFC_CMD_COMMON_GRID_H
#define DFC_CMD_COMMON_GRID_H

#include "cmd/common/command.h"

enum { MAX_KERNELS = 4096 };

typedef struct {
    const char *key;
    WordList values;
} Dimension;

typedef LIST(Dimension) Grid;

/* A later setting of a key replaces an earlier one, list and all. False after a usage error, which
 * names `option`. */
bool grid_read(Grid *grid, const SettingList *settings, const char *option, Invocation *invocation);

/* The number of combinations. It stops counting once that is over MAX_KERNELS. */
size_t grid_size(const Grid *grid);

/* One value for each key. From one `number` to the next, the last key's changes fastest. */
SettingList grid_point(const Grid *grid, size_t number, Arena *arena);

#endif
