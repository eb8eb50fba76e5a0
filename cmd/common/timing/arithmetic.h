/* The arithmetic that a call asks for, as TFLOP/s figures count it. */
#ifndef DFC_CMD_COMMON_TIMING_ARITHMETIC_H
#define DFC_CMD_COMMON_TIMING_ARITHMETIC_H

#include "ir/eval/arguments.h"

/* Two operations for each term of each sum of products. Nothing else counts. */
double arithmetic_count(const Arguments *arguments, Arena *arena);

#endif
