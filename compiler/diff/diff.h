/* Compares two artifacts: what changed, and which input caused it. */
#ifndef DFC_COMPILER_DIFF_DIFF_H
#define DFC_COMPILER_DIFF_DIFF_H

#include "compiler/diff/changes.h"

typedef struct {
    bool strict; /* compare all members, not only the meaning, decisions and resources */
    bool code;   /* compare the generated code too */
    const char *const *ignored; /* patterns, as change_is_under takes them */
    size_t ignored_count;
} DiffOptions;

/* Appends to `entries` a {"name", "status", "changes", "causes"}, and one for each kernel of a
 * unit. The status is "same", "changed", or, if one artifact is NULL, "added" or "removed". Each
 * change has its `text`. An entry has "in_doubt" if a side says too little of its program to tell
 * whether that changed. */
void diff_artifacts(json_t *entries, const char *name, json_t *old, json_t *new,
                    const DiffOptions *options, Arena *arena);

/* The same for each name in two objects of artifacts, in the order of the names. */
void diff_sets(json_t *entries, const char *prefix, json_t *old, json_t *new,
               const DiffOptions *options, Arena *arena);

#endif
