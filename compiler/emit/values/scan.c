/* Scans, in two sweeps over the digits of the axis. Going up, the steps of neighbouring blocks are
 * composed: within a thread's registers, across lanes, across warps. Going down, each block hands
 * the state at its start to its parts. Threads that hold the same element agree on its bits. */
#include "compiler/emit/emitter.h"

enum { TERM = SCAN_TERM, DECAY = SCAN_DECAY, RESET = SCAN_RESET, STEP_PARTS };

/* What a run of elements does to a state: OP_SCAN's formula. A part that does nothing is 0. The
 * reset is a 0 or 1 of the scan's type, so that all parts travel together. */
typedef struct {
    Reg parts[STEP_PARTS];
} Step;

typedef struct {
    Emitter *emitter;
    const TileOp *op;
    Op combine;
    int axis;
    Step *steps; /* by register: of the block that begins there */
    Tile states; /* before each element */
    Tile carry;  /* by row: before the tile, and in the end after it */
} Scan;

static Reg operate(const Scan *scan, Op op, Reg left, Reg right) {
    Type type = scan->op->type;
    return scalar_apply(scan->emitter->builder, op, op_is_comparison(op) ? TYPE_BOOL : type, type,
                        (Reg[]){left, right});
}

static Reg choose(const Scan *scan, Reg condition, Reg if_true, Reg if_false) {
    return scalar_apply(scan->emitter->builder, OP_SELECT, scan->op->type, scan->op->type,
                        (Reg[]){condition, if_true, if_false});
}

static Reg constant(const Scan *scan, Number number) {
    return scalar_constant(scan->emitter->builder, scan->op->type, number);
}

static Reg is_zero(const Scan *scan, Reg number) {
    return operate(scan, OP_EQUAL, number, constant(scan, (Number){0}));
}

static Reg neutral(const Scan *scan, int part) {
    Type type = scan->op->type;
    Number one = type == TYPE_F32 ? (Number){.real = 1} : (Number){.integer = 1};
    return constant(scan, part == TERM    ? op_identity(scan->op->reduce.op, type)
                          : part == DECAY ? one
                                          : (Number){0});
}

/* A product of many decays may overflow though no state does, so 0 times infinity is 0 here. */
static Reg times(const Scan *scan, Reg left, Reg right) {
    Builder *builder = scan->emitter->builder;
    Reg product = operate(scan, OP_MULTIPLY, left, right);
    if (scan->op->type != TYPE_F32)
        return product;
    Reg sum = operate(scan, OP_ADD, left, right); /* NaN only if a factor is */
    Reg made_nan = emit_and(builder, operate(scan, OP_NOT_EQUAL, product, product),
                            operate(scan, OP_EQUAL, sum, sum));
    return choose(scan, made_nan, constant(scan, (Number){0}), product);
}

static Reg apply(const Scan *scan, const Step *step, Reg state) {
    if (step->parts[DECAY])
        state = times(scan, step->parts[DECAY], state);
    if (step->parts[RESET])
        state = choose(scan, is_zero(scan, step->parts[RESET]), state, neutral(scan, TERM));
    return step->parts[TERM] ? operate(scan, scan->combine, state, step->parts[TERM]) : state;
}

static Step compose(const Scan *scan, const Step *first, const Step *second) {
    Step both = {0};
    if (first->parts[TERM])
        both.parts[TERM] = apply(scan, second, first->parts[TERM]);
    if (first->parts[DECAY])
        both.parts[DECAY] = times(scan, first->parts[DECAY], second->parts[DECAY]);
    if (first->parts[RESET])
        both.parts[RESET] = operate(scan, OP_MAX, first->parts[RESET], second->parts[RESET]);
    return both;
}

/* One step of the sweeps: `count` neighbouring blocks of `span` elements make a larger one. They
 * lie in threads that differ in the bits from `bit` on or, if that is -1, in one thread. */
typedef struct {
    int span, count, bit;
    LIST(int) heads; /* the first register of each larger block */
    Step *blocks;    /* `count` for each head */
} Tier;

static Tier tier_above(const Scan *scan, int span) {
    const Fragment *fragment = &scan->states.fragment;
    const Digit *bits = fragment->layout.bits;
    int left = scan->emitter->scope->sizes[scan->axis] / span;
    Tier tier = {span, left % 2 ? left : 2, .bit = -1};
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++) {
        if (digit_equal(bits[bit], (Digit){scan->axis, span}))
            tier.bit = bit;
        else if (tier.bit >= LANE_BITS && tier.count == 1 << (bit - tier.bit) &&
                 digit_equal(bits[bit], (Digit){scan->axis, span * tier.count}))
            tier.count *= 2;
    }
    for (int i = 0; i < fragment->count; i++)
        if (fragment_point(fragment, i).at[scan->axis] % (span * tier.count) == 0)
            LIST_PUSH(scan->emitter->arena, tier.heads, i);
    tier.blocks = ARENA_ARRAY(scan->emitter->arena, Step, tier.heads.count * (size_t)tier.count);
    return tier;
}

static Step *blocks_of(const Tier *tier, size_t head) {
    return &tier->blocks[head * (size_t)tier->count];
}

static int register_after(const Scan *scan, int head, int elements) {
    Point point = fragment_point(&scan->states.fragment, head);
    point.at[scan->axis] += elements;
    return fragment_register(&scan->states.fragment, &point);
}

/* Which of the tier's blocks this thread holds. */
static Reg own_block(const Scan *scan, const Tier *tier) {
    return thread_bits(scan->emitter, tier->bit, __builtin_ctz((unsigned)tier->count));
}

static Reg holds_later(const Scan *scan, const Tier *tier, int block) {
    Builder *builder = scan->emitter->builder;
    return int_less(builder, int_constant(builder, block), own_block(scan, tier));
}

/* The first block matters on the way down only to the lane that holds the second. So where steps
 * commute, each lane takes the other's for the first. */
static void fetch_from_lanes(const Scan *scan, const Tier *tier, const Step *own, Step *blocks) {
    bool commutes = !own->parts[RESET] && !(own->parts[TERM] && own->parts[DECAY]);
    Reg later = holds_later(scan, tier, 0);
    for (int part = 0; part < STEP_PARTS; part++) {
        Reg mine = own->parts[part];
        if (!mine)
            continue;
        Reg other = shuffle(scan->emitter, scan->op->type, mine, SHUFFLE_XOR,
                            int_constant(scan->emitter->builder, 1 << tier->bit));
        blocks[0].parts[part] = commutes ? other : choose(scan, later, other, mine);
        blocks[1].parts[part] = commutes ? mine : choose(scan, later, mine, other);
    }
}

static void fetch_from_warps(const Scan *scan, const Tier *tier) {
    LIST(Reg) own = {0};
    for (size_t head = 0; head < tier->heads.count; head++)
        for (int part = 0; part < STEP_PARTS; part++)
            if (scan->steps->parts[part])
                LIST_PUSH(scan->emitter->arena, own,
                          scan->steps[tier->heads.items[head]].parts[part]);
    Reg **all = gather_across_warps(scan->emitter, scan->op->operands.items[SCAN_SCRATCH],
                                    own.items, (int)own.count, scan->op->type,
                                    (unsigned)(tier->count - 1) << tier->bit);
    for (int block = 0; block < tier->count; block++)
        for (size_t head = 0, taken = 0; head < tier->heads.count; head++)
            for (int part = 0; part < STEP_PARTS; part++)
                if (scan->steps->parts[part])
                    blocks_of(tier, head)[block].parts[part] = all[block][taken++];
}

static void sweep_up(Scan *scan, const Tier *tier) {
    if (tier->bit >= LANE_BITS)
        fetch_from_warps(scan, tier);
    for (size_t i = 0; i < tier->heads.count; i++) {
        int head = tier->heads.items[i];
        Step *blocks = blocks_of(tier, i), *total = &scan->steps[head];
        for (int block = 0; tier->bit < 0 && block < tier->count; block++)
            blocks[block] = scan->steps[register_after(scan, head, block * tier->span)];
        if (tier->bit >= 0 && tier->bit < LANE_BITS)
            fetch_from_lanes(scan, tier, total, blocks);
        *total = blocks[0];
        for (int block = 1; block < tier->count; block++)
            *total = compose(scan, total, &blocks[block]);
    }
}

static void sweep_down(Scan *scan, const Tier *tier) {
    for (size_t i = 0; i < tier->heads.count; i++) {
        int head = tier->heads.items[i];
        Reg state = scan->states.elements[head];
        for (int block = 0; block + 1 < tier->count; block++) {
            Reg next = apply(scan, &blocks_of(tier, i)[block], state);
            state =
                tier->bit < 0 ? next : choose(scan, holds_later(scan, tier, block), next, state);
            int place = tier->bit < 0 ? (block + 1) * tier->span : 0;
            scan->states.elements[register_after(scan, head, place)] = state;
        }
    }
}

static void sweep(Scan *scan, int span) {
    if (span < scan->emitter->scope->sizes[scan->axis]) {
        Tier tier = tier_above(scan, span);
        sweep_up(scan, &tier);
        sweep(scan, span * tier.count);
        sweep_down(scan, &tier);
        return;
    }
    for (int row = 0; row < scan->carry.fragment.count; row++) {
        Point point = fragment_point(&scan->carry.fragment, row);
        int head = fragment_register(&scan->states.fragment, &point);
        scan->states.elements[head] =
            scan->op->reduce.inclusive ? neutral(scan, TERM) : scan->carry.elements[row];
        scan->carry.elements[row] = apply(scan, &scan->steps[head], scan->carry.elements[row]);
    }
}

/* The steps of the tile in hand. Those outside the range do nothing. */
static Step *emit_steps(const Scan *scan) {
    Emitter *emitter = scan->emitter;
    const TileOp *op = scan->op;
    Step *steps = ARENA_ARRAY(emitter->arena, Step, (size_t)scan->states.fragment.count);
    Tile mask = emit_mask(emitter, op->masked, &op->layout);
    for (int part = 0; part < STEP_PARTS; part++) {
        if (!op->operands.items[part])
            continue;
        Tile tile = spread_of(emitter, op->operands.items[part], &op->layout, op->indices);
        for (int i = 0; i < tile.fragment.count; i++) {
            Point point = fragment_point(&tile.fragment, i);
            steps[i].parts[part] =
                choose(scan, tile_at(&mask, &point), tile.elements[i], neutral(scan, part));
        }
    }
    return steps;
}

Tile emit_scan(Emitter *emitter, const TileOp *op) {
    const Carried *carried = &result_of(emitter, op->operands.items[SCAN_CARRY])->carried;
    Scan scan = {emitter, op, reduction_operation(op->reduce.op), innermost(op->axes),
                 .states = tile_blank(emitter, &op->layout, op->indices)};
    const Step *steps = emit_steps(&scan);
    int count = scan.states.fragment.count;
    scan.steps = arena_copy(emitter->arena, steps, (size_t)count, sizeof *steps);
    Tile before = carried_read(emitter, carried);
    scan.carry = carried_read(emitter, carried);
    sweep(&scan, 1);
    carried_write(emitter, carried, &scan.carry);

    /* Sums within a tile start at 0: floats round less so, and counts stay in 32 bits. */
    for (int i = 0; i < count && op->reduce.inclusive; i++) {
        Point point = fragment_point(&scan.states.fragment, i);
        scan.states.elements[i] = operate(&scan, scan.combine, tile_at(&before, &point),
                                          apply(&scan, &steps[i], scan.states.elements[i]));
    }
    return scan.states;
}
