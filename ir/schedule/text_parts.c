#include "ir/schedule/text.h"

enum { USUAL_PROMOTION = 128, USUAL_LAST_INPUTS = 4 };

static int describe_index(Syntax *syntax, const char *name, int index) {
    if (!syntax_key(syntax, name, true))
        syntax_expected(syntax, arena_format(syntax->arena, "'%s='", name));
    return syntax_index(syntax, index);
}

Atom syntax_atom(Syntax *syntax, Atom atom) {
    const char *names[ATOM_COUNT + 1] = {0};
    for (Atom each = 0; each < ATOM_COUNT; each++)
        names[each] = atom_info(each)->name;
    return syntax_enum(syntax, "atom", names, atom);
}

Partner syntax_partner(Syntax *syntax, Partner partner) {
    static const char *const names[] = {"none", "first", "second", NULL};
    return syntax_enum(syntax, "partner", names, partner);
}

ProductPart syntax_part(Syntax *syntax, ProductPart part) {
    static const char *const names[] = {"alone", "head", "tail", NULL};
    return syntax_enum(syntax, "part", names, part);
}

void syntax_fit(Syntax *syntax, Fit *fit) {
    static const char *const sides[2][3] = {{"rows", "a", "a_in_shared"},
                                            {"columns", "b", "b_in_shared"}};
    fit->type = syntax_type(syntax, fit->type);
    for (int side = 0; side < 2; side++) {
        fit->own[side] = syntax_indices(syntax, sides[side][0], fit->own[side]);
        syntax_layout(syntax, sides[side][1], &fit->operands[side]);
        fit->in_shared[side] = syntax_word(syntax, sides[side][2], fit->in_shared[side]);
    }
    SYNTAX_INDICES(syntax, fit, batch);
    syntax_layout(syntax, "result", &fit->result);
    for (int i = 0; i < 2; i++)
        fit->in_word[i] = syntax_digit(syntax, "in_word", fit->in_word[i]);
    fit->half = syntax_digit(syntax, "half", fit->half);
    fit->upper = syntax_digit(syntax, "upper", fit->upper);
    fit->pair = syntax_digit(syntax, "pair", fit->pair);
    SYNTAX_FLAG(syntax, fit, in_first_group);
}

int syntax_ring(Syntax *syntax, const KernelFrame *frame, int ring) {
    for (int i = 0; i < (int)frame->rings.count; i++)
        if (syntax_word(syntax, frame->rings.items[i].name, i == ring))
            return i;
    syntax_expected(syntax, "the name of a ring");
}

/* Each dimension of the map starts with the number of the tensor's, whose extent and stride it
 * usually has. */
static void describe_map(Syntax *syntax, Boxes *boxes) {
    TensorMap *map = &boxes->map;
    const Tensor *tensor = &syntax->names->program->tensors.items[map->tensor];
    int rank = 0;
    if (!syntax_key(syntax, "map", map->rank))
        return;
    for (; syntax_list(syntax, rank, map->rank, MAX_MAP_RANK); rank++) {
        int d = boxes->dimensions[rank] =
            syntax_bounded(syntax, boxes->dimensions[rank], 0, tensor->rank - 1);
        map->box[rank] = syntax_int(syntax, "box", map->box[rank]);
        map->extents[rank] =
            syntax_value_or(syntax, "extent", map->extents[rank], tensor->shape[d]);
        map->strides[rank] =
            syntax_value_or(syntax, "stride", map->strides[rank], tensor->strides[d]);
    }
    map->rank = rank;
    map->swizzle_bytes = boxes->layout.swizzle;
    SYNTAX_INT_OR(syntax, map, promotion_bytes, USUAL_PROMOTION);
    SYNTAX_INT(syntax, boxes, row_counter);
}

void syntax_mirror(Syntax *syntax, const KernelFrame *frame, Mirror *mirror) {
    mirror->tensor = mirror->boxes.map.tensor = syntax_tensor(syntax, mirror->tensor);
    syntax_expressions(syntax, mirror->subscripts,
                       syntax->names->program->tensors.items[mirror->tensor].rank);
    mirror->atom = syntax_atom(syntax, mirror->atom);
    mirror->ring = syntax_key(syntax, "ring", mirror->ring >= 0)
                       ? syntax_ring(syntax, frame, mirror->ring)
                       : -1;
    SYNTAX_INT(syntax, mirror, loop);
    syntax_shared_layout(syntax, &mirror->boxes.layout);
    describe_map(syntax, &mirror->boxes);
    SYNTAX_FLAG(syntax, mirror, streamed);
    SYNTAX_FLAG(syntax, mirror, multicast);
    SYNTAX_INDICES(syntax, mirror, zero_filled);
    if (SYNTAX_INT(syntax, mirror, vector_bytes)) {
        syntax_by_index(syntax, "spans", mirror->spans, 1);
        syntax_layout(syntax, "vectors", &mirror->vectors);
    }
    if (SYNTAX_INT(syntax, mirror, rounds)) {
        mirror->inner = describe_index(syntax, "along", mirror->inner);
        SYNTAX_INDICES(syntax, mirror, unclipped);
        SYNTAX_FLAG(syntax, mirror, by_warps);
    }
}

void syntax_staging(Syntax *syntax, const Staging **staging) {
    Staging *own = SYNTAX_OPTIONAL(syntax, "staging", *staging);
    if (!own)
        return;
    syntax_layout(syntax, "threads", &own->threads);
    syntax_shared_layout(syntax, &own->written);
    *staging = own;
}

void syntax_pipelining(Syntax *syntax, const KernelFrame *frame, Pipelining *pipelining) {
    static const char *const overlaps[] = {"none", "in_flight", "deferred", NULL};
    pipelining->kind = syntax_enum(syntax, "pipeline", pipeline_names, pipelining->kind);
    RingSet left = pipelining->rings;
    if (syntax_key(syntax, "rings", left)) {
        for (int i = 0, count = __builtin_popcount(left); syntax_list(syntax, i, count, MOST_RINGS);
             i++, left &= left - 1)
            pipelining->rings |=
                RING_BIT(syntax_ring(syntax, frame, left ? __builtin_ctz(left) : 0));
    }
    SYNTAX_INT(syntax, pipelining, window);
    pipelining->overlap = syntax_enum(syntax, "overlap", overlaps, pipelining->overlap);
    SYNTAX_INT(syntax, pipelining, stagger);
    SYNTAX_INDICES(syntax, pipelining, halved);
    SYNTAX_FLAG(syntax, pipelining, peeled);
    SYNTAX_FLAG(syntax, pipelining, has_edge);
    Interior *interior = &pipelining->interior;
    interior->facts = syntax_value(syntax, "facts", interior->facts);
    interior->low = syntax_value(syntax, "low", interior->low);
    interior->high = syntax_value(syntax, "high", interior->high);
}

void syntax_tiles(Syntax *syntax, NestTiles *tiles) {
    static const char *const hazards[] = {"none", "barrier", "snapshot", NULL};
    const Program *program = tiles->program;
    syntax_require(syntax, "tiles");
    syntax_sizes(syntax, "sizes", tiles->sizes);
    IndexSet all =
        program->indices.count ? ~(IndexSet)0 >> (MAX_INDICES - program->indices.count) : 0;
    tiles->used = all & ~syntax_indices(syntax, "unused", all & ~tiles->used);
    SYNTAX_INDICES(syntax, tiles, looped);
    SYNTAX_INDICES(syntax, tiles, aligned);
    SYNTAX_INDICES(syntax, tiles, folded);
    SYNTAX_INDICES(syntax, tiles, beside);
    tiles->slot_bytes = syntax_value(syntax, "slot_bytes", tiles->slot_bytes);
    SYNTAX_FLAG(syntax, tiles, copies_wait);
    syntax_end_line(syntax);

    if (syntax_parses(syntax))
        tiles->tensors = ARENA_ARRAY(syntax->arena, TensorSchedule, program->tensors.count);
    for (int i = 0;; i++) {
        while (!syntax_parses(syntax) && i < (int)program->tensors.count &&
               !tiles->tensors[i].hazard && !tiles->tensors[i].edge_offset &&
               !tiles->tensors[i].bins_bytes)
            i++;
        if (!syntax_word(syntax, "place", i < (int)program->tensors.count))
            break;
        i = syntax_tensor(syntax, i);
        TensorSchedule *tensor = &tiles->tensors[i];
        tensor->hazard = syntax_enum(syntax, "hazard", hazards, tensor->hazard);
        tensor->edge_offset = syntax_value(syntax, "edge_offset", tensor->edge_offset);
        SYNTAX_INT(syntax, tensor, task_rank);
        SYNTAX_INT(syntax, tensor, bins_bytes);
        SYNTAX_FLAG(syntax, tensor, bins_per_thread);
        syntax_end_line(syntax);
    }
    for (int index = -1;;) {
        do
            index++;
        while (!syntax_parses(syntax) && index < MAX_INDICES && !tiles->longest[index]);
        if (!syntax_word(syntax, "longest", index < MAX_INDICES))
            break;
        index = syntax_index(syntax, index);
        tiles->longest[index] = syntax_expression(syntax, tiles->longest[index]);
        syntax_end_line(syntax);
    }
}

static void describe_rules(Syntax *syntax, PlanRules *rules) {
    rules->policy = (uint32_t)syntax_choice(syntax, policy_names, (int)rules->policy);
    rules->reduce = syntax_key(syntax, "reduce", rules->reduce != REDUCE_NONE)
                        ? (uint32_t)syntax_choice(syntax, reduce_names, (int)rules->reduce)
                        : REDUCE_NONE;
    SYNTAX_INT_OR(syntax, rules, queue_order, ORDER_TASK);
    SYNTAX_INT(syntax, rules, tree_shape);
    SYNTAX_INT(syntax, rules, consumer);
    SYNTAX_INT_OR(syntax, rules, cluster, 1);
    SYNTAX_INT(syntax, rules, gathers);
    SYNTAX_INT_OR(syntax, rules, last_inputs, USUAL_LAST_INPUTS);
    SYNTAX_INT(syntax, rules, item_cost);
    SYNTAX_INT(syntax, rules, merge_cost);
    SYNTAX_INT(syntax, rules, least_share);
    SYNTAX_INT(syntax, rules, piece_chunks);
    SYNTAX_INT(syntax, rules, most_pieces);
    SYNTAX_INT(syntax, rules, mimics_device);
}

static void describe_order(Syntax *syntax, Order *order) {
    SYNTAX_FLAG(syntax, order, tickets);
    SYNTAX_INDICES(syntax, order, reversed);
    if (SYNTAX_INT(syntax, order, band)) {
        order->banded = describe_index(syntax, "along", order->banded);
        order->across = describe_index(syntax, "across", order->across);
    }
    SYNTAX_FLAG(syntax, order, skips);
    SYNTAX_INDICES(syntax, order, sorted);
    if (SYNTAX_INT(syntax, order, heavy) || order->sorted)
        order->weighed = describe_index(syntax, "weighed", order->weighed);
    int count = 0;
    if (syntax_key(syntax, "fastest", order->fastest_count))
        for (; syntax_list(syntax, count, order->fastest_count, COUNT_OF(order->fastest)); count++)
            order->fastest[count] = syntax_index(syntax, order->fastest[count]);
    order->fastest_count = count;
}

static void describe_scheduler(Syntax *syntax, TileScheduler *scheduler) {
    syntax_require(syntax, "scheduler");
    describe_rules(syntax, &scheduler->rules);
    SYNTAX_FLAG(syntax, scheduler, on_host);
    scheduler->tasks =
        syntax_indices_or(syntax, "tasks", scheduler->tasks, syntax->names->program->tasks);
    scheduler->most_tiles = syntax_value(syntax, "most_tiles", scheduler->most_tiles);
    SYNTAX_INT(syntax, scheduler, ctas_per_sm);
    SYNTAX_INT(syntax, scheduler, most_sms);
    describe_order(syntax, &scheduler->order);
    SYNTAX_INDICES(syntax, scheduler, paired);
    if (SYNTAX_INT(syntax, &scheduler->chain, link_chunks)) {
        SYNTAX_INT(syntax, &scheduler->chain, threads);
        SYNTAX_INT(syntax, &scheduler->chain, abreast);
        SYNTAX_INT(syntax, &scheduler->chain, lead);
    }
    SYNTAX_INDICES(syntax, scheduler, spread);
    SYNTAX_INT(syntax, scheduler, spread_ctas);
    SYNTAX_FLAG(syntax, scheduler, tiles_in_step);
    SYNTAX_INDICES(syntax, scheduler, team_tasks);
    SYNTAX_FLAG(syntax, scheduler, plans_first);
    SYNTAX_INT(syntax, scheduler, warmed);
    SYNTAX_INT(syntax, scheduler, throttle_period);
    SYNTAX_INT(syntax, scheduler, part_bytes);
    SYNTAX_FLAG(syntax, scheduler, shared_slots);
    SYNTAX_FLAG(syntax, scheduler, fetches_parts);
    SYNTAX_FLAG(syntax, scheduler, slots_in_ring);
    SYNTAX_FLAG(syntax, scheduler, polls_parts);
    if (SYNTAX_INT(syntax, &scheduler->compact, vector)) {
        SYNTAX_INT(syntax, &scheduler->compact, lead);
        SYNTAX_INT(syntax, &scheduler->compact, blocks);
        SYNTAX_INT(syntax, &scheduler->compact, state);
    }
    SYNTAX_INT(syntax, scheduler, edge_slots);
    syntax_end_line(syntax);
}

void syntax_frame(Syntax *syntax, KernelFrame *frame) {
    syntax_require(syntax, "target");
    Location location = syntax_parses(syntax) ? syntax_location(syntax) : NOWHERE;
    frame->target = target_find(syntax_name(syntax, frame->target ? frame->target->name : NULL));
    if (!frame->target)
        syntax_expected_at(syntax, location, "a known target");
    SYNTAX_INT(syntax, frame, resident_ctas);
    SYNTAX_FLAG(syntax, frame, ping_pong);
    SYNTAX_FLAG(syntax, frame, dependent_launch);
    frame->partner = syntax_partner(syntax, frame->partner);
    syntax_end_line(syntax);

    for (size_t i = 0; syntax_word(syntax, "warps", i < frame->roles.count); i++) {
        Role *role = SYNTAX_ITEM(syntax, frame->roles, i);
        role->warps = syntax_bounded(syntax, role->warps, 1, WARP_SIZE);
        SYNTAX_INT(syntax, role, idle_warps);
        SYNTAX_INT(syntax, role, registers);
        syntax_end_line(syntax);
    }
    for (size_t i = 0; i < MOST_RINGS && syntax_word(syntax, "ring", i < frame->rings.count); i++) {
        RingSchedule *ring = SYNTAX_ITEM(syntax, frame->rings, i);
        ring->name = syntax_name(syntax, ring->name);
        SYNTAX_INT(syntax, ring, stages);
        SYNTAX_INT(syntax, ring, producer);
        SYNTAX_FLAG(syntax, ring, once);
        SYNTAX_INT_OR(syntax, ring, sub_buffers, 1);
        syntax_end_line(syntax);
    }
    describe_scheduler(syntax, &frame->scheduler);
}
