/* What follows from a kernel's Schedule, and its invariants. */
#include "ir/schedule/kernel.h"

#include "ir/index/rewrite.h"
#include "ir/support/numbers.h"

const char *const policy_names[] = {"auto",    "cyclic",   "capacity",    "cluster_local",
                                    "minimax", "copacked", "stage_graph", NULL};
const char *const edge_names[] = {"inline", "registers", "shared", "workspace", "launch", NULL};
const char *const pipeline_names[] = {"auto",  "basic", "prefetch",    "double",
                                      "async", "tma",   "specialized", NULL};
const char *const reduce_names[] = {"auto",      "none", "sliced",        "all_at_once",
                                    "streaming", "tree", "second_kernel", NULL};

IndexSet mirror_indices(const Mirror *mirror) {
    IndexSet indices = 0;
    for (int d = 0; d < MAX_RANK && mirror->subscripts[d]; d++)
        indices |= mirror->subscripts[d]->free;
    return indices;
}

const char *role_lane(Arena *arena, int role) {
    return role == 0   ? "compute warps"
           : role == 1 ? "copy warps"
                       : arena_format(arena, "copy warps %d", role);
}

int part_state_bytes(Type type, IndexSet indices, const int *sizes) {
    return round_up((int)tile_elements(indices, sizes) * type_bytes(type), SWIZZLE_LINE);
}

int ctas_in_step(const TileScheduler *scheduler) {
    return scheduler->spread ? scheduler->spread_ctas : scheduler->paired ? 2 : 1;
}

int scheduler_slot_bytes(const TileScheduler *scheduler) {
    return scheduler->part_bytes *
           (scheduler->fetches_parts ? (int)scheduler->rules.last_inputs : scheduler->shared_slots);
}

const char *frame_fault(const KernelFrame *frame) {
    if (!frame->roles.count)
        return "there are no warps";
    for (size_t i = 0; i < frame->roles.count; i++) {
        int warps = frame->roles.items[i].warps;
        if (warps < 1 || (warps & (warps - 1)))
            return "a role's warps are no power of two";
    }
    for (const RingSchedule *ring = frame->rings.items;
         ring < frame->rings.items + frame->rings.count; ring++)
        if (ring->stages < 1 || ring->sub_buffers < 1 || ring->sub_buffers > MOST_SUB_BUFFERS ||
            ring->producer < 0 || ring->producer >= (int)frame->roles.count)
            return "a ring has no stage, or no role that fills it";
    const Chain *chain = &frame->scheduler.chain;
    if (chain->link_chunks &&
        (chain->link_chunks < 0 || chain->abreast < 1 || frame->roles.count > 1 ||
         chain->threads >= (unsigned)role_threads(frame, 0) || !frame->scheduler.ctas_per_sm))
        return "a chain has no links, or more than one role, or threads or a grid that it cannot "
               "have";
    const TileScheduler *scheduler = &frame->scheduler;
    if (scheduler->paired && scheduler->order.heavy)
        return "a pair's tiles go by only once";
    if (scheduler->spread &&
        (scheduler->spread_ctas < 2 || scheduler->paired || scheduler->order.tickets ||
         scheduler->on_host || !scheduler->ctas_per_sm || scheduler->rules.policy != POLICY_CYCLIC))
        return "a spread task needs a cluster to itself, and whole tiles round-robin on a "
               "persistent grid";
    if (scheduler->polls_parts && (!scheduler->plans_first || scheduler->compact.vector))
        return "polled parts need producers that plan first, and cannot be compact";
    if (scheduler->compact.vector &&
        (scheduler->on_host || scheduler->rules.policy != POLICY_CAPACITY))
        return "only stream-K with a device plan has a compact state";
    return NULL;
}

const char *pipelining_fault(const KernelFrame *frame, const Pipelining *pipelining) {
    bool specialized = pipelining->kind == PIPELINE_SPECIALIZED;
    if (pipelining->rings && !pipelining->kind)
        return "a loop has rings, but no kind of pipeline";
    if (!specialized && (pipelining->rings & (pipelining->rings - 1)))
        return "only a specialized pipeline can have several rings";
    FOR_EACH_RING (number, pipelining->rings) {
        const RingSchedule *ring = &frame->rings.items[number];
        if (specialized != (ring->producer > 0))
            return "a ring has a producer role if and only if its pipeline is specialized";
        if (ring->stages < 2 &&
            (pipelining->kind == PIPELINE_DOUBLE || pipelining->kind == PIPELINE_ASYNC))
            return "this pipeline needs two stages or more";
        /* A round frees the stage before its own, which it could never get without a second. */
        if (ring->stages < 2 && !ring->once && pipelining->overlap == OVERLAP_IN_FLIGHT)
            return "products in flight need two stages or more";
        if (!ring->once && pipelining->stagger >= ring->stages)
            return "a ring cannot hold the rounds by which its readers are staggered";
    }
    if (pipelining->stagger &&
        (pipelining->stagger < 0 || pipelining->overlap != OVERLAP_IN_FLIGHT ||
         role_threads(frame, 0) != 2 * GROUP_SIZE || frame->ping_pong))
        return "only two warpgroups with products in flight, and no ping-pong, can be staggered";
    return pipelining->overlap == OVERLAP_DEFERRED && !pipelining->peeled
               ? "only a peeled loop can defer products"
               : NULL;
}

bool interior_decides(const Interior *interior, const Value *test, bool *result) {
    for (const Value *rest = interior->facts; rest;) {
        const Value *fact = rest->op == OP_AND ? rest->operands[1] : rest;
        *result = fact->op != OP_NOT;
        if ((*result ? fact : fact->operands[0]) == test)
            return true;
        rest = rest->op == OP_AND ? rest->operands[0] : NULL;
    }
    return false;
}

const char *mirror_fault(const Mirror *mirror) {
    if (!(atom_info(mirror->atom)->spaces[0] & SPACE_BIT(SPACE_GLOBAL)) ||
        !(atom_info(mirror->atom)->spaces[1] & SPACE_BIT(SPACE_SHARED)))
        return "a buffer's atom copies nothing to shared memory";
    if (mirror->atom == ATOM_TMA ? !mirror->boxes.map.rank : mirror->vector_bytes < 1)
        return "a buffer lacks the tensor map or the vectors that its atom needs";
    return mirror->ring < 0 && (mirror->atom != ATOM_TMA || mirror->rounds < 1)
               ? "a buffer without a ring must be copied out by TMA, in one round or more"
               : NULL;
}

bool frame_holds_layout(const KernelFrame *frame, const Layout *layout, const int *sizes) {
    return layout_is_valid(layout, sizes) &&
           layout_thread_mask(layout, ~(IndexSet)0) < (unsigned)role_threads(frame, 0);
}

/* Whether the factor is one side of the product, or is cast to that. */
static bool is_factor(const Value *side, const Value *factor) {
    return side == factor || (side->op == OP_CAST && side->operands[0] == factor);
}

static const char *product_fault(const Value *sum, const ProductSchedule *product) {
    if (sum->op != OP_SUM || sum->operands[0]->op != OP_MULTIPLY)
        return "a value with an atom is no sum of products";
    const Value *const *sides = sum->operands[0]->operands;
    const Value *rows = product->factors[ROWS].value, *columns = product->factors[COLUMNS].value;
    if (!(is_factor(sides[0], rows) && is_factor(sides[1], columns)) &&
        !(is_factor(sides[1], rows) && is_factor(sides[0], columns)))
        return "a product has other factors than its value";
    const Fit *fit = &product->fit;
    return (fit->own[ROWS] | fit->own[COLUMNS] | fit->batch) != sum->free
               ? "a product's rows, columns and batch are not its value's indices"
               : NULL;
}

/* `value` is NULL if the program does not need the one with that id. */
static const char *value_fault(const Value *value, const ValueSchedule *schedule) {
    if (!value)
        return schedule->anchored || schedule->product
                   ? "a value with a layout is none that the program computes"
                   : NULL;
    if (schedule->product && product_fault(value, schedule->product))
        return product_fault(value, schedule->product);
    if (schedule->branches && value->op != OP_SELECT)
        return "a value that is no select branches";
    return !value->bound && (schedule->accumulates || !layout_equal(&schedule->input, &(Layout){0}))
               ? "a value that combines no elements accumulates, or has an input layout"
               : NULL;
}

static const char *access_fault(const NestSchedule *nest, const Mapping *mapping, size_t number,
                                int tensor, bool is_store) {
    if (number >= nest->access_count || mapping->accesses[number].tensor != tensor)
        return "its accesses are not the program's";
    int buffer = mapping->accesses[number].buffer;
    const Mirror *mirror = buffer < 0 ? NULL : &nest->buffers.items[buffer];
    return mirror && (mirror->tensor != tensor || (mirror->ring < 0) != is_store)
               ? "an access's buffer is of another tensor, or is copied the other way"
               : NULL;
}

/* The accesses are the program's loads in the order of their ids, and then its stores. */
static const char *program_fault(const NestSchedule *nest, const Mapping *mapping) {
    const Program *program = nest->tiles.program;
    ValueList live = values_live(program);
    if (live.count && live.items[live.count - 1]->id >= nest->value_count)
        return "the program has more values";
    const char *fault = NULL;
    size_t accesses = 0;
    for (size_t id = 0, next = 0; id < nest->value_count && !fault; id++) {
        const Value *value =
            next < live.count && live.items[next]->id == id ? live.items[next++] : NULL;
        fault = value_fault(value, &mapping->values[id]);
        if (!fault && value && value->op == OP_LOAD)
            fault = access_fault(nest, mapping, accesses++, value->ref, false);
    }
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count && !fault; k++)
            if (statement_writes(body->items[k]))
                fault = access_fault(nest, mapping, accesses++, body->items[k]->tensor, true);
    }
    return fault || accesses == nest->access_count ? fault : "its accesses are not the program's";
}

static bool is_fold(const Program *program, int stage) {
    return (size_t)stage < program->stages.count && program->stages.items[stage].kind == STAGE_FOLD;
}

static const char *mapping_fault(const KernelFrame *frame, const NestSchedule *nest,
                                 const Mapping *mapping) {
    for (const ValueSchedule *value = mapping->values; value < mapping->values + nest->value_count;
         value++) {
        if (!frame_holds_layout(frame, &value->layout, mapping->sizes) ||
            !frame_holds_layout(frame, &value->input, mapping->sizes))
            return "a value's layout does not fit its tile";
        if (value->product ? !atom_multiplies(frame->target, value->atom, value->product->fit.type)
                           : value->atom >= FIRST_TENSOR_ATOM)
            return "a value's atom cannot multiply its factors on this target";
        for (int side = 0; side < 2 && value->product; side++) {
            const FactorSchedule *factor = &value->product->factors[side];
            bool in_shared = value->product->fit.in_shared[side];
            if (!(atom_info(value->atom)->spaces[side] &
                  SPACE_BIT(in_shared ? SPACE_SHARED : SPACE_REGISTERS)) ||
                (in_shared && !factor->copied && !factor->staging))
                return "a factor is not where its atom reads it";
        }
    }
    for (size_t i = 0; i < nest->tiles.program->states.count; i++)
        if (!frame_holds_layout(frame, &mapping->states[i], mapping->sizes))
            return "a state's layout does not fit its tile";
    for (size_t i = 0; i < nest->access_count; i++)
        if (mapping->accesses[i].buffer >= (int)nest->buffers.count ||
            !frame_holds_layout(frame, &mapping->accesses[i].layout, mapping->sizes))
            return "an access has no such buffer, or a layout that does not fit its tile";
    return program_fault(nest, mapping);
}

static const char *nest_fault(const KernelFrame *frame, const NestSchedule *nest) {
    const Program *program = nest->tiles.program;
    RingSet filled = 0;
    for (size_t i = 0; i < nest->loops.count; i++) {
        const Value *reduction = nest->loops.items[i].reduction;
        if (reduction ? !op_is_reduction(reduction->op) && reduction->op != OP_LOAD
                      : !is_fold(program, nest->loops.items[i].stage))
            return "a loop is neither a fold's nor a reduction's";
        RingSet rings = nest->loops.items[i].pipelining.rings;
        if (rings >> frame->rings.count)
            return "a loop has a ring that does not exist";
        if (pipelining_fault(frame, &nest->loops.items[i].pipelining))
            return pipelining_fault(frame, &nest->loops.items[i].pipelining);
        filled |= rings;
    }
    for (const Mirror *buffer = nest->buffers.items;
         buffer < nest->buffers.items + nest->buffers.count; buffer++) {
        if (mirror_fault(buffer))
            return mirror_fault(buffer);
        if (buffer->ring < 0)
            continue;
        if (buffer->loop < SEVERAL_LOOPS || buffer->loop >= (int)nest->loops.count)
            return "a buffer has no such loop";
        RingSet rings =
            buffer->loop < 0 ? filled : nest->loops.items[buffer->loop].pipelining.rings;
        if (!(rings & RING_BIT(buffer->ring)))
            return "no loop fills a buffer's ring";
    }
    if (frame->scheduler.chain.link_chunks && (first_fold(program) < 0 || nest->split_stage >= 0))
        return "a chain has no fold, or one that is cut";
    if ((nest->split_stage >= 0) != (nest->slicings.count > 0))
        return "a fold is cut but not merged, or merged but not cut";
    if (nest->split_stage >= 0 && !(is_fold(program, nest->split_stage) &&
                                    fold_splits(&program->stages.items[nest->split_stage])))
        return "the stage that is cut is no fold with a merge";

    const char *fault = mapping_fault(frame, nest, &nest->mapping);
    for (size_t i = 0; i < nest->slicings.count && !fault; i++)
        fault = mapping_fault(frame, nest, &nest->slicings.items[i].mapping);
    return fault;
}

bool kernel_schedule_verify(const KernelSchedule *schedule, Diagnostics *diagnostics) {
    const char *fault = frame_fault(&schedule->frame);
    for (size_t i = 0; i < schedule->nests.count && !fault; i++)
        fault = nest_fault(&schedule->frame, &schedule->nests.items[i]);
    return !fault ||
           diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE, "the schedule is invalid: %s", fault);
}
