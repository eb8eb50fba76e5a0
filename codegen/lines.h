/* Ties the GPU's code to the lines of the program, for profilers. */
#ifndef DFC_CODEGEN_LINES_H
#define DFC_CODEGEN_LINES_H

#include "codegen/translate.h"

/* Describes the translation's function, which has no code yet, if the kernel has `sources`. */
void lines_begin(Translation *translation, const char *name);

/* Gives what is built next this place. It does nothing unless lines were begun. */
void lines_move_to(const Translation *translation, Location location);

/* Appends part of a PTX module, with its files numbered after those that `unit` has. */
void lines_append_module(Text *unit, const char *module);

#endif
