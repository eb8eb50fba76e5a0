/* Loads and stores of tiles, in global and in shared memory. */
#ifndef DFC_COMPILER_EMIT_MEMORY_MEMORY_H
#define DFC_COMPILER_EMIT_MEMORY_MEMORY_H

#include "compiler/emit/emitter.h"

/* vectors.c */

/* An address and a condition for each element. Aligned neighbours then move as one vector. */
typedef struct {
    Opcode opcode;
    int mode;
    Type type;
    int count;
    Reg *addresses, *conditions;
    /* From this width on, a vector that cannot be proved legal is tested at run time; or 0. */
    int least_tried_bytes;
} Transfers;

Transfers transfers_create(Emitter *emitter, Opcode opcode, Type type, int count);
/* Loads into `elements`, with zeros where a condition fails, or stores from them. */
Transfer emit_transfers(Emitter *emitter, const Transfers *transfers, Reg *elements);
/* The same for several of one kind, whose elements may share vectors. */
Transfer emit_joint_transfers(Emitter *emitter, const Transfers *parts, const Tile *tiles,
                              int count);

/* global.c */

/* Elements of a tensor. A subscript whose expression is NULL is that operation's tile. */
typedef struct {
    int tensor;
    bool stores;
    const Value *const *expressions;
    TileOp *const *tiles;
} Elements;

Elements elements_of(const TileOp *access);
/* Their addresses, and whether each is within the tensor. */
Transfers locate(Emitter *emitter, Elements elements, const Fragment *fragment);
void record_transfer(Emitter *emitter, const void *origin, Transfer transfer, const Layout *layout);
/* On a counter in the workspace, where `condition` holds; returns its old value. An `ordered` one
 * acquires and releases. */
Reg emit_atomic(Emitter *emitter, Reg condition, AtomicMode mode, bool ordered, Reg address,
                Reg operand);
/* `address` plus 4 * thread, for an atomic add by thread 0 alone. If ptxas saw one address in all
 * lanes, it would aggregate the warp's adds and wait for the result at once. */
Reg leader_address(Emitter *emitter, Reg address);
void await_dependency(Emitter *emitter, Dependency dependency);

/* loads.c, stores.c: `ops` are one access, and those that are joined to it. */

void emit_loads(Emitter *emitter, TileOp *const *ops, int count);
void emit_stores(Emitter *emitter, TileOp *const *ops, int count);
/* A load within an expression. */
Tile load_elements(Emitter *emitter, const Value *load, const Layout *layout);

/* shared.c */

typedef struct {
    Reg base;
    Type type;
    const SharedLayout *layout;
} View;

/* A buffer in shared memory; in a ring, that of the stage in hand. */
View view_of(Emitter *emitter, const TileOp *buffer);
Reg view_address(Emitter *emitter, const View *view, const Reg *coordinates);
Tile read_shared(Emitter *emitter, const TileOp *read);
void write_shared(Emitter *emitter, const TileOp *write);

/* workspace.c */

void declare_workspace_buffer(Emitter *emitter, const TileOp *alloc);
Tile read_workspace(Emitter *emitter, const TileOp *read);
void write_workspace(Emitter *emitter, const TileOp *write);

/* bins.c */

void zero_bins(Emitter *emitter, const TileOp *bins);
/* Leaves in `transfers` only the terms whose elements have no bin, and returns whether there is
 * one. */
Reg add_to_bins(Emitter *emitter, const TileOp *bins, Transfers *transfers, const Reg *terms);
void flush_bins(Emitter *emitter, const TileOp *bins);

/* copies.c */

void commit_copies_in(Emitter *emitter, const TileOp *commit);
/* The two halves of a copy through registers. */
Tile load_vectors(Emitter *emitter, const TileOp *copy);
void store_vectors(Emitter *emitter, const TileOp *write);
/* Gives the coordinates of box `number` of the tile in hand, and opens the scope of its corner. */
void box_open(Emitter *emitter, const Mirror *mirror, Reg number, Reg *coordinates);

/* copies_out.c */

void commit_copies_out(Emitter *emitter, const TileOp *commit);
/* Whether no box of the tile in hand starts before the tensor does. */
Reg boxes_start_within(Emitter *emitter, const Mirror *mirror);
/* The part of a tile that one round of TMA stores takes. */
Tile slab_of(Emitter *emitter, const Tile *tile, const Mirror *mirror, int round);

#endif
