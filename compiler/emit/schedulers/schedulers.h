/* Tile schedulers: how a CTA finds its task tiles, and what becomes of those that are cut.
 *
 * Every role runs the same walk over the work items, and does its own part of each. */
#ifndef DFC_COMPILER_EMIT_SCHEDULERS_SCHEDULERS_H
#define DFC_COMPILER_EMIT_SCHEDULERS_SCHEDULERS_H

#include "compiler/emit/memory/rings.h"

/* More could never finish, and the bound keeps sums over them from overflowing. */
#define MOST_TASK_TILES ((int64_t)1 << 48)

static inline Reg equals(Emitter *emitter, Reg number, int64_t constant) {
    return int_equal(emitter->builder, number, int_constant(emitter->builder, constant));
}

static inline IndexSet folded_chunks(const Emitter *emitter) {
    return emitter->nest->folded | emitter->nest->beside;
}

/* schedulers.c */

/* Describes the grid in the kernel, and returns the most CTAs that it can have. */
int64_t describe_grid(Emitter *emitter);
/* The workspace and the barriers that the tile scheduler needs. */
void declare_scheduler(Emitter *emitter);
/* Runs all of this CTA's items, in the role in hand. */
void emit_items(Emitter *emitter, const TileOp *items);

/* items.c */

/* The task tiles that the indices in hand leave open, in row-major order. */
typedef struct {
    IndexSet tasks;
    Span spans[MAX_INDICES];
    Reg count;
} TileSpace;

/* The outer tasks are those that bound others. Each point of them has a group of task tiles. */
IndexSet outer_tasks(const Emitter *emitter);
IndexSet inner_tasks(const Emitter *emitter);

TileSpace *tile_space(Emitter *emitter, IndexSet tasks);
/* Opens the scope of task tile `number`, which must exist, and binds the resident axes whose ranges
 * are known by then. */
void task_tile_open(Emitter *emitter, const TileSpace *space, Reg number);

/* The same, by its number along each task. */
void task_tile_open_at(Emitter *emitter, const TileSpace *space, const Reg *digits);

/* The role's item for the nest in hand, or the one that prefetches; NULL if it has none. */
const TileOp *find_item(const Emitter *emitter, bool prefetch);
/* All the stages of the task tile in hand. */
void emit_whole_item(Emitter *emitter, Reg number);
/* The stages up to the end of the split fold, for these chunks. Where the cut `is_whole` the later
 * stages follow; elsewhere `keep_part` runs, with the part's state as the fold's final one. */
void emit_cut_item(Emitter *emitter, Reg number, Cut cut, Reg is_whole, PartKeeper *keep_part,
                   void *context);

/* round_robin.c, stream_k.c, cluster_local.c, dispatch.c: the tile schedulers. */

/* Gives whole task tiles round-robin to groups of `ctas` CTAs, and runs `item` for each. */
typedef void Item(Emitter *emitter, Reg number);
void walk_round_robin(Emitter *emitter, int ctas, Item *item);

void schedule_round_robin(Emitter *emitter);
void schedule_stream_k(Emitter *emitter);
void schedule_on_clusters(Emitter *emitter);
void dispatch_queue(Emitter *emitter);

/* The number of chunks of the split fold, in the task tile in hand. */
Reg chunks_in_hand(Emitter *emitter);
/* Clamps a cut to those chunks. It never moves a start to 0 from above, since the cut that starts
 * at 0 also runs the stages before the fold. */
Cut cut_within_range(Emitter *emitter, Reg first, Reg end);

/* line.c: task tiles end to end, each as long as a measure says. Each lane measures a run of tiles,
 * and every warp does so by itself, so that no barrier delays the first load. */

typedef Reg Measure(Emitter *emitter);

typedef struct {
    Reg run;          /* the tiles of each lane */
    Reg own, through; /* the length of this lane's, and of all up to its last */
    Reg total;
} Line;

typedef struct {
    Reg tile, position;
} Landmark;

/* The length of `count` tiles from `first`, as far as the space has them, which this lane adds up
 * by itself. All lanes give the same `count`. */
Reg run_length(Emitter *emitter, const TileSpace *space, Measure *measure, Reg first, Reg count);
Line line_measure(Emitter *emitter, const TileSpace *space, Measure *measure);
/* The first tile of the run that holds `position`, and where it starts. */
Landmark line_near(Emitter *emitter, const Line *line, Reg position);
Reg on_line(Emitter *emitter, Reg position);
Reg line_variable(Emitter *emitter, Reg initial);
void line_write(Emitter *emitter, Reg variable, Reg position);
/* A position on which all lanes agree. Told so, ptxas uses uniform registers. */
Reg line_uniform(Emitter *emitter, Reg position);

/* teams.c. Where there are no team tasks, or the grid does not suit them, it is one team. */

typedef struct {
    Reg count, ctas;                    /* the teams, and the CTAs of each */
    Reg first_cta, digits[MAX_INDICES]; /* of this CTA's */
} Team;

Team join_team(Emitter *emitter);
TileSpace *first_team_tiles(Emitter *emitter, IndexSet tasks);
/* The number within its group of the tile that the team has where the first has tile `place`. */
Reg tile_of_team(Emitter *emitter, const Team *team, Reg place);
/* Whether `count` equal groups of CTAs leave at most an eighth of the grid idle. */
Reg divides_grid(Emitter *emitter, Reg count);

/* stage_graph.c */
void declare_stage_graph(Emitter *emitter);
void schedule_stage_graph(Emitter *emitter);

/* chain.c, look_back.c: the tile scheduler that hands out links, and how those pass their states
 * on. */

void declare_chain(Emitter *emitter);
void schedule_chain(Emitter *emitter);

/* One thread's elements of what a run of links does to the states. */
typedef struct Summary Summary;
struct Summary {
    int count;
    const Type *types;
    Reg *elements;
    /* Makes `left` that of both runs. It must use no other thread's, unless Chain.threads is 0. */
    void (*combine)(Emitter *emitter, const Summary *summary, Reg *left, const Reg *right);
    const void *context;
};

Reg is_first_link(Emitter *emitter);
/* Publishes the summary of the link in hand, and returns the elements for all before it; in the
 * first link, anything. The order of the combinations depends only on the link's number. */
Reg *look_back(Emitter *emitter, const Summary *own, const TileOp *scratch);
void emit_chain(Emitter *emitter, const TileOp *op);

/* tickets.c: an atomic work counter, which numbers items in the order that CTAs ask for them. */

enum { TICKET_BYTES = 32 }; /* at the start of the counters */

/* All the threads of all roles get the same number. */
Reg draw_ticket(Emitter *emitter);
/* For the consumers, after their last draw: the last to get here resets the counter. Returns
 * whether this thread is the one that does. */
Reg return_tickets(Emitter *emitter);

/* parts.c: a part is the split fold's state in a slot of memory. */

/* Hands the states to Emitter.keep_part. */
void emit_send(Emitter *emitter, const TileOp *send);
Location merge_location(const Emitter *emitter);
/* Stores the part in hand by `opcode`, T_STORE_GLOBAL or the like. */
void store_part(Emitter *emitter, Opcode opcode, Reg slot);

/* The parts of one task tile, in order. */
typedef struct Parts Parts;

/* A slot that their merge may go to. It may be one of theirs. */
typedef struct {
    Opcode store;
    Reg slot, wanted;
} Onward;

struct Parts {
    Opcode load;
    Reg count;
    Reg (*slot)(Emitter *emitter, const Parts *parts, Reg number);
    void *context;
    int onward_count;
    Onward onward[2];
    int fewest; /* that `count` can be; or 0 */
};

/* Merges the task tile in hand slice by slice, and runs the later stages on each slice that is not
 * wanted onward. This CTA takes every `participants`th slice from `rank`. The bits depend only on
 * the parts. */
void finish_slices(Emitter *emitter, const Parts *parts, Reg rank, Reg participants);
/* The same, between counter_await and counter_leave. */
typedef struct ArrivalCounter ArrivalCounter;
void await_and_finish_slices(Emitter *emitter, const Parts *parts, ArrivalCounter *arrivals);

/* fix_up.c */

/* A task tile whose parts were folded by consecutive CTAs. Its number has its group's as the lowest
 * digit. */
typedef struct {
    Reg tile, first_cta, parts;
} Split;

/* The merges that a CTA has a part in: of the tile that it started in, and of the one it ended in.
 * Both members are variables. */
typedef struct {
    Reg splits;  /* each word of the two is in a lane of its own, which spares the fold's registers
                  */
    Reg started; /* as read_started left it; 0 in a role that does not ask between its items */
} PendingMerges;

void declare_sliced_merge(Emitter *emitter);
/* Whether the role in hand arrives at the merges' counters. With polled parts that is a producer,
 * which does it while the last chunks are folded. */
bool arrives_for_cta(const Emitter *emitter);
/* Before the CTA's first item, and well after count_as_started. */
PendingMerges pending_open(Emitter *emitter);
void add_pending(Emitter *emitter, const PendingMerges *pending, const Split *split);
/* Stores the part, and notes its merge. */
void publish_part(Emitter *emitter, const PendingMerges *pending, const Split *split);
/* After the role's last item: takes the CTA's share of the merges, and of the later stages. */
void finish_pending(Emitter *emitter, const PendingMerges *pending);

/* fixed_splits.c: under batch_invariant a task tile falls into pieces that its own length decides.
 */

/* Folds the pieces that start within the cut, of the task tile in hand. */
void emit_pieces(Emitter *emitter, const PendingMerges *pending, Split *split, Cut cut,
                 Reg is_whole);
Parts pieces_in_hand(Emitter *emitter, Split *split);

/* shared_slots.c: room for parts in shared memory. Slot 0 is the one that a cluster reads. */

Reg shared_slot(Emitter *emitter, Reg number);
Reg slot_of_rank(Emitter *emitter, Reg rank);
void store_shared_part(Emitter *emitter);
/* Every role must pass it. */
void emit_cluster_barrier(Emitter *emitter);

#endif
