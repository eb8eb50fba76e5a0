/* How a subcommand tells its user what went wrong. */
#include "cmd/common/command.h"
#include "compiler/support/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void raise_status(Invocation *invocation, ExitStatus status) {
    if (status > invocation->status)
        invocation->status = status;
}

bool command_usage_error(Invocation *invocation, const char *format, ...) {
    char message[BUFSIZ];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const Command *command = invocation->command;
    diagnose(invocation->diagnostics, SEVERITY_ERROR, NOWHERE, "%s", message);
    diagnose_hint(invocation->diagnostics, "see `dfc %s%s--help`", command ? command->name : "",
                  command ? " " : "");
    raise_status(invocation, EXIT_BAD_USAGE);
    return false;
}

const char *command_suggestion(const Invocation *invocation, const char *prefix, const char *word,
                               const char *const *candidates, size_t count) {
    const char *closest = closest_name(word, candidates, count);
    return closest ? arena_format(invocation->arena, "; did you mean '%s%s'?", prefix, closest)
                   : "";
}

static json_t *position_or_null(uint32_t position) {
    return position ? json_integer(position) : json_null();
}

/* An object a line, so that a reader need not wait for the end of a long compile. */
static void print_as_json(const Diagnostics *diagnostics, Severity least, Text *out) {
    static const char *const severities[] = {
        [SEVERITY_PERFORMANCE] = "performance",
        [SEVERITY_WARNING] = "warning",
        [SEVERITY_ERROR] = "error",
        [SEVERITY_MISSING] = "missing",
        [SEVERITY_INTERNAL] = "internal",
    };
    for (size_t i = 0; i < diagnostics->list.count; i++) {
        const Diagnostic *diagnostic = &diagnostics->list.items[i];
        Location place = diagnostic->location;
        if (diagnostic->severity >= least)
            json_write(json_pack("{s:s, s:o, s:o, s:o, s:o, s:o}", "severity",
                                 severities[diagnostic->severity], "file",
                                 json_text(place.file ? place.file->path : NULL, out->arena),
                                 "line", position_or_null(place.line), "column",
                                 position_or_null(place.column), "message",
                                 json_text(diagnostic->message, out->arena), "hint",
                                 json_text(diagnostic->hint, out->arena)),
                       JSON_COMPACT, out);
    }
}

void command_report(Invocation *invocation, Diagnostics *diagnostics) {
    static const ExitStatus statuses[] = {
        [SEVERITY_ERROR] = EXIT_BAD_INPUT,
        [SEVERITY_MISSING] = EXIT_MISSING,
        [SEVERITY_INTERNAL] = EXIT_BAD_INPUT,
    };
    for (size_t i = 0; i < diagnostics->list.count; i++)
        raise_status(invocation, statuses[diagnostics->list.items[i].severity]);

    Text text = {.arena = invocation->arena};
    Severity least = invocation->performance_warnings ? SEVERITY_PERFORMANCE : SEVERITY_WARNING;
    const char *format = invocation->diagnostics_format;
    if (format && strcmp(format, "json") == 0)
        print_as_json(diagnostics, least, &text);
    else
        diagnostics_print(diagnostics, least, &text);
    fflush(stdout); /* keeps the order when both go to one file */
    fputs(text_string(&text), stderr);
    diagnostics->list.count = 0;
}
