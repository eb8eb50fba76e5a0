/* What the fuzz targets share. A target is a file NAME_fuzz.c here that defines fuzz_one, and a
 * function seed_NAME in scripts/fuzz. */
#ifndef DFC_TESTS_FUZZ_FUZZ_H
#define DFC_TESTS_FUZZ_FUZZ_H

#include "cmd/common/command.h"
#include "compiler/workload/workload.h"

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics; /* an internal error among them fails the run, as a crash does */
    Text input;
} Fuzz;

void fuzz_one(Fuzz *fuzz);

/* The input, read as a program or a workload would be. NULL after an error. */
const SourceFile *fuzz_source(Fuzz *fuzz);

/* The input, as a file to name on a command line. */
char *fuzz_path(Fuzz *fuzz);

/* Runs a subcommand of dfc. `arguments` ends with NULL. */
void fuzz_command(Fuzz *fuzz, void (*run)(Invocation *), char **arguments);

/* A program with every kind of argument, for the targets that feed one. */
const SourceFile *fuzz_sample_program(Fuzz *fuzz);

/* Makes the call's arguments and runs it on the reference evaluator. It gives up on a call that is
 * large, by a jump out of fuzz_one. */
void fuzz_call(Fuzz *fuzz, const WorkloadInput *input);

#endif
