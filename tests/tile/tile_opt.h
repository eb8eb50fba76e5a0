/* tile-opt, a program for tests and for work on the compiler. It reads the text of a Schedule or of
 * Tile IR, and takes it through the passes one at a time. */
#ifndef DFC_TESTS_TILE_TILE_OPT_H
#define DFC_TESTS_TILE_TILE_OPT_H

#include "cmd/common/command.h"
#include "compiler/driver/nests.h"
#include "compiler/tile/passes.h"

/* Parses and verifies. NULL after an error. */
TileKernel *read_tiles(const SourceFile *source, Diagnostics *diagnostics);
/* Runs and verifies. */
bool run_pass(TileKernel *kernel, const TilePass *pass, Diagnostics *diagnostics);
/* Parses the text as another Schedule for the programs of `model`. NULL after an error. */
const KernelSchedule *read_schedule(const SourceFile *source, const KernelSchedule *model,
                                    Diagnostics *diagnostics);
/* The same for the Schedule of a lowered compilation's nests. */
const Schedule *read_nests(const SourceFile *source, const Compilation *compilation);
/* Parses the command line, and lowers the program that it names. NULL after an error. */
const Compilation *lower_operand(Invocation *invocation, const Option *options, size_t count);

void command_round_trip(Invocation *invocation);

#endif
