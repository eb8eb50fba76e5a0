/* dfc --manual: the manual page. */
#include "cmd/common/help.h"
#include "compiler/driver/version.h"

typedef struct {
    const char *term, *meaning;
} Entry;

static const Entry variables[] = {
    {"DFC_PTXAS", "the ptxas to use, in place of the first on PATH or in the CUDA toolkit"},
    {"DFC_CACHE_DIR", "the cache; otherwise $XDG_CACHE_HOME/dfc, or ~/.cache/dfc"},
    {"DFC_CACHE_LIMIT", "the size that the cache is kept to, such as 500M"},
    {"TMPDIR", "where the temporary files of ptxas go"},
};

static const Entry statuses[] = {
    {"0", "done, perhaps with warnings"},
    {"1", "a bad program or input, a difference found, or an output that could not be written"},
    {"2", "bad usage"},
    {"3", "a tool or device is missing"},
};

/* `\&` keeps a leading dot from being a request, and an escaped hyphen can be pasted. */
static void print_line(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            putchar('\\');
        putchar(*text == '\\' ? 'e' : *text);
    }
    putchar('\n');
}

static void print_entry(Entry entry) {
    puts(".TP\n.B");
    print_line(entry.term);
    print_line(entry.meaning);
}

static void print_section(const char *title, const Entry *entries, size_t count) {
    printf(".SH %s\n", title);
    for (size_t i = 0; i < count; i++)
        print_entry(entries[i]);
}

static void print_command(Arena *arena, const Command *command) {
    printf(".SS %s\n", help_usage(arena, command));
    print_line(arena_format(arena, "%s. For example:", command->summary));
    puts(".IP\n.EX");
    print_line(help_example(arena, command));
    puts(".EE");
    OptionList options = help_options(arena, command);
    for (size_t i = 0; i < options.count; i++)
        print_entry((Entry){help_spelling(arena, &options.items[i]), options.items[i].help});
}

void help_print_manual(Arena *arena) {
    puts(".TH DFC 1 \"\" \"dfc " DFC_VERSION "\"\n.nh\n.ad l\n"
         ".SH NAME\ndfc \\- " DFC_SUMMARY "\n.SH SYNOPSIS\n.nf");
    for (size_t i = 0; i < command_count; i++)
        print_line(help_usage(arena, &commands[i]));
    print_line("dfc --version");
    puts(".fi\n.SH COMMANDS");
    for (size_t i = 0; i < command_count; i++)
        print_command(arena, &commands[i]);
    print_section("ENVIRONMENT", variables, COUNT_OF(variables));
    print_section("EXIT STATUS", statuses, COUNT_OF(statuses));
    puts(".SH SEE ALSO\nThe full manual is in share/doc/dfc, and the examples are in "
         "share/dfc/examples, under the prefix that dfc was installed in.");
}
