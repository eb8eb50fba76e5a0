/* All that dfc says about its own command line, derived from the tables of commands and options. */
#ifndef DFC_CMD_COMMON_HELP_H
#define DFC_CMD_COMMON_HELP_H

#include "cmd/common/command.h"

#include <stdio.h>

#define DFC_SUMMARY "Compiles GPU kernels ahead of time from programs in index notation"

extern const Command commands[];
extern const size_t command_count;

/* Only their names and help are of use: the destinations are gone. */
OptionList help_options(Arena *arena, const Command *command);

/* The words that "a|b" or "[a|b]" allows; none for a placeholder such as "FILE". */
WordList help_choices(Arena *arena, const char *spelled);

/* "-o, --output DIR" */
const char *help_spelling(Arena *arena, const Option *option);

/* "dfc diff OLD NEW [OPTION...]" */
const char *help_usage(Arena *arena, const Command *command);

/* "dfc diff old.json new.json" */
const char *help_example(Arena *arena, const Command *command);

void help_print_overview(FILE *out);
void help_print_command(const Invocation *invocation);

/* dfc(1), in roff. */
void help_print_manual(Arena *arena);

/* `words` are those after "dfc", up to a NULL; the last is being typed. Prints a line for each word
 * that it can become: that word, a tab and a description. With none, a shell offers files. */
void help_print_completions(Arena *arena, char **words);

#endif
