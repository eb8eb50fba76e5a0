#include "compiler/driver/upkeep.h"

#include "compiler/support/digest.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ABANDONED_SECONDS = 3600, PRUNINGS_PER_LIMIT = 16 };

static bool is_key(const char *name) {
    static const char *const kinds[] = {".outputs", ".member", ".ptxas"};
    if (strspn(name, "0123456789abcdef") != DIGEST_LENGTH)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(name + DIGEST_LENGTH, kinds[i]) == 0)
            return true;
    return false;
}

static int compare_use(const void *left, const void *right) {
    struct timespec one = ((const CacheEntry *)left)->used,
                    other = ((const CacheEntry *)right)->used;
    if (one.tv_sec != other.tv_sec)
        return one.tv_sec < other.tv_sec ? 1 : -1;
    return (one.tv_nsec < other.tv_nsec) - (one.tv_nsec > other.tv_nsec);
}

int upkeep_survey(CacheSurvey *survey, const char *directory, Arena *arena) {
    *survey = (CacheSurvey){.directory = directory};
    PathList names = {0};
    int error = folder_list(arena, directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *path = arena_format(arena, "%s/%s", directory, name);
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        if (is_key(name)) {
            LIST_PUSH(arena, survey->entries,
                      (CacheEntry){name, (uint64_t)status.st_size, status.st_mtim});
            survey->bytes += (uint64_t)status.st_size;
        } else if (fnmatch(TEMPORARY_PREFIX "*" TEMPORARY_SUFFIX, name, 0) == 0 &&
                   time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
            LIST_PUSH(arena, survey->abandoned, path);
        }
    }
    if (survey->entries.count)
        qsort(survey->entries.items, survey->entries.count, sizeof(CacheEntry), compare_use);
    return error == ENOENT ? 0 : error;
}

int upkeep_remove(CacheSurvey *survey, size_t entry, Arena *arena) {
    CacheEntry *removed = &survey->entries.items[entry];
    /* Another compile may have been quicker. */
    if (unlink(arena_format(arena, "%s/%s", survey->directory, removed->key)) != 0 &&
        errno != ENOENT)
        return errno;
    survey->bytes -= removed->bytes;
    memmove(removed, removed + 1, (--survey->entries.count - entry) * sizeof *removed);
    return 0;
}

int upkeep_prune(CacheSurvey *survey, uint64_t limit, Arena *arena) {
    for (size_t i = 0; i < survey->abandoned.count; i++)
        unlink(survey->abandoned.items[i]);
    int error = 0;
    while (!error && survey->entries.count && (survey->bytes > limit || limit == 0))
        error = upkeep_remove(survey, survey->entries.count - 1, arena);
    return error;
}

/* A survey of a full cache takes longer than a small compile, and a shared count of bytes would
 * need a lock. So the key, which is a hash, draws a lot whose odds grow with the record's size. */
void upkeep_after_write(const char *directory, const char *key, size_t bytes, uint64_t limit,
                        Arena *arena) {
    uint64_t lot = strtoull(arena_format(arena, "%.15s", key), NULL, 16);
    CacheSurvey survey;
    if (lot % (limit / PRUNINGS_PER_LIMIT + 1) < bytes &&
        upkeep_survey(&survey, directory, arena) == 0)
        upkeep_prune(&survey, limit, arena);
}
