#include "cmd/common/cache_options.h"

#include "compiler/driver/upkeep.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char units[] = "KMGT";

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *default_directory(Arena *arena) {
    static const struct {
        const char *variable, *below;
    } places[] = {{"DFC_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/dfc"}, {"HOME", "/.cache/dfc"}};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (variable(places[i].variable))
            return arena_format(arena, "%s%s", variable(places[i].variable), places[i].below);
    return NULL;
}

/* Takes "4096", "1.5G", "500 MB" and "500MiB". */
static bool parse_size(uint64_t *bytes, const char *text) {
    char *rest;
    double size = strtod(text, &rest);
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        size = ldexp(size, 10 * (int)(unit - units + 1));
        rest += 1 + (rest[1] == 'i');
    }
    rest += toupper((unsigned char)*rest) == 'B';
    if (!isdigit((unsigned char)*text) || *rest || size >= 0x1p63)
        return false;
    *bytes = (uint64_t)size;
    return true;
}

bool cache_options_choose(Invocation *invocation, const char *limit) {
    CompileOptions *compile = &invocation->compile;
    if (!compile->cache_directory)
        compile->cache_directory = default_directory(invocation->arena);
    compile->cache_limit = DEFAULT_CACHE_LIMIT;
    const char *size = limit ? limit : variable("DFC_CACHE_LIMIT");
    return !size || parse_size(&compile->cache_limit, size) ||
           command_usage_error(invocation, "%s takes a size such as 500M or 2G, not '%s'",
                               limit ? "--limit" : "DFC_CACHE_LIMIT", size);
}

const char *size_text(Arena *arena, uint64_t bytes) {
    int unit = 0;
    while (units[unit] && bytes >> 10 * (unit + 1))
        unit++;
    if (!unit)
        return arena_format(arena, "%d bytes", (int)bytes);
    return arena_format(arena, "%.1f %ciB", ldexp((double)bytes, -10 * unit), units[unit - 1]);
}
