/* A graph's const reaches a step only by `define`, which is easy to forget. */
#include "compiler/graph/graph.h"

#include <stdlib.h>
#include <string.h>

static const Setting *find_setting(SettingList settings, const char *key) {
    for (size_t i = 0; i < settings.count; i++)
        if (strcmp(settings.items[i].key, key) == 0)
            return &settings.items[i];
    return NULL;
}

static bool read_number(const char *text, long double *number) {
    char *end;
    *number = strtold(text, &end);
    return !*end;
}

/* `own` is the program's const. One that follows the program's sizes cannot be defined, and is
 * right for the tensors that it is given. */
static bool consts_clash(const char *own, const char *outer) {
    long double mine, theirs;
    Type type;
    if (strcmp(own, outer) == 0)
        return false;
    if (read_number(own, &mine))
        return !read_number(outer, &theirs) || mine != theirs;
    return type_from_name(own, &type) || !strcmp(own, "true") || !strcmp(own, "false");
}

bool graph_check_consts(const Compilation *whole, const GraphStep *step, const Parsed *member,
                        SettingList declared) {
    Diagnostics *diagnostics = whole->diagnostics;
    bool agree = true;
    /* An inline step has the graph's own. */
    for (size_t i = 0; step->use && i < declared.count; i++) {
        const char *name = declared.items[i].key;
        const Setting *own = find_setting(member->consts, name);
        const Setting *outer = find_setting(whole->parsed.consts, name);
        if (!outer || find_setting(step->defines, name) || !consts_clash(own->value, outer->value))
            continue;
        diagnose(diagnostics, SEVERITY_ERROR, step->location,
                 "const '%s' is %s in the graph, but %s in %s", name, outer->value, own->value,
                 step->use);
        agree = diagnose_hint(diagnostics,
                              "give this step 'define: {%s: %s}' to pass the graph's on, or "
                              "'define: {%s: %s}' to keep its own",
                              name, name, name, own->value);
    }
    return agree;
}
