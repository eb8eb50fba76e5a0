#include "codegen/ptxas.h"

#include "codegen/interrupt.h"
#include "codegen/process.h"
#include "runtime/metadata.h"

#include <ctype.h>
#include <elf.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first release that reads the version of PTX that ptx.c writes. */
enum { OLDEST_MAJOR = 12, OLDEST_MINOR = 8 };

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void consider(PathList *paths, Arena *arena, const char *folder, const char *rest) {
    const char *path = folder ? arena_format(arena, "%s/%s", folder, rest) : NULL;
    if (path && access(path, X_OK) == 0)
        LIST_PUSH(arena, *paths, path);
}

/* Those of NVIDIA's packages in the Python environment that holds this program, or in the folder of
 * a `pip install --target`. dfc's wheel brings CUDA 13's, so one of CUDA 12, in cuda_nvcc, comes
 * first: it is there for an older driver. */
static void consider_python_packages(PathList *paths, Arena *arena, const char *own_folder) {
    if (!own_folder)
        return;
    Text pattern = {.arena = arena};
    for (const char *at = own_folder; *at; at++)
        text_format(&pattern, "%s%c", strchr("\\*?[{", *at) ? "\\" : "", *at);
    text_format(&pattern, "/../{lib/python3*/*-packages/,}nvidia/{cuda_nvcc,cu13}/bin");
    glob_t found = {0};
    if (glob(text_string(&pattern), GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            consider(paths, arena, found.gl_pathv[i], "ptxas");
    globfree(&found);
}

PathList ptxas_candidates(Arena *arena) {
    PathList paths = {0};
    const char *chosen = setting("DFC_PTXAS"), *search = setting("PATH");
    if (chosen) {
        LIST_PUSH(arena, paths, chosen);
        return paths;
    }
    const char *own_folder = process_own_folder(arena);
    char *rest = arena_format(arena, "%s", search ? search : "");
    for (const char *folder; (folder = strsep(&rest, ":"));)
        consider(&paths, arena, *folder ? folder : NULL, "ptxas");
    consider(&paths, arena, setting("CUDA_HOME"), "bin/ptxas");
    consider_python_packages(&paths, arena, own_folder);
    consider(&paths, arena, "/usr/local/cuda", "bin/ptxas");
    consider(&paths, arena, setting("DFC_TOOLS"), "bin/ptxas");
    consider(&paths, arena, own_folder, "ptxas");
    consider(&paths, arena, own_folder, "../libexec/dfc/ptxas");
    return paths;
}

/* Fills in the version; or says why this one will not do. */
static const char *examine(Ptxas *ptxas, Arena *arena) {
    Text output = {.arena = arena};
    const char *failure = process_run((const char *[]){ptxas->path, "--version", NULL}, &output);
    if (failure)
        return failure;
    const char *mark = strstr(text_string(&output), ", V");
    const char *version = mark ? mark + strlen(", V") : "";
    ptxas->version = arena_format(arena, "%.*s", (int)strspn(version, "0123456789."), version);
    char *rest;
    long major = strtol(ptxas->version, &rest, 10);
    if (*rest != '.')
        return "does not tell its version";
    if (major < OLDEST_MAJOR ||
        (major == OLDEST_MAJOR && strtol(rest + 1, NULL, 10) < OLDEST_MINOR))
        return arena_format(arena, "is too old: it is version %s", ptxas->version);
    return NULL;
}

bool ptxas_find(Ptxas *ptxas, Diagnostics *diagnostics) {
    PathList paths = ptxas_candidates(diagnostics->arena);
    const char *first_failure = NULL;
    for (size_t i = 0; i < paths.count; i++) {
        *ptxas = (Ptxas){.path = paths.items[i]};
        const char *failure = examine(ptxas, diagnostics->arena);
        if (!failure)
            return true;
        if (!first_failure)
            first_failure = failure;
    }
    if (first_failure)
        diagnose(diagnostics, SEVERITY_MISSING, NOWHERE, "ptxas (%s) %s", paths.items[0],
                 first_failure);
    else
        diagnose(diagnostics, SEVERITY_MISSING, NOWHERE,
                 "ptxas, NVIDIA's assembler, was not found");
    return diagnose_hint(diagnostics,
                         "dfc needs the ptxas of CUDA %d.%d or later: put it on PATH, name it in "
                         "DFC_PTXAS, or let `make setup` install it; NVIDIA's package "
                         "nvidia-cuda-nvcc on PyPI has one",
                         OLDEST_MAJOR, OLDEST_MINOR);
}

/* The number that `words` follow in `line`, or 0. */
static int number_before(const char *line, const char *words) {
    const char *start = strstr(line, words);
    if (!start)
        return 0;
    while (start > line && isdigit((unsigned char)start[-1]))
        start--;
    return (int)strtol(start, NULL, 10);
}

static void read_line(Cubin *cubin, Arena *arena, const char *line) {
    static const char entry[] = "Compiling entry function '";
    const char *name = strstr(line, entry), *colon = strstr(line, ": ");
    if (name) {
        name += strlen(entry);
        LIST_PUSH(arena, cubin->entries,
                  (EntryUsage){.name = arena_format(arena, "%.*s", (int)strcspn(name, "'"), name)});
    } else if (colon && (strstr(line, "(C75") || strstr(line, " warning :"))) {
        LIST_PUSH(arena, cubin->messages, arena_format(arena, "ptxas%s", colon));
    } else if (cubin->entries.count) {
        EntryUsage *usage = &cubin->entries.items[cubin->entries.count - 1];
        usage->registers += number_before(line, " registers");
        usage->stack_bytes += number_before(line, " bytes stack frame");
        usage->spill_bytes +=
            number_before(line, " bytes spill stores") + number_before(line, " bytes spill loads");
    }
}

static bool write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

static void read_file(const char *path, Text *content) {
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char block[BUFSIZ];
    while (!feof(file) && !ferror(file))
        text_append(content, block, fread(block, 1, sizeof block, file));
    fclose(file);
}

/* ptxas may report success after a full disk has cut its output short. Its tables come last. */
static bool is_whole_cubin(const Text *cubin) {
    Elf64_Ehdr header;
    if (cubin->length < sizeof header)
        return false;
    memcpy(&header, cubin->bytes, sizeof header);
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= cubin->length &&
           header.e_phoff + (uint64_t)header.e_phnum * header.e_phentsize <= cubin->length;
}

static bool run(const Ptxas *ptxas, const Target *target, const char *input, const char *output,
                const char *ptx, Cubin *cubin, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    Text log = {.arena = arena}, bytes = {.arena = arena};
    const char *level = strstr(ptx, PTX_LONG_MARK) ? "-O1" : "-O3";
    const char *command[11] = {ptxas->path, "-arch", target->name, "-v",
                               "-o",        output,  level,        input};
    const char **next = command + 8;
    if (strstr(ptx, "\n\t.loc\t"))
        *next++ = "-lineinfo";
    /* A thread for each kernel. The cubin records the option, so it is the same on every machine.
     */
    if (strstr(ptx, NEST_MARK))
        *next = "--split-compile=4";
    const char *failure = process_run(command, &log);
    read_file(output, &bytes);
    if (!failure && !is_whole_cubin(&bytes))
        failure = "did not write a whole cubin";
    char *rest = arena_format(arena, "%s", text_string(&log));
    if (failure) {
        for (size_t end = strlen(rest); end && rest[end - 1] == '\n';)
            rest[--end] = '\0';
        return diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "ptxas (%s) %s%s%.2000s", ptxas->path,
                        failure, *rest ? ":\n" : "", rest);
    }
    *cubin = (Cubin){.bytes = bytes.bytes, .length = bytes.length};
    for (const char *line; (line = strsep(&rest, "\n"));)
        read_line(cubin, arena, line);
    return true;
}

static bool cannot_write(const char *folder, Diagnostics *diagnostics) {
    diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot write the input of ptxas in %s: %s",
             folder, strerror(errno));
    return diagnose_hint(diagnostics, "TMPDIR names the folder for temporary files");
}

static bool assemble_in_new_folder(const Ptxas *ptxas, const Target *target, const char *ptx,
                                   Cubin *cubin, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const char *parent = setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
    char *folder = arena_format(arena, "%s/dfc-XXXXXX", parent);
    if (!mkdtemp(folder))
        return cannot_write(parent, diagnostics);
    const char *input = arena_format(arena, "%s/kernel.ptx", folder);
    const char *output = arena_format(arena, "%s/kernel.cubin", folder);
    bool assembled = write_file(input, ptx)
                         ? run(ptxas, target, input, output, ptx, cubin, diagnostics)
                         : cannot_write(parent, diagnostics);
    unlink(input);
    unlink(output);
    rmdir(folder);
    return assembled;
}

bool ptxas_assemble(const Ptxas *ptxas, const Target *target, const char *ptx, Cubin *cubin,
                    Diagnostics *diagnostics) {
    interrupt_hold();
    bool assembled = assemble_in_new_folder(ptxas, target, ptx, cubin, diagnostics);
    interrupt_release();
    return assembled;
}

const EntryUsage *cubin_usage(const Cubin *cubin, const char *name) {
    for (size_t i = 0; i < cubin->entries.count; i++)
        if (strcmp(cubin->entries.items[i].name, name) == 0)
            return &cubin->entries.items[i];
    return NULL;
}
