/* The remembered answer is "VERSION PATH", under a key that changes when a candidate before it
 * does. */
#include "compiler/driver/tools.h"

#include "compiler/driver/cache.h"
#include "compiler/driver/version.h"
#include "compiler/support/digest.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool is_binary(const char *path) {
    char magic[SELFMAG];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    bool binary = fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
    fclose(file);
    return binary;
}

/* The candidates before the first script, whose answer may change while it does not. */
static PathList leading_binaries(Arena *arena) {
    PathList paths = ptxas_candidates(arena);
    size_t count = 0;
    while (count < paths.count && is_binary(paths.items[count]))
        count++;
    paths.count = count;
    return paths;
}

static bool is_among(PathList paths, const char *path) {
    for (size_t i = 0; i < paths.count; i++)
        if (strcmp(paths.items[i], path) == 0)
            return true;
    return false;
}

/* It covers dfc's sources because they decide which versions are acceptable. */
static const char *key_of_candidates(PathList paths, Arena *arena) {
    Text identity = {.arena = arena};
    text_format(&identity, "%s\n", dfc_source_hash);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (stat(paths.items[i], &status) != 0)
            return NULL;
        text_format(&identity, "%s %ju %ju %jd %jd.%ld\n", paths.items[i], (uintmax_t)status.st_dev,
                    (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                    (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return arena_format(arena, "%s.ptxas", digest_string(arena, text_string(&identity)));
}

bool tools_find_ptxas(Ptxas *ptxas, const char *cache_directory, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    PathList binaries = cache_directory ? leading_binaries(arena) : (PathList){0};
    const char *key = binaries.count ? key_of_candidates(binaries, arena) : NULL;
    Text answer = {.arena = arena};
    if (key && cache_read(cache_directory, key, &answer)) {
        ptxas->version = strsep(&answer.bytes, " ");
        ptxas->path = answer.bytes;
        if (ptxas->path)
            return true;
    }
    if (!ptxas_find(ptxas, diagnostics))
        return false;
    answer = (Text){.arena = arena};
    text_format(&answer, "%s %s", ptxas->version, ptxas->path);
    if (key && is_among(binaries, ptxas->path))
        cache_write(cache_directory, key, &answer); /* storing the outputs reports a failure */
    return true;
}
