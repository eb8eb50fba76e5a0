/* The options of every subcommand that reads a program. */
#include "cmd/common/cache_options.h"
#include "cmd/common/device/device.h"
#include "compiler/cost/builtin.h"
#include "runtime/metadata.h"

#include <string.h>

static const char *target_choices(Arena *arena) {
    Text choices = {.arena = arena};
    for (size_t i = 0; i < target_count; i++)
        text_format(&choices, "%s|", targets[i].name);
    text_format(&choices, "native");
    return text_string(&choices);
}

static void add_target(Invocation *invocation, const Target *target) {
    for (size_t i = 0; i < invocation->targets.count; i++)
        if (invocation->targets.items[i] == target)
            return;
    LIST_PUSH(invocation->arena, invocation->targets, target);
}

static bool choose_targets(Invocation *invocation, const WordList *names) {
    for (size_t i = 0; i < names->count; i++) {
        const Target *target = target_find(names->items[i]);
        if (strcmp(names->items[i], "native") == 0)
            target = invocation->forks ? device_native_target_apart(invocation->diagnostics)
                                       : device_native_target(invocation->diagnostics);
        if (!target)
            return false;
        add_target(invocation, target);
    }
    if (invocation->targets.count > 1 && !invocation->takes_many_targets)
        return command_usage_error(invocation, "`dfc %s` takes one target",
                                   invocation->command->name);
    if (invocation->targets.count)
        invocation->compile.target = invocation->targets.items[0];
    return true;
}

static bool choose_workloads(Invocation *invocation, const WordList *paths) {
    CompileOptions *compile = &invocation->compile;
    if (paths->count > 1 && (!invocation->takes_many_workloads || compile->trace))
        return command_usage_error(invocation, "`dfc %s%s` takes one workload",
                                   invocation->command->name,
                                   invocation->takes_many_workloads ? " --trace" : "");
    if (paths->count > 1 + METADATA_MAX_ALTERNATIVES)
        return command_usage_error(invocation, "a kernel can have at most %d workloads",
                                   1 + METADATA_MAX_ALTERNATIVES);
    compile->workload_path = paths->count ? paths->items[0] : NULL;
    for (size_t i = 1; i < paths->count; i++)
        LIST_PUSH(invocation->arena, compile->other_workloads, paths->items[i]);
    return true;
}

static bool choose_cache(Invocation *invocation, bool no_cache) {
    if (no_cache && invocation->compile.cache_directory)
        return command_usage_error(invocation, "--cache-dir and --no-cache exclude each other");
    return no_cache || cache_options_choose(invocation, NULL);
}

bool command_parse(Invocation *invocation, const Option *options, size_t count) {
    CompileOptions *compile = &invocation->compile;
    WordList target_names = {0}, workloads = {0};
    const char *warnings = NULL;
    bool no_cache = false;
    const Option shared[] = {
        {"define", 'D', "NAME=VALUE", "override a const, or fix a size",
         .settings = &compile->defines},
        {"schedule", 0, "KEY=VALUE", "pin a decision of the compiler",
         .settings = &compile->schedule},
        {"workload", 0, "FILE", "a typical call, in YAML or JSON", .words = &workloads},
        {"target", 0, target_choices(invocation->arena),
         "the GPU architecture; native asks the driver", .words = &target_names},
        {"records", 0, "FILE", "take the best known schedules from these policy records",
         .text = &compile->records_path},
        {"no-records", 0, NULL, "choose by the cost model alone", .flag = &compile->no_records},
        {"card", 0, BUILTIN_CARDS, "choose for this GPU's speeds (default: h100)",
         .text = &compile->card},
        {"cost-model", 0, "FILE", "take the cost model's constants from here",
         .text = &compile->cost_model_path},
        {"trace", 0, NULL, "make the kernel record its trace ranges", .flag = &compile->trace},
        {"lineinfo", 0, NULL, "tie the code to the program's lines, for Nsight Compute",
         .flag = &compile->lineinfo},
        {"cache-dir", 0, "DIR", "keep compiled kernels here", .text = &compile->cache_directory},
        {"no-cache", 0, NULL, "neither read nor write the cache", .flag = &no_cache},
        {NULL, 'W', "perf", "warn of what makes the kernel slow", .text = &warnings},
    };
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(invocation->arena, invocation->options, options[i]);
    if (!command_parse_plain(invocation, shared, COUNT_OF(shared)))
        return false;
    if (compile->no_records && compile->records_path)
        return command_usage_error(invocation, "--records and --no-records exclude each other");
    if (compile->card && compile->cost_model_path)
        return command_usage_error(invocation, "--card and --cost-model exclude each other");
    if (!builtin_cost_model(invocation->arena, compile->card))
        return command_usage_error(invocation, "--card is one of " BUILTIN_CARDS ", not '%s'",
                                   compile->card);
    compile->path = invocation->operands.items[0];
    invocation->performance_warnings = warnings;
    return choose_workloads(invocation, &workloads) && choose_cache(invocation, no_cache) &&
           choose_targets(invocation, &target_names);
}
