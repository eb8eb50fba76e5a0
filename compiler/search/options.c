#include "compiler/search/options.h"

#include "compiler/search/steps.h"

#include <stdlib.h>
#include <string.h>

const char *const copy_names[] = {"auto", "direct", "cp.async", "tma", NULL};
const char *const waves_names[] = {"auto", "intrawave", "interwave", NULL};
const char *const orientation_names[] = {"auto", "plain", "swapped", NULL};
static const char *const epilogue_names[] = {"auto", "direct", "shared", NULL};
static const char *const nests_names[] = {"auto", "whole", "all", "random", "shared", NULL};
static const char *const truth_names[] = {"false", "true", NULL};

const char *const plan_names[] = {"auto", "device", "host", NULL};
const char *const queue_order_names[] = {"auto", "task", "long_first", NULL};
const char *const tree_shape_names[] = {"auto", "least_height", "ready_time", NULL};
const char *const consumer_names[] = {"auto", "left", "right", NULL};
const char *const transport_names[] = {"auto", "global", "cluster", NULL};
const char *const wish_names[] = {"auto", "false", "true", NULL};

typedef struct {
    const char *name;
    size_t offset;
    const char *const *choices; /* or NULL for a number from 1 to `most`; any word, if that is 0 */
    int most;
    bool power_of_two;
    bool names_atom; /* the choices are the atoms up to `most` */
} Key;

static const Key keys[] = {
    {"plan", offsetof(Options, plan), .choices = plan_names},
    {"reduce", offsetof(Options, reduce), .choices = reduce_names},
    {"queue_order", offsetof(Options, queue_order), .choices = queue_order_names},
    {"tree_shape", offsetof(Options, tree_shape), .choices = tree_shape_names},
    {"consumer", offsetof(Options, consumer), .choices = consumer_names},
    {"cluster", offsetof(Options, cluster), .most = PLAN_MOST_CLUSTER, .power_of_two = true},
    {"sms", offsetof(Options, sms), .most = PLAN_MOST_CTAS},
    {"transport", offsetof(Options, transport), .choices = transport_names},
    {"scratch_slots", offsetof(Options, scratch_slots), .choices = wish_names},
    {"candidate", offsetof(Options, candidate), .most = 0},

    {"batch_invariant", offsetof(Options, batch_invariant), .choices = truth_names},
    {"chain", offsetof(Options, chain), .choices = wish_names},
    {"chunked", offsetof(Options, chunked), .choices = wish_names},
    {"copy", offsetof(Options, copy), .choices = copy_names},
    {"ctas_per_sm", offsetof(Options, ctas_per_sm), .most = 8},
    {"epilogue", offsetof(Options, epilogue), .choices = epilogue_names},
    {"exact_workload", offsetof(Options, exact_workload), .choices = truth_names},
    {"multicast", offsetof(Options, multicast), .most = 2},
    {"multiply", offsetof(Options, multiplier), .most = LAST_TENSOR_ATOM, .names_atom = true},
    {"nests", offsetof(Options, nests), .choices = nests_names},
    {"orient", offsetof(Options, orientation), .choices = orientation_names},
    {"pipeline", offsetof(Options, pipeline), .choices = pipeline_names},
    {"pdl", offsetof(Options, pdl), .choices = truth_names},
    {"policy", offsetof(Options, policy), .choices = policy_names},
    {"spread", offsetof(Options, spread), .choices = wish_names},
    {"stages", offsetof(Options, stages), .most = 32},
    {"warps", offsetof(Options, warps), .most = 16, .power_of_two = true},
    {"waves", offsetof(Options, waves), .choices = waves_names},
};

static const Key tile_key = {"tile.", .most = 1 << 16};

/* NULL after the last. */
static const char *choice_name(const Key *key, int number) {
    return !key->names_atom      ? key->choices[number]
           : number <= key->most ? atom_info((Atom)number)->public_name
                                 : NULL;
}

static bool parse_choice(Pin *pin, const Key *key, const Setting *setting,
                         Diagnostics *diagnostics) {
    Text choices = {.arena = diagnostics->arena};
    for (pin->value = 0; choice_name(key, pin->value); pin->value++) {
        if (strcasecmp(choice_name(key, pin->value), setting->value) == 0)
            return true;
        text_format(&choices, "%s%s", pin->value ? ", " : "", choice_name(key, pin->value));
    }
    diagnose(diagnostics, SEVERITY_ERROR, setting->location, "'%s' cannot be '%s'", setting->key,
             setting->value);
    return diagnose_hint(diagnostics, "it is one of %s", text_string(&choices));
}

static bool parse_pin(Pin *pin, const Key *key, const Setting *setting, Diagnostics *diagnostics) {
    pin->location = setting->location;
    pin->setting = setting;
    if (key->choices || key->names_atom)
        return parse_choice(pin, key, setting, diagnostics);
    if (strcmp(setting->value, "auto") == 0)
        return true;
    pin->value = !key->most;
    if (!key->most)
        return true;
    char *end;
    long number = strtol(setting->value, &end, 10);
    if (*end || number < 1 || number > key->most || (key->power_of_two && (number & (number - 1))))
        return diagnose(diagnostics, SEVERITY_ERROR, setting->location,
                        "'%s' must be auto or %s from 1 to %d, not '%s'", setting->key,
                        key->power_of_two ? "a power of two" : "a whole number", key->most,
                        setting->value);
    pin->value = (int)number;
    return true;
}

static bool parse_setting(Options *options, const Setting *setting, const Program *program,
                          Diagnostics *diagnostics) {
    const char *names[COUNT_OF(keys) + MAX_INDICES];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        names[count++] = keys[i].name;
        if (strcmp(keys[i].name, setting->key) == 0)
            return parse_pin((Pin *)((char *)options + keys[i].offset), &keys[i], setting,
                             diagnostics);
    }
    for (size_t i = 0; i < program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        if (index->kind == INDEX_CHUNK)
            continue;
        names[count] = arena_format(diagnostics->arena, "%s%s", tile_key.name, index->name);
        if (strcmp(names[count++], setting->key) == 0)
            return parse_pin(&options->tile[i], &tile_key, setting, diagnostics);
    }
    if (strcmp(setting->key, PERSISTENT_KEY) == 0)
        return diagnose_error(diagnostics, setting->location,
                              "the keys for one kernel's grid are 'policy' and 'ctas_per_sm'",
                              "'%s' is for a graph of kernels, and this program is none",
                              setting->key);
    diagnose(diagnostics, SEVERITY_ERROR, setting->location, "unknown schedule key '%s'",
             setting->key);
    const char *closest = closest_name(setting->key, names, count);
    if (closest)
        return diagnose_hint(diagnostics, "did you mean '%s'?", closest);
    Text known = {.arena = diagnostics->arena};
    for (size_t i = 0; i < count; i++)
        text_format(&known, "%s%s", i ? ", " : "", names[i]);
    return diagnose_hint(diagnostics, "the keys are %s", text_string(&known));
}

bool pins_a_kernel(const SettingList *settings) {
    static const char *const others[] = {"batch_invariant", "chunked", "exact_workload", "nests",
                                         "pdl"};
    for (size_t i = 0; i < settings->count; i++) {
        bool pins = strcasecmp(settings->items[i].value, "auto") != 0;
        for (size_t k = 0; k < COUNT_OF(others); k++)
            pins &= strcmp(settings->items[i].key, others[k]) != 0;
        if (pins)
            return true;
    }
    return false;
}

bool options_parse(Options *options, const SettingList *settings, const Program *program,
                   Diagnostics *diagnostics) {
    bool good = true;
    *options = (Options){0};
    for (size_t i = 0; i < settings->count; i++)
        good &= parse_setting(options, &settings->items[i], program, diagnostics);
    return good;
}

bool step_is_pinned(const SettingList *pins) {
    for (const Setting *pin = pins->items; pin < pins->items + pins->count; pin++)
        if ((strcmp(pin->key, "pdl") == 0 && strcasecmp(pin->value, "false") == 0) ||
            (strcmp(pin->key, "nests") == 0 && strcasecmp(pin->value, "auto") != 0))
            return true;
    return pins_a_kernel(pins);
}
