/* The thread level: carries out a sketch, as thread IR.
 *
 * Emission is driven by demand. A statement asks for its value as a tile in some layout, that value
 * asks for its operands, and so on down to the loads. A scope says which tile of each index is in
 * hand; a tile once made is reused for as long as nothing that it depends on is bound anew. */
#ifndef DFC_COMPILER_LOWER_THREAD_EMITTER_H
#define DFC_COMPILER_LOWER_THREAD_EMITTER_H

#include "compiler/scalar/scalar.h"
#include "compiler/search/stages/graph.h"

/* One thread's elements of a value. */
typedef struct {
    Fragment fragment;
    Reg *elements;
} Tile;

typedef struct Scope Scope;

struct Scope {
    Scope *parent;
    Block *block;
    IndexSet binds; /* the indices whose tile this scope chooses */
    bool steps;     /* it is one chunk or one merge: transient values end with it */
    bool closed_in; /* it may not run at all, so nothing is computed ahead of it */
    bool fed;       /* it is one tile of the deep product's axis, whose stage is in hand */
    bool ended;
    Reg round; /* for the loop over an axis or a fold: which of its tiles this is */
    const struct Chunks *stepped; /* if it is a step of a fold with `step: 1` */

    int sizes[MAX_INDICES];
    Reg bases[MAX_INDICES];
    IndexSet inside; /* the tiles known to lie within every task's range */
};

/* How an access came out, for the artifact. */
typedef enum { NARROWED_BY_NOTHING, NARROWED_BY_ALIGNMENT, NARROWED_BY_BOUNDS } Narrowing;

typedef struct {
    int bytes; /* of its narrowest instruction; 0 if there is none */
    bool by_matrix, by_descriptor, by_shuffle;
    bool tried; /* the kernel tests whether its vectors are whole and aligned */
    Narrowing narrowing;
    int most_bytes;
    Layout layout;
} Transfer;

typedef struct {
    Tile tiles[STATE_FINAL + 1]; /* by StateVersion */
    /* A state in memory has two banks, and a step writes the one that it does not read. */
    Reg memory, bank_bytes, bank;
} StateStorage;

/* A place in a ring. */
typedef struct {
    Reg stage_variable, phase_variable;
    Reg stage;    /* the one in hand */
    bool touched; /* some thread loads from the stages itself */
    Reg fresh;    /* a variable: whether no stage has been used yet */
} Cursor;

typedef struct Mark Mark;

typedef struct {
    Reg buffer, capacity;
    Reg slots; /* this role's */
    Reg count; /* a variable: the slices so far */
    Reg muted; /* where this holds, the program's ranges are another CTA's to mark */
    LIST(Mark) marks;
} Tracer;

typedef struct Memo Memo;
typedef struct Pace Pace;

/* A counter in the workspace, and the value that it must reach. */
typedef struct {
    Reg address, wanted;
} Dependency;

typedef struct Emitter {
    Arena *arena;
    Builder *builder;
    const Sketch *sketch;
    Program *program;
    Kernel *kernel;
    const Tiling *tiling; /* the sketch's, or its merge's */

    Reg *tensors, *readable, *symbols; /* `readable` is a tensor's snapshot, if it has one */
    Reg shared, cta, cta_count;
    Reg thread;     /* within the role */
    Reg warp;       /* within the CTA, and known to be the same in all lanes */
    bool producing; /* the role is the producers' */
    bool copying;   /* any role is working out a copy */

    Scope *scope;
    Memo **memos; /* by value id */
    StateStorage *states;
    Cursor reading[RING_COUNT], filling[RING_COUNT];
    const Scope **staged; /* by value id, then side: where a factor was last staged */
    Tracer tracer;
    Pace *pace; /* or NULL */

    /* In a stage graph, the kernel's frame has an emitter, and each phase has its own. */
    struct Emitter **phases;
    const Reg *tile_starts; /* by task: of the task tile whose slot is in hand */
    Dependency dependency;  /* for the reading of that slot */

    /* Of the CTAs that have all merged one task tile, and share the rounds of its stores; or 0. */
    Reg sharer, sharers;

    Reg counters, slots;   /* the regions of a split fold */
    Reg *maps;             /* by access: its tensor map */
    Digit matrix_order[2]; /* the order in which the product in hand wants an operand's words */

    int scratch_bytes;
    Transfer *transfers; /* by access */
} Emitter;

/* kernel.c */

/* Starts the kernel's code with its arguments, and what is known of them. */
Emitter *emitter_create(const Sketch *sketch, Kernel *kernel);
/* Between these, a phase goes on with the code of the frame's role. */
void phase_enter(Emitter *phase, const Emitter *frame);
void phase_leave(Emitter *phase, Emitter *frame);
Reg add_parameter(Emitter *emitter, ParameterKind kind, int ref);
/* Both return its address. */
Reg add_map(Emitter *emitter, const TensorMap *map);
Reg add_region(Emitter *emitter, Region region);
void emit_kernel(Emitter *emitter);

/* control.c */

Scope *scope_open(Emitter *emitter, IndexSet binds);
void scope_close(Emitter *emitter);
/* A scope at one place in the tile: `offsets`, by index, are from the tile's start. */
void point_open(Emitter *emitter, IndexSet indices, const Reg *offsets);

/* What is emitted between these runs only where the condition holds. */
void branch_open(Emitter *emitter);
void branch_close(Emitter *emitter, Reg condition);

typedef struct {
    Reg variable, counter, step;
} Loop;

/* Opens a scope that runs for counter = from, from + step, ... below `to`. */
Loop loop_open(Emitter *emitter, Reg from, Reg to, Reg step, IndexSet binds);
void loop_close(Emitter *emitter, const Loop *loop);

/* The tiles of an index that cover the ranges of all tasks in hand. */
typedef struct {
    Reg low, high;
    Reg origin, count;
} Span;

Span index_span(Emitter *emitter, int index);
/* Makes tile `number` of the span the one in hand, in the innermost scope. */
void bind_tile(Emitter *emitter, int index, const Span *span, Reg number);

/* The digits of `number` in a row-major order of `indices`, each below its count. */
void split_number(Emitter *emitter, Reg number, IndexSet indices, const Reg *counts, Reg *digits);

/* Loops over all tiles of those of `axes` that are looped. */
typedef struct {
    int depth;
    Loop *loops;
} Nest;

Nest nest_open(Emitter *emitter, IndexSet axes);
/* The same, but of the longest loop only the rounds `first`, `first + step` and so on. */
Nest nest_open_share(Emitter *emitter, IndexSet axes, Reg first, Reg step);
void nest_close(Emitter *emitter, const Nest *nest);

/* A tile in variables, to outlive a scope. */
typedef struct {
    Tile variables;
    Type type;
} Carried;

Carried carried_create(Emitter *emitter, Type type, const Tile *initial);
Tile carried_read(Emitter *emitter, const Carried *carried);
void carried_write(Emitter *emitter, const Carried *carried, const Tile *tile);

/* An integer that grows with the tasks, at the first task in hand or the last. */
Reg emit_at_corner(Emitter *emitter, const Value *value, bool last);
/* The same for each of the tasks that are `kept`. */
Tile emit_along_edge(Emitter *emitter, const Value *value, bool last, const Layout *layout,
                     IndexSet kept);

/* An instruction that has no results. */
#define EMIT_EFFECT(emitter, ...)                                                                  \
    emit((emitter)->builder, REG_BOOL, &(Instruction){.opcode = __VA_ARGS__})

/* Waits for all threads that compute. */
void emit_barrier(Emitter *emitter);

/* values.c */

Tile tile_create(Emitter *emitter, const Layout *layout, IndexSet indices);
Tile tile_filled(Emitter *emitter, const Layout *layout, IndexSet indices, Reg element);
Reg tile_at(const Tile *tile, const Point *point);

Tile emit_tile(Emitter *emitter, const Value *value, const Layout *layout);
/* The same, repeated along those of `indices` that the value lacks. */
Tile emit_spread(Emitter *emitter, const Value *value, const Layout *layout, IndexSet indices);
/* A value whose tile is one element. */
Reg emit_single(Emitter *emitter, const Value *value);
/* Whether each element is within the range of `index`. */
Tile emit_inside(Emitter *emitter, int index, const Layout *layout);
/* Whether each element is within the ranges of `indices`. */
Tile emit_mask(Emitter *emitter, IndexSet indices, const Layout *layout);

/* Makes `tile` the value's, from here to the end of the scope. */
Tile remember_tile(Emitter *emitter, const Value *value, Tile tile);

/* The outermost scope in which `value` is the same as here. */
Scope *home_of(const Emitter *emitter, const Value *value);
/* Moves the cursor, and returns where it was. */
Scope *move_to(Emitter *emitter, Scope *scope);

/* number / weight % count */
Reg integer_digit(Builder *builder, Reg number, int weight, int count);
/* `count` bits of the thread's number, from bit `first`. */
Reg thread_bits(Emitter *emitter, int first, int count);
/* This thread's coordinates for a register at `point`, by index, from the tile's start. */
void thread_coordinates(Emitter *emitter, const Layout *layout, IndexSet indices,
                        const Point *point, Reg *coordinates);
/* Whether this is the role's first thread. */
Reg thread_leads(Emitter *emitter);
/* Whether this is the first of the threads that hold the same elements. */
Reg thread_owns(Emitter *emitter, const Fragment *fragment);

/* vectors.c */

/* Element by element; those that turn out to be aligned neighbours move together. */
typedef struct {
    Opcode opcode;
    int mode;
    Type type;
    int count;
    Reg *addresses, *conditions;
    /* A vector that cannot be proved is worth a test and a branch from this width on; or 0. */
    int least_tried_bytes;
} Transfers;

Transfers transfers_create(Emitter *emitter, Opcode opcode, Type type, int count);
/* Loads into `elements`, with zeros where a condition fails, or stores from them. */
Transfer emit_transfers(Emitter *emitter, const Transfers *transfers, Reg *elements);
/* The same for several of one kind, whose elements may share vectors. */
Transfer emit_joint_transfers(Emitter *emitter, const Transfers *parts, const Tile *tiles,
                              int count);

/* ahead.c */

/* Whether the scope in hand is a step, and what `load` reads in later ones is known now. */
bool can_load_ahead(const Emitter *emitter, const Value *load);
Tile load_ahead(Emitter *emitter, const Value *load, const Layout *layout);

/* lookup.c */

bool can_look_up(const Emitter *emitter, const Access *access, const Layout *layout);
Tile look_up(Emitter *emitter, const Access *access, const Layout *layout);

/* global.c */

/* The addresses of an access's elements, and whether each is within the tensor. */
Transfers locate(Emitter *emitter, const Access *access, Reg base, const Fragment *fragment);
/* Of all the places that an access is emitted in, the artifact tells of the first. */
void record_transfer(Emitter *emitter, const Access *access, Transfer transfer,
                     const Layout *layout);

/* On a counter in the workspace, where `condition` holds; returns its old value. An `ordered` one
 * acquires and releases. */
Reg emit_atomic(Emitter *emitter, Reg condition, AtomicMode mode, bool ordered, Reg address,
                Reg operand);

/* `address`, for an addition by the first thread alone. Where ptxas sees that all lanes have one
 * address, it adds them up first and then waits for the result at once. */
Reg leader_address(Emitter *emitter, Reg address);
void await_dependency(Emitter *emitter, Dependency dependency);

/* loads.c */

/* From the tensor itself, in the scope in hand. */
Tile load_directly(Emitter *emitter, const Value *load, const Layout *layout);
Tile emit_load(Emitter *emitter, const Value *load, const Layout *layout);

/* staging.c */

/* Whether the access passes through shared memory, in the scope in hand. */
bool is_staged_here(const Emitter *emitter, const Access *access);
Tile load_staged(Emitter *emitter, const Access *access, const Layout *layout);
/* Makes the tiles of all staged loads under a blocked product, which must lie side by side. */
void stage_factors(Emitter *emitter, const Value *sum, const Layout *layout);
/* The values, in the layout that the store coalesces in. */
Tile stage_for_store(Emitter *emitter, const Access *access, const Tile *values);

/* stores.c */

typedef struct {
    const Statement *statement;
    Tile values;
    Transfers transfers; /* unless it leaves by the copy engine */
} PreparedStore;

/* All that a writing statement reads is read by the first; the second only writes. */
PreparedStore prepare_store(Emitter *emitter, const Statement *statement);
void emit_store(Emitter *emitter, PreparedStore *store);
/* Those that are interleaved go together. */
void emit_stores(Emitter *emitter, PreparedStore *stores, size_t count);

/* shared.c */

typedef struct {
    Reg base;
    Type type;
    SharedLayout layout;
} View;

Reg view_address(Emitter *emitter, const View *view, const Reg *coordinates);
/* The same, for an offset from before the swizzle. */
Reg swizzled_address(Emitter *emitter, const View *view, Reg offset);
void view_write(Emitter *emitter, const View *view, const Tile *tile);
Transfer view_read(Emitter *emitter, const View *view, Tile *tile);
/* The space that all exchanges share, once the last one's readers are done. */
Reg claim_scratch(Emitter *emitter, int bytes);

/* exchange.c */

Tile convert_layout(Emitter *emitter, const Tile *tile, Type type, const Layout *layout);
Tile emit_reindex(Emitter *emitter, const Value *value, const Layout *layout);
Reg shuffle(Emitter *emitter, Type type, Reg element, ShuffleMode mode, Reg lane);
/* The `elements` of all threads that differ from this one only in the warp bits of `mask`, in
 * order. */
Reg **gather_across_warps(Emitter *emitter, Reg *elements, int count, Type type, unsigned mask);

/* reduce.c, scan.c: both give their natural layout. */

Tile emit_reduction(Emitter *emitter, const Value *value);
Tile emit_scan(Emitter *emitter, const Value *value);
/* A reduction's two halves, and the start that counts a tile only once across the threads. */
Tile reduce_within_threads(Emitter *emitter, const Value *value, const Tile *start);
Tile reduce_across_threads(Emitter *emitter, const Value *value, Tile tile);
void keep_in_first_thread(Emitter *emitter, const Value *value, Tile *tile);

/* short_rows.c: what reduces or stores along Sketch.short_rows. */

Tile reduce_short_rows(Emitter *emitter, const Value *value);
void store_short_rows(Emitter *emitter, const StatementList *statements);

/* products/product.c */

/* A contraction on tensor cores, plus `addend` unless that is NULL, in its natural layout. */
Tile emit_product(Emitter *emitter, const Value *value, const Value *addend);

/* trace.c: all of it emits nothing without --trace. */

/* What a slice says besides its times. Any of them may be no register. */
typedef struct {
    Reg payload;
    Reg from, to; /* a range of the folded axis */
} SliceFacts;

/* Around a role's code. */
void trace_enter(Emitter *emitter);
void trace_leave(Emitter *emitter);
/* The part of trace_enter that depends on the program. */
void trace_find_marks(Emitter *emitter);
/* The time at which a slice begins. */
Reg trace_now(Emitter *emitter);
/* Ends a slice of one of the compiler's own phases. */
void trace_phase(Emitter *emitter, const char *name, Reg began, SliceFacts facts);
/* Carries out a statement's part in the program's own ranges. */
void trace_statement(Emitter *emitter, const Statement *statement);

/* stages.c */

void emit_statements(Emitter *emitter, const StatementList *body);
void emit_stages(Emitter *emitter, int first, int end);

/* counts.c */

/* The tiles of these indices, up to 2^31 - 1, as a value of the kernel's program. It is NULL unless
 * sizes and scalars decide it. */
const Value *tiles_at_launch(const Emitter *emitter, IndexSet indices);
/* Fails a launch in which `count` is above MOST_COUNTED. `at_launch` is the same, or NULL. */
void limit_count(Emitter *emitter, Counted what, Reg count, const Value *at_launch);

/* chunks.c */

/* Some chunks of a fold, counted from the start of its span. Zeroed, it is all of them. */
typedef struct {
    Reg first, end;
} Cut;

typedef struct Chunks {
    IndexSet indices;
    Span spans[MAX_INDICES];
    Reg first, end;
} Chunks;

const Chunks *chunks_of(Emitter *emitter, const Stage *fold, Cut cut);
/* Opens the scope of one chunk. */
void chunk_open(Emitter *emitter, const Chunks *chunks, Reg number);

/* For a loop that takes every chunk in order. It counts along each index, where finding a chunk's
 * place from its number would take divisions that hold up the copies and the products. */
typedef struct {
    const Chunks *chunks;
    Reg *digits; /* variables, by index; NULL if all divisors are constants */
} Odometer;

Odometer odometer_start(Emitter *emitter, const Chunks *chunks);
/* As chunk_open, for the next chunk. */
void odometer_open(Emitter *emitter, const Odometer *odometer, Reg number);

/* The chunks that lie within the range of every task in hand. */
Cut interior_chunks(Emitter *emitter, const Chunks *chunks);

/* fold.c: leaves the states' STATE_FINAL tiles. */

void emit_fold(Emitter *emitter, int number, Cut cut);

/* memory_state.c */

void declare_memory_states(Emitter *emitter);
Tile load_memory_state(Emitter *emitter, int state, const Layout *layout);
void store_memory_state(Emitter *emitter, int state, const Value *value, Reg bank);

#endif
