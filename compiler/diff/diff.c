#include "compiler/diff/diff.h"

#include "compiler/diff/pairing.h"
#include "compiler/diff/wording.h"
#include "compiler/driver/artifact.h"
#include "compiler/support/json.h"

#include <stdlib.h>
#include <string.h>

/* Inputs, hashes, explanations, and a size of libdfcrt's own. Any member that is not named here
 * counts. add_meaning decides about the configuration. */
static const char *const not_decisions[] = {
    "configuration",
    "cubin",
    "*fingerprint",
    "*reason",
    "*purpose",
    "*_version",
    "*cost_us",
    "*.candidates",
    "scheduler.features",
    "scheduler.inputs",
    "graph.retained_bytes",
};

static const char *const code[] = {"code", "alternatives.*.code", "nests.kernels.*.code"};

/* What a new assembler or LLVM may change by itself. A new spill is still worth a failure. */
static const char *const figures_of_tools[] = {"*resources.registers", "*resources.stack_bytes"};
static const char *const tools[] = {"configuration.tools.ptxas", "configuration.tools.llvm"};

static bool is_under_any(const json_t *change, const char *const *patterns, size_t count,
                         Arena *arena) {
    for (size_t i = 0; i < count; i++)
        if (change_is_under(change, patterns[i], arena))
            return true;
    return false;
}

static size_t count_under(const json_t *changes, const char *const *patterns, size_t count,
                          Arena *arena) {
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(changes); i++)
        found += is_under_any(json_array_get(changes, i), patterns, count, arena);
    return found;
}

static bool has_change(const json_t *changes, const char *pattern, Arena *arena) {
    return count_under(changes, &pattern, 1, arena);
}

static bool is_passed_over(const json_t *change, bool compares_code, Arena *arena) {
    return is_under_any(change, not_decisions, COUNT_OF(not_decisions), arena) ||
           (!compares_code && is_under_any(change, code, COUNT_OF(code), arena));
}

static json_t *changes_that_count(const json_t *all, const DiffOptions *options, Arena *arena) {
    json_t *changes = json_array();
    /* Another LLVM writes other PTX for the same kernel. */
    bool compares_code = options->code && !has_change(all, "configuration.tools.llvm", arena);
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *change = json_array_get(all, i);
        if (is_under_any(change, options->ignored, options->ignored_count, arena) ||
            (!options->strict && is_passed_over(change, compares_code, arena)))
            continue;
        json_object_set_new(change, "text", json_string(wording_of_change(change, arena)));
        json_array_append(changes, change);
    }
    if (!options->strict && count_under(all, tools, COUNT_OF(tools), arena) &&
        count_under(changes, figures_of_tools, COUNT_OF(figures_of_tools), arena) ==
            json_array_size(changes))
        json_array_clear(changes);
    return changes;
}

typedef struct {
    json_t *all;       /* every change */
    bool has_outlines; /* both have `program`, which 0.1.0 did not write */
} Comparison;

/* Whether the change is to the hash of the program or of the graph. Both hash the IR, so two builds
 * of dfc may give different hashes for the same program. */
static bool is_of_hash(const json_t *change, Arena *arena) {
    return change_is_under(change, "configuration.program", arena) ||
           change_is_under(change, "configuration.graph", arena);
}

/* Adds the consts that differ. Adds a hash that differs only if no other change explains it and one
 * build of dfc wrote both artifacts. Returns false if the meaning may have changed unseen. */
static bool add_meaning(json_t *changes, const Comparison *comparison, const DiffOptions *options,
                        Arena *arena) {
    static const char *const meaning[] = {
        "program", "configuration.consts", "arguments", "assume", "graph", "trace", "name"};
    const json_t *all = comparison->all;
    bool is_named = count_under(all, meaning, COUNT_OF(meaning), arena), is_certain = true;
    bool same_build = !has_change(all, "configuration.tools.dfc_sources", arena);
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *change = json_array_get(all, i);
        bool is_unexplained =
            !is_named && is_of_hash(change, arena) &&
            !(comparison->has_outlines && change_is_under(change, "configuration.graph", arena));
        if (is_under_any(change, options->ignored, options->ignored_count, arena))
            continue;
        is_certain &= !is_unexplained || same_build || comparison->has_outlines;
        if (change_is_under(change, "configuration.consts", arena) ||
            (is_unexplained && same_build)) {
            json_object_set_new(change, "text", json_string(wording_of_cause(change, arena)));
            json_array_append(changes, change);
        }
    }
    return is_certain;
}

static json_t *causes_among(const json_t *all, Arena *arena) {
    static const char *const told_elsewhere[] = {"configuration.kernels", "configuration.name"};
    json_t *causes = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *change = json_array_get(all, i);
        if (change_is_under(change, "configuration", arena) && !is_of_hash(change, arena) &&
            !is_under_any(change, told_elsewhere, COUNT_OF(told_elsewhere), arena))
            json_array_append_new(causes, json_string(wording_of_cause(change, arena)));
    }
    return causes;
}

static json_t *add_entry(json_t *entries, json_t *name, const char *status, json_t *changes,
                         json_t *causes) {
    json_t *entry = json_pack("{s:o, s:s, s:o, s:o}", "name", name, "status", status, "changes",
                              changes, "causes", causes);
    json_array_append_new(entries, entry);
    return entry;
}

/* Says each thing once. One nest adds nothing to the other members, and 0.1.0 did not write it. Of
 * several, the lead's decisions are at the top too, and the names only repeat the kernel's. */
static void drop_repeats(json_t *const *sides) {
    static const char *const of_lead[] = {"launch",   "operations", "pipeline", "plan",
                                          "schedule", "scheduler",  "stages",   "states"};
    bool both_split = artifact_split_nests(sides[OLD]) && artifact_split_nests(sides[NEW]);
    for (int side = 0; side < SIDES; side++) {
        const json_t *nests = artifact_split_nests(sides[side]);
        const json_t *alternatives = json_object_get(sides[side], "alternatives");
        for (size_t i = 0; i < json_array_size(nests); i++)
            json_object_set_new(json_array_get(nests, i), "name", json_sprintf("%zu", i));
        for (size_t i = 0; both_split && i < COUNT_OF(of_lead); i++)
            json_object_del(sides[side], of_lead[i]);
        for (size_t i = 0; i < json_array_size(alternatives); i++)
            if (!artifact_split_nests(json_array_get(alternatives, i)))
                json_object_del(json_array_get(alternatives, i), "nests");
        json_object_set_new(sides[side], "nest_count",
                            json_integer(nests ? (json_int_t)json_array_size(nests) : 1));
        if (!both_split)
            json_object_del(sides[side], "nests");
    }
}

/* `sides` are copies. Their kernels are left in `kernels`, which the caller owns. */
static Comparison compare(json_t *const *sides, json_t **kernels, const DiffOptions *options,
                          Arena *arena) {
    Comparison comparison = {.has_outlines = !options->strict && keep_if_shared(sides, "program")};
    if (comparison.has_outlines)
        pair_lines(sides, arena);
    if (!options->strict && json_is_object(json_object_get(sides[OLD], "graph")) &&
        json_is_object(json_object_get(sides[NEW], "graph")))
        pair_steps(sides, arena);
    if (!options->strict)
        drop_repeats(sides);
    for (int side = 0; side < SIDES; side++) {
        kernels[side] = json_incref(json_object_get(sides[side], "kernels"));
        json_object_del(sides[side], "kernels");
        if (!options->strict && !json_object_get(sides[side], "cubin"))
            json_object_del(sides[side], "name"); /* a kernel's name may hold a step's number */
    }
    comparison.all = changes_between(sides[OLD], sides[NEW], arena);
    return comparison;
}

void diff_artifacts(json_t *entries, const char *name, json_t *old, json_t *new,
                    const DiffOptions *options, Arena *arena) {
    if (!old || !new) {
        add_entry(entries, json_text(name, arena), old ? "removed" : "added", json_array(),
                  json_array());
        return;
    }
    json_t *sides[] = {json_deep_copy(old), json_deep_copy(new)}, *kernels[SIDES];
    Comparison comparison = compare(sides, kernels, options, arena);
    json_t *changes = changes_that_count(comparison.all, options, arena);
    bool is_certain = options->strict || add_meaning(changes, &comparison, options, arena);
    json_t *entry =
        add_entry(entries, json_text(name, arena), json_array_size(changes) ? "changed" : "same",
                  changes, causes_among(comparison.all, arena));
    if (!is_certain)
        json_object_set_new(entry, "in_doubt", json_true());
    json_decref(comparison.all);
    diff_sets(entries, arena_format(arena, "%s/", name), kernels[OLD], kernels[NEW], options,
              arena);
    for (int side = 0; side < SIDES; side++) {
        json_decref(sides[side]);
        json_decref(kernels[side]);
    }
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void diff_sets(json_t *entries, const char *prefix, json_t *old, json_t *new,
               const DiffOptions *options, Arena *arena) {
    const char **names =
        ARENA_ARRAY(arena, const char *, json_object_size(old) + json_object_size(new));
    size_t count = 0;
    const char *name;
    json_t *artifact;
    json_object_foreach(old, name, artifact) {
        names[count++] = name;
    }
    json_object_foreach(new, name, artifact) {
        if (!json_object_get(old, name))
            names[count++] = name;
    }
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        diff_artifacts(entries, arena_format(arena, "%s%s", prefix, names[i]),
                       json_object_get(old, names[i]), json_object_get(new, names[i]), options,
                       arena);
}
