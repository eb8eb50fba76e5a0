/* What steers the scheduler besides the program: the cost model, and the workload's record. */
#ifndef DFC_COMPILER_DRIVER_CHOICES_H
#define DFC_COMPILER_DRIVER_CHOICES_H

#include "compiler/compilation/compilation.h"

/* Sets the compilation's `model` and `record`, once its target is chosen. */
bool choices_load(Compilation *compilation);

/* Sets its `profile` and `workload_fingerprint`. */
void choices_profile(Compilation *compilation);

/* Of a record, or a tile candidate's id: "KEY=VALUE KEY=VALUE". */
SettingList choices_read_pins(const char *text, Arena *arena);

#endif
