/* dfc cache: shows, verifies, prunes or empties the cache. */
#include "compiler/driver/cache.h"
#include "cmd/common/cache_options.h"
#include "compiler/driver/upkeep.h"

#include <stdio.h>
#include <string.h>

static bool is_sound(const CacheSurvey *survey, size_t entry, Invocation *invocation) {
    Arena scratch = {.on_exhausted = invocation->arena->on_exhausted};
    bool sound =
        cache_read(survey->directory, survey->entries.items[entry].key, &(Text){.arena = &scratch});
    arena_free(&scratch);
    return sound;
}

static void verify(const CacheSurvey *survey, Invocation *invocation) {
    size_t damaged = 0;
    for (size_t i = 0; i < survey->entries.count; i++) {
        if (is_sound(survey, i, invocation))
            continue;
        damaged++;
        diagnose(invocation->diagnostics, SEVERITY_ERROR, NOWHERE, "%s/%s is damaged",
                 survey->directory, survey->entries.items[i].key);
    }
    if (damaged)
        diagnose_hint(invocation->diagnostics, "`dfc cache prune` removes what is damaged");
    printf("damaged  %zu\n", damaged);
}

static int prune(CacheSurvey *survey, uint64_t limit, Invocation *invocation) {
    size_t count = survey->entries.count;
    uint64_t bytes = survey->bytes;
    int error = 0;
    for (size_t i = count; !error && limit && i-- > 0;)
        if (!is_sound(survey, i, invocation))
            error = upkeep_remove(survey, i, invocation->arena);
    if (!error)
        error = upkeep_prune(survey, limit, invocation->arena);
    printf("removed  %zu, %s\n", count - survey->entries.count,
           size_text(invocation->arena, bytes - survey->bytes));
    return error;
}

void command_cache(Invocation *invocation) {
    CompileOptions *cache = &invocation->compile;
    Arena *arena = invocation->arena;
    const char *limit = NULL;
    const Option options[] = {
        {"cache-dir", 0, "DIR", "the cache to work on", .text = &cache->cache_directory},
        {"limit", 0, "SIZE", "prune to this size, such as 500M", .text = &limit},
    };
    if (!command_parse_plain(invocation, options, COUNT_OF(options)) ||
        !cache_options_choose(invocation, limit))
        return;
    if (!cache->cache_directory) {
        command_usage_error(invocation, "there is no cache: name one with --cache-dir");
        return;
    }
    const char *action = invocation->operands.count ? invocation->operands.items[0] : "show";
    CacheSurvey survey;
    int error = upkeep_survey(&survey, cache->cache_directory, arena);
    if (!error && strcmp(action, "verify") == 0)
        verify(&survey, invocation);
    else if (!error && strcmp(action, "show") != 0)
        error = prune(&survey, strcmp(action, "clear") == 0 ? 0 : cache->cache_limit, invocation);

    if (error)
        diagnose(invocation->diagnostics, SEVERITY_ERROR, NOWHERE,
                 "cannot %s the cache in '%s': %s", action, survey.directory, strerror(error));
    else
        printf("folder   %s\nentries  %zu\nsize     %s\nlimit    %s\n", survey.directory,
               survey.entries.count, size_text(arena, survey.bytes),
               size_text(arena, cache->cache_limit));
}
