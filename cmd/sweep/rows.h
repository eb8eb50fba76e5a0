/* A sweep's results: a JSON array of rows, as its file has them. docs/sweep.md lists the members.
 */
#ifndef DFC_CMD_SWEEP_ROWS_H
#define DFC_CMD_SWEEP_ROWS_H

#include "cmd/common/command.h"
#include "compiler/support/json.h"

/* A view of one row. A string that is null there is NULL, and a number 0. */
typedef struct {
    json_int_t number, total; /* its place among the rows of all shards */
    const char *program, *file, *target, *device, *pipeline, *waves, *error;
    json_t *defines, *schedule;
    int built, right, wrong;
    double milliseconds, teraflops, gigabytes_per_second;
} Row;

/* Takes over the row's `defines` and `schedule`. */
json_t *row_write(const Row *row, Arena *arena);
/* False if `json` is not a row. */
bool row_read(Row *row, json_t *json);

/* It ran right or, with no device, was built. */
bool row_works(const Row *row);

/* The members of `defines` or `schedule`, as "KEY=VALUE KEY=VALUE". */
const char *row_settings(json_t *settings, Arena *arena);

/* Puts the row in its place. It replaces one with the same number. */
void rows_insert(json_t *rows, json_t *row);

bool rows_save(json_t *rows, const char *path, const PathList *inputs, Diagnostics *diagnostics);

/* Adds the rows of a file, which must be of the same sweep as those that are there. */
bool rows_merge(json_t *rows, const char *path, Diagnostics *diagnostics);

#endif
