/* Hands out the links of a chain by tickets. A link waits only for earlier tickets, which CTAs that
 * are running hold, so no launch can hang on a GPU that it shares.
 *
 * A slot of the ring must not be overwritten while a slow link has yet to read it. So tickets fall
 * into epochs, and a link starts only once all epochs but the one before its own have ended. Two
 * counters, for the even epochs and the odd ones, count the links that have. */
#include "compiler/emit/schedulers/chain.h"

/* The two counters have a line of the cache to themselves. */
enum { ENDED_OFFSET = 128, RINGS_OFFSET = 256 };
/* An epoch has this many tickets for each CTA, so that a link seldom waits for one. */
enum { EPOCH_PER_CTA = 2, SLOTS_PER_CTA = 2 * EPOCH_PER_CTA };

typedef struct {
    Reg ticket;   /* variables: the latest that this CTA has drawn, */
    Reg passed;   /* the tickets of the outer tasks before those in hand, */
    Reg ended[2]; /* and the counters, as the first thread last saw them */
} Walk;

/* How many tickets back a link may read. */
static int reach(const Chain *chain) {
    return chain_window(chain) * chain->abreast;
}

/* Its size follows when the look-backs are known. */
void declare_chain(Emitter *emitter) {
    emitter->counters =
        add_region(emitter, (Region){REGION_COUNTERS, "links of a chain", .tensor = -1});
}

static void size_region(Emitter *emitter) {
    int64_t bytes = 0;
    for (size_t i = 0; i < emitter->link->slot_bytes.count; i++)
        bytes += emitter->link->slot_bytes.items[i];
    Region *region = emitter->kernel->regions.items;
    region->bytes =
        value_integer(emitter->program, RINGS_OFFSET + bytes * reach(&emitter->scheduler->chain));
    region->bytes_per_cta = value_integer(emitter->program, bytes * SLOTS_PER_CTA);
}

Reg ring_address(Emitter *emitter, size_t number) {
    Builder *builder = emitter->builder;
    int64_t earlier = 0;
    for (size_t i = 0; i < number; i++)
        earlier += emitter->link->slot_bytes.items[i];
    return int_add(builder, int_offset(builder, emitter->counters, RINGS_OFFSET),
                   int_scale(builder, emitter->link->slots, earlier));
}

Reg load_pair(Emitter *emitter, Reg condition, Reg address) {
    return emit(emitter->builder, REG_I32,
                &(Instruction){T_LOAD_GLOBAL, .mode = LOAD_RELAXED, .immediate = TAGGED_BYTES,
                               .result_count = 2,
                               OPERANDS(condition, int_as(emitter->builder, address, REG_I64))});
}

static Reg epoch_length(Emitter *emitter) {
    return int_scale(emitter->builder, emitter->cta_count, EPOCH_PER_CTA);
}

static Reg ended_address(Emitter *emitter) {
    return int_offset(emitter->builder, emitter->counters, ENDED_OFFSET);
}

static void read_ended(Emitter *emitter, const Walk *walk) {
    Reg pair = load_pair(emitter, thread_leads(emitter), ended_address(emitter));
    for (Reg parity = 0; parity < 2; parity++)
        emit_write(emitter->builder, walk->ended[parity], pair + parity);
}

static Reg has_ended_epochs(Emitter *emitter, const Reg *ended, Reg epoch) {
    Builder *builder = emitter->builder;
    Reg enough = emit_bool(builder, true);
    for (int parity = 0; parity < 2; parity++) {
        Reg epochs =
            int_divide(builder, int_offset(builder, epoch, -parity), int_constant(builder, 2));
        enough =
            emit_and(builder, enough,
                     int_less_equal(builder, int_multiply(builder, epochs, epoch_length(emitter)),
                                    ended[parity]));
    }
    return enough;
}

static Reg has_ended_all(Emitter *emitter, const Reg *ended, Reg links) {
    return int_equal(emitter->builder, int_add(emitter->builder, ended[0], ended[1]), links);
}

/* Holds the CTA until the counters pass a test. */
static void await_ends(Emitter *emitter, const Walk *walk,
                       Reg (*test)(Emitter *emitter, const Reg *ended, Reg argument),
                       Reg argument) {
    Builder *builder = emitter->builder;
    Reg leads = thread_leads(emitter);
    branch_open(emitter);
    block_open(builder);
    Reg ended[] = {emit_read(builder, walk->ended[0]), emit_read(builder, walk->ended[1])};
    emit_break_if(builder, test(emitter, ended, argument));
    read_ended(emitter, walk);
    emit_loop(builder, block_close(builder));
    branch_close(emitter, leads);
    emit_barrier(emitter);
}

/* The counters are read beside the draw, which hides that round trip. */
static void end_link(Emitter *emitter, const Walk *walk, Reg epoch) {
    Builder *builder = emitter->builder;
    Reg counter = int_add(builder, ended_address(emitter),
                          int_scale(builder, integer_digit(builder, epoch, 1, 2), 4));
    emit_barrier(emitter);
    EMIT_EFFECT(
        emitter, T_REDUCE_ADD, .element = TYPE_I32,
        OPERANDS(thread_leads(emitter), int_as(builder, counter, REG_I64), emit_i32(builder, 1)));
    read_ended(emitter, walk);
    emit_write(builder, walk->ticket, draw_ticket(emitter));
}

static Reg as_count(Emitter *emitter, Reg number) {
    Builder *builder = emitter->builder;
    Reg narrow = emit_variable(builder, int_as(builder, number, REG_I32));
    return int_assume(builder, emit_read(builder, narrow), (Facts){0, MOST_COUNTED, 1});
}

/* Task tiles go `abreast` at a time, and the links of those in turn. */
static void run_link(Emitter *emitter, const TileSpace *space, Reg chunks, Reg links, Reg place) {
    Builder *builder = emitter->builder;
    const Chain *chain = &emitter->scheduler->chain;
    Link *link = emitter->link;
    Reg abreast = int_constant(builder, chain->abreast);
    Reg first_tile = int_scale(
        builder, int_divide(builder, int_divide(builder, place, links), abreast), chain->abreast);
    link->stride =
        int_max(builder, int_min(builder, int_subtract(builder, space->count, first_tile), abreast),
                int_constant(builder, 1));
    place =
        as_count(emitter, int_subtract(builder, place, int_multiply(builder, first_tile, links)));
    link->number = int_min(builder, int_divide(builder, place, link->stride),
                           int_constant(builder, int_facts(builder, links).high - 1));
    Reg tile = int_add(builder, first_tile, int_modulo(builder, place, link->stride));
    task_tile_open(emitter, space, tile);
    Reg first = int_scale(builder, link->number, chain->link_chunks);
    Cut cut = {first, int_min(builder, int_offset(builder, first, chain->link_chunks), chunks)};
    link->is_last = int_equal(builder, link->number, int_offset(builder, links, -1));
    emit_cut_item(emitter, tile, cut, link->is_last, NULL, NULL);
    scope_close(emitter);
}

/* The task tiles that the outer tasks in hand leave open. An empty range has one link. */
static void walk_links(Emitter *emitter, IndexSet inner, const Walk *walk) {
    Builder *builder = emitter->builder;
    const TileSpace *space = tile_space(emitter, inner);
    Reg chunks = chunks_in_hand(emitter), most = int_constant(builder, MOST_COUNTED + 1);
    Reg links = int_max(builder,
                        int_divide_up(builder, chunks,
                                      int_constant(builder, emitter->scheduler->chain.link_chunks)),
                        int_constant(builder, 1));
    Reg first = int_assume(builder, emit_read(builder, walk->passed), (Facts){0, MOST_COUNTED, 1});
    Reg end =
        int_add(builder, first, int_multiply(builder, int_min(builder, space->count, most), links));
    limit_count(emitter, COUNTED_TICKETS, end, NULL);
    end = as_count(emitter, end);

    block_open(builder);
    scope_open(emitter, 0);
    emit_break_if(builder, int_less_equal(builder, end, emit_read(builder, walk->ticket)));
    Reg ticket = emitter->link->ticket =
        int_assume(builder, emit_read(builder, walk->ticket), (Facts){0, MOST_COUNTED, 1});
    Reg epoch = int_divide(builder, ticket, epoch_length(emitter));
    await_ends(emitter, walk, has_ended_epochs, epoch);
    run_link(emitter, space, chunks, links,
             as_count(emitter, int_subtract(builder, ticket, first)));
    end_link(emitter, walk, epoch);
    scope_close(emitter);
    emit_loop(builder, block_close(builder));
    emit_write(builder, walk->passed, end);
}

/* The tasks that a range depends on are walked one by one. */
static void walk_tasks(Emitter *emitter, IndexSet outer, IndexSet inner, const Walk *walk) {
    Builder *builder = emitter->builder;
    if (!outer) {
        walk_links(emitter, inner, walk);
        return;
    }
    int task = index_after(outer, -1);
    Span span = index_span(emitter, task);
    Loop loop = loop_open(emitter, int_constant(builder, 0), span.count, int_constant(builder, 1),
                          INDEX_BIT(task));
    bind_tile(emitter, task, &span, loop.counter);
    walk_tasks(emitter, outer & ~INDEX_BIT(task), inner, walk);
    loop_close(emitter, &loop);
}

static void zero_pair(Emitter *emitter, Reg condition, Reg address) {
    Reg zero = emit_i32(emitter->builder, 0);
    EMIT_EFFECT(emitter, T_STORE_GLOBAL, .immediate = TAGGED_BYTES,
                OPERANDS(condition, int_as(emitter->builder, address, REG_I64), zero, zero));
}

/* Leaves all counters zero. A CTA that has drawn past the end may wait for all links, since each
 * belongs to one that is running. Then it clears its share of the rings, if it has one. */
static void clean_up(Emitter *emitter, const Walk *walk) {
    Builder *builder = emitter->builder;
    const Link *link = emitter->link;
    Reg links = as_count(emitter, emit_read(builder, walk->passed));
    Reg used = int_min(builder, links, link->slots);
    int threads = computing_threads(emitter), widest = 0;
    for (size_t i = 0; i < link->slot_bytes.count; i++)
        widest = greatest(widest, link->slot_bytes.items[i] / TAGGED_BYTES);
    Reg share = int_scale(builder, emitter->cta, threads);
    Reg has_share = int_less(builder, share, int_scale(builder, used, widest));
    branch_open(emitter);
    await_ends(emitter, walk, has_ended_all, links);
    branch_close(emitter, has_share);
    zero_pair(emitter, return_tickets(emitter), ended_address(emitter));
    for (size_t i = 0; i < link->slot_bytes.count; i++) {
        Reg ring = ring_address(emitter, i);
        Loop loop = loop_open(emitter, int_add(builder, share, emitter->thread),
                              int_scale(builder, used, link->slot_bytes.items[i] / TAGGED_BYTES),
                              int_scale(builder, emitter->cta_count, threads), 0);
        zero_pair(emitter, emit_bool(builder, true),
                  int_add(builder, ring, int_scale(builder, loop.counter, TAGGED_BYTES)));
        loop_close(emitter, &loop);
    }
}

void schedule_chain(Emitter *emitter) {
    Builder *builder = emitter->builder;
    IndexSet tasks = emitter->scheduler->tasks;
    IndexSet outer = bounds_indices(emitter->program, tasks | folded_chunks(emitter));
    emitter->link = ARENA_NEW(emitter->arena, Link);
    emitter->link->slots =
        int_offset(builder, int_scale(builder, emitter->cta_count, SLOTS_PER_CTA),
                   reach(&emitter->scheduler->chain));
    Reg zero = emit_i32(builder, 0);
    Walk walk = {emit_variable(builder, draw_ticket(emitter)),
                 emit_variable(builder, zero),
                 {emit_variable(builder, zero), emit_variable(builder, zero)}};
    walk_tasks(emitter, outer, tasks & ~outer, &walk);
    clean_up(emitter, &walk);
    size_region(emitter);
}
