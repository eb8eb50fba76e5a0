/* Evaluates a nest's expressions in a kernel that is thrown away, to ask the integer analysis what
 * it will be able to prove of them. */
#ifndef DFC_COMPILER_EMIT_SANDBOX_H
#define DFC_COMPILER_EMIT_SANDBOX_H

#include "ir/schedule/kernel.h"
#include "ir/thread/integer.h"

typedef struct Emitter Sandbox;

/* Knows what every launch checks. Unless `divisors` is NULL, each size is also a multiple of its
 * entry, by symbol. */
Sandbox *sandbox_create(const KernelFrame *frame, const NestTiles *nest, const int64_t *divisors,
                        Arena *arena);
Builder *sandbox_builder(const Sandbox *sandbox);
/* An integer from 0 to count - 1. */
Reg sandbox_unknown(Sandbox *sandbox, int64_t count);
/* Takes some tile of each of these indices in hand. */
void sandbox_enter_tiles(Sandbox *sandbox, IndexSet indices);
/* At one point of that tile: `offsets`, by index, are from its start along `indices`. */
Reg sandbox_evaluate(Sandbox *sandbox, const Value *value, IndexSet indices, const Reg *offsets);

#endif
