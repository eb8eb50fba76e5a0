/* dfc --help, and that of each command. */
#include "cmd/common/help.h"

#include <ctype.h>
#include <string.h>

enum { HELP_COLUMN = 26 };

OptionList help_options(Arena *arena, const Command *command) {
    Invocation listing = {
        .command = command, .arena = arena, .diagnostics = &(Diagnostics){.arena = arena}};
    command->run(&listing);
    return listing.options;
}

WordList help_choices(Arena *arena, const char *spelled) {
    WordList choices = {0};
    spelled += *spelled == '[';
    if (!islower((unsigned char)*spelled))
        return choices;
    char *rest = arena_format(arena, "%.*s", (int)strcspn(spelled, "] "), spelled);
    for (const char *choice; (choice = strsep(&rest, "|"));)
        LIST_PUSH(arena, choices, choice);
    return choices;
}

const char *help_spelling(Arena *arena, const Option *option) {
    Text text = {.arena = arena};
    if (option->letter)
        text_format(&text, "-%c%s", option->letter, option->name ? ", " : "");
    if (option->name)
        text_format(&text, "--%s", option->name);
    if (option->value)
        text_format(&text, " %s", option->value);
    return text_string(&text);
}

const char *help_usage(Arena *arena, const Command *command) {
    return arena_format(arena, "dfc %s %s%s[OPTION...]", command->name, command->operands,
                        *command->operands ? " " : "");
}

const char *help_example(Arena *arena, const Command *command) {
    return arena_format(arena, "dfc %s%s%s", command->name, *command->example ? " " : "",
                        command->example);
}

void help_print_overview(FILE *out) {
    fputs("usage: dfc COMMAND [ARGUMENT...] [OPTION...]\n"
          "       dfc --version\n\n" DFC_SUMMARY ".\n\n",
          out);
    for (size_t i = 0; i < command_count; i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`dfc COMMAND --help` lists a command's options, with an example.\n", out);
}

void help_print_command(const Invocation *invocation) {
    const Command *command = invocation->command;
    Arena *arena = invocation->arena;
    printf("usage: %s\n\n%s.\n\n", help_usage(arena, command), command->summary);
    for (size_t i = 0; i < invocation->options.count; i++) {
        const Option *option = &invocation->options.items[i];
        int width = printf("  %s%s", option->letter ? "" : "    ", help_spelling(arena, option));
        if (width > HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s  %s\n", HELP_COLUMN - width, "", option->help);
    }
    printf("\nexample: %s\n", help_example(arena, command));
}
