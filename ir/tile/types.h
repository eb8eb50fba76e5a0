/* The types and the index sets that each operation of the Tile IR takes and gives. */
#ifndef DFC_IR_TILE_TYPES_H
#define DFC_IR_TILE_TYPES_H

#include "ir/tile/tile.h"

/* The rule that it breaks, or NULL. It must have the operands that its opcode needs. */
const char *tile_type_fault(const TileKernel *kernel, const TileOp *op);

#endif
