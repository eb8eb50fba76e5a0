/* What the subcommands share: the command line, its options, and the way out. A subcommand reports
 * through its diagnostics; main prints them and turns the worst into the exit status. */
#ifndef DFC_CMD_COMMON_COMMAND_H
#define DFC_CMD_COMMON_COMMAND_H

#include "compiler/driver/driver.h"

typedef enum { EXIT_DONE, EXIT_BAD_INPUT, EXIT_BAD_USAGE, EXIT_MISSING } ExitStatus;

typedef LIST(const char *) WordList;

/* One row of a subcommand's table. The destination that is set says what the option takes, and
 * keeps its value when the option is not given. */
typedef struct {
    const char *name;  /* without "--"; or NULL */
    char letter;       /* or 0 */
    const char *value; /* what --help calls it: "FILE". "a|b|c" also restricts it to those. */
    const char *help;

    bool *flag;
    const char **text;
    int64_t *integer; /* from `least` to `most`; with both 0, anything that is not negative */
    int64_t least, most;
    double *real;          /* finite and not negative */
    WordList *words;       /* may be repeated; choices may also be listed, with commas */
    SettingList *settings; /* NAME=VALUE; may be repeated */
} Option;

typedef LIST(Option) OptionList;

typedef struct Invocation Invocation;

/* --help, the manual page and completion all come from this and from the options, so `run` does
 * nothing before it parses. */
typedef struct {
    const char *name;
    /* "OLD NEW". The last may repeat, as "PROGRAM...", or be optional, as "[FILE]". Lower-case
     * words are choices: "show|prune". */
    const char *operands;
    const char *summary;
    const char *example; /* what follows "dfc NAME" */
    void (*run)(Invocation *invocation);
} Command;

struct Invocation {
    const Command *command;
    char **arguments; /* those after the subcommand, up to a NULL; NULL to only list `options` */
    Arena *arena;
    Diagnostics *diagnostics;
    ExitStatus status; /* the worst so far. Set it to fail without a diagnostic. */

    /* Filled by command_parse_plain. */
    OptionList options;
    WordList operands;
    const char *diagnostics_format;

    /* Filled by command_parse. `compile.path` is the first operand. `compile.target` is the first
     * of `targets`, or NULL unless --target was given, so that a device can choose. */
    CompileOptions compile;
    LIST(const Target *) targets;
    bool takes_many_targets, takes_many_workloads; /* set beforehand */
    bool forks; /* set beforehand too: this process must not start CUDA */
    bool performance_warnings;
};

/* Parses the operands, `options`, --diagnostics and --help. Returns false if the subcommand is to
 * stop: after --help, or an error. */
bool command_parse_plain(Invocation *invocation, const Option *options, size_t count);

/* The same for a subcommand that reads a program. It adds -D, --schedule, --workload, --target,
 * --cache-dir, --no-cache and -W. (For --arg, point a row at `compile.arguments`.) */
bool command_parse(Invocation *invocation, const Option *options, size_t count);

/* Reports the message and where to find help, and sets the status. Returns false. */
bool command_usage_error(Invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "; did you mean 'PREFIXNAME'?" for the candidate most like `word`, or "" if none is close. */
const char *command_suggestion(const Invocation *invocation, const char *prefix, const char *word,
                               const char *const *candidates, size_t count);

/* Prints `diagnostics` to stderr, raises the status to match, and empties them. */
void command_report(Invocation *invocation, Diagnostics *diagnostics);

/* The subcommands, each in the file of its name and in main's table. */
void command_compile(Invocation *invocation);
void command_run(Invocation *invocation);
void command_check(Invocation *invocation);
void command_bench(Invocation *invocation);
void command_diff(Invocation *invocation);
void command_cache(Invocation *invocation);
void command_doctor(Invocation *invocation);
void command_trace(Invocation *invocation);
void command_explain(Invocation *invocation);
void command_sweep(Invocation *invocation);
void command_tune(Invocation *invocation);
void command_plan(Invocation *invocation);
void command_replay(Invocation *invocation);

#endif
