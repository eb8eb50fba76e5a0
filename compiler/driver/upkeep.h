/* Lists the cache's records, and keeps them within a limit by removing those used longest ago. It
 * touches no file of another name, so a cache may share its folder. */
#ifndef DFC_COMPILER_DRIVER_UPKEEP_H
#define DFC_COMPILER_DRIVER_UPKEEP_H

#include "compiler/support/files.h"

#include <time.h>

#define DEFAULT_CACHE_LIMIT ((uint64_t)1 << 30)

typedef struct {
    const char *key;
    uint64_t bytes;
    struct timespec used;
} CacheEntry;

typedef struct {
    const char *directory;
    LIST(CacheEntry) entries; /* the one used last comes first */
    uint64_t bytes;
    PathList abandoned; /* temporary files of compiles that were killed */
} CacheSurvey;

/* These return 0, or the errno of what went wrong. A folder that does not exist is empty. */
int upkeep_survey(CacheSurvey *survey, const char *directory, Arena *arena);
int upkeep_remove(CacheSurvey *survey, size_t entry, Arena *arena);
int upkeep_prune(CacheSurvey *survey, uint64_t limit, Arena *arena);

/* Prunes now and then, so that the cache seldom exceeds `limit` by more than a sixteenth. */
void upkeep_after_write(const char *directory, const char *key, size_t bytes, uint64_t limit,
                        Arena *arena);

#endif
