/* dfc plan: writes what the scheduler decides from, and the plan that it comes to. */
#include "cmd/common/command.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/support/json.h"

#include <stdio.h>

void command_plan(Invocation *invocation) {
    const char *path = NULL;
    const Option options[] = {
        {"output", 'o', "FILE", "write the plan here, not to standard output", .text = &path},
        {"arg", 0, "NAME=VALUE", "give a scalar, a size or a tensor, as a workload would",
         .settings = &invocation->compile.arguments},
    };
    if (!command_parse(invocation, options, COUNT_OF(options)))
        return;
    Compilation compilation = {.arena = invocation->arena,
                               .diagnostics = invocation->diagnostics,
                               .options = invocation->compile};
    if (!driver_parse(&compilation) || !driver_lower(&compilation))
        return;
    const Selection *selection = compilation.selection;
    Text text = {.arena = invocation->arena};
    json_write(plan_file_write(selection, invocation->arena), JSON_INDENT(1), &text);
    if (!path)
        (void)fputs(text_string(&text), stdout);
    else if (files_update(&(FileToWrite){path, &text}, 1, &compilation.inputs,
                          invocation->diagnostics))
        printf("%s: %s, plan %s\n", path, selection->selected->id, selection->fingerprint);
}
