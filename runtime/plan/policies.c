/* The policies. Each says how tiles are cut, and how the pieces are placed on CTAs. No cut makes
 * more parts than dfcrt_plan_slots allows. */
#include "runtime/plan/draft.h"

/* A step of the search packs all pieces anew, so it ends within 1/32 of an even share. */
enum { MINIMAX_STEPS = 3, MINIMAX_SLACK = 32 };

static void add_piece(Draft *draft, uint32_t tile, uint64_t first, uint64_t end, bool whole) {
    draft->pieces[draft->piece_count++] =
        (Piece){tile, (uint32_t)first, (uint32_t)end, .slot = whole ? SLOT_FINISH : 0};
}

/* The first piece has `head` chunks, and the others `length`, or what is left. */
static void cut_every(Draft *draft, uint32_t tile, uint64_t head, uint64_t length) {
    uint32_t chunks = draft->chunks[tile];
    uint64_t first = 0;
    for (uint64_t end = head; end < chunks; first = end, end += length)
        add_piece(draft, tile, first, end, false);
    add_piece(draft, tile, first, chunks, first == 0);
}

static void keep_whole(Draft *draft, uint32_t tile) {
    add_piece(draft, tile, 0, draft->chunks[tile], true);
}

/* The first pieces take the odd chunks. Only the very first starts at 0, even in an empty range. */
static void cut_evenly(Draft *draft, uint32_t tile, uint32_t parts) {
    uint32_t chunks = (uint32_t)greater(draft->chunks[tile], 1);
    uint32_t length = chunks / parts, odd = chunks % parts;
    for (uint32_t i = 0, first = 0; i < parts; i++) {
        uint32_t end = first + length + (i < odd);
        add_piece(draft, tile, first, end, parts == 1);
        first = end;
    }
}

/* Into as few even pieces as have at most `limit` chunks. */
static void cut_to_limit(Draft *draft, uint64_t limit) {
    draft->piece_count = 0;
    draft->packed = false;
    for (uint32_t tile = 0; tile < draft->tiles; tile++) {
        if (draft->chunks[tile] <= limit)
            keep_whole(draft, tile);
        else
            cut_evenly(draft, tile, (draft->chunks[tile] - 1) / (uint32_t)limit + 1);
    }
}

static void cut_nothing(Draft *draft) {
    cut_to_limit(draft, PLAN_OPEN_END);
}

static void cut_at_fixed_places(Draft *draft) {
    const PlanRules *rules = draft->rules;
    for (uint32_t tile = 0; tile < draft->tiles; tile++) {
        uint64_t length =
            greater(rules->piece_chunks, divide_up(draft->chunks[tile], rules->most_pieces));
        cut_every(draft, tile, length, length);
    }
}

static uint64_t piece_weight(const Draft *draft, const Piece *piece) {
    return weight_of(draft, piece->end - piece->first);
}

static void place(Draft *draft, Piece *piece, uint32_t cta) {
    piece->cta = cta;
    draft->queues[cta].load += piece_weight(draft, piece);
}

/* Each piece, from the longest, goes to the CTA with the least to do. */
static void pack(Draft *draft) {
    if (draft->packed)
        return;
    draft->packed = true;
    for (uint32_t cta = 0; cta < draft->ctas; cta++)
        draft->queues[cta].load = 0;
    dfcrt_draft_sort(draft, ORDER_LONG_FIRST);
    uint32_t i = 0;
    for (; i < draft->piece_count && i < draft->ctas; i++)
        place(draft, &draft->pieces[draft->order[i]], i);
    dfcrt_heap_start(draft, 1);
    for (; i < draft->piece_count; i++) {
        Piece *piece = &draft->pieces[draft->order[i]];
        place(draft, piece, dfcrt_heap_take(draft, draft->ctas, piece_weight(draft, piece)));
    }
}

/* cyclic: even pieces of at most a fair share, placed round-robin in the queues' order. */

static void cut_to_fair_share(Draft *draft) {
    cut_to_limit(draft, draft->fair_chunks);
}

static void place_round_robin(Draft *draft) {
    dfcrt_draft_sort(draft, draft->rules->queue_order);
    for (uint32_t i = 0, cta = 0; i < draft->piece_count; i++) {
        place(draft, &draft->pieces[draft->order[i]], cta);
        cta = cta + 1 < draft->ctas ? cta + 1 : 0;
    }
}

/* capacity: the tiles lie end to end, each after its fixed cost, and each CTA takes a quota. */

static void cut_the_line(Draft *draft) {
    uint64_t position = 0, edge = draft->quota;
    for (uint32_t tile = 0; tile < draft->tiles; tile++) {
        uint64_t start = position + draft->rules->item_cost;
        while (edge <= start)
            edge += draft->quota;
        cut_every(draft, tile, edge - start, draft->quota);
        position += weight_of(draft, draft->chunks[tile]);
    }
}

static void place_on_the_line(Draft *draft) {
    uint64_t position = 0, edge = draft->quota;
    uint32_t cta = 0;
    for (Piece *piece = draft->pieces; piece < draft->pieces + draft->piece_count; piece++) {
        if (piece != draft->pieces && piece->tile != piece[-1].tile)
            position += weight_of(draft, draft->chunks[piece[-1].tile]);
        for (; edge <= position + draft->rules->item_cost + piece->first; edge += draft->quota)
            cta++;
        place(draft, piece, cta);
    }
}

/* cluster_local: a long tile is cut across all CTAs of one cluster, and a short one not at all. */

static void cut_across_clusters(Draft *draft) {
    const PlanRules *rules = draft->rules;
    uint64_t longest_whole =
        greater(divide_up(draft->quota * rules->cluster, dfcrt_plan_slots(rules).per_cta),
                rules->cluster - 1);
    for (uint32_t tile = 0; tile < draft->tiles; tile++)
        cut_evenly(draft, tile,
                   rules->mimics_device || draft->chunks[tile] > longest_whole ? rules->cluster
                                                                               : 1);
}

static void pack_clusters(Draft *draft) {
    uint32_t cluster = draft->rules->cluster, clusters = draft->ctas / cluster;
    if (draft->rules->mimics_device) {
        place_round_robin(draft);
        return;
    }
    dfcrt_draft_sort(draft, ORDER_LONG_FIRST);
    dfcrt_heap_start(draft, cluster);
    for (uint32_t i = 0; i < draft->piece_count; i++) {
        Piece *first = &draft->pieces[draft->order[i]];
        if (is_whole(first) || first->first != 0)
            continue;
        uint32_t cta = dfcrt_heap_take(draft, clusters, piece_weight(draft, first));
        for (uint32_t rank = 0; rank < cluster; rank++)
            place(draft, first + rank, cta + rank);
    }
    dfcrt_heap_start(draft, 1);
    for (uint32_t i = 0; i < draft->piece_count; i++) {
        Piece *piece = &draft->pieces[draft->order[i]];
        if (is_whole(piece))
            place(draft, piece, dfcrt_heap_take(draft, draft->ctas, piece_weight(draft, piece)));
    }
}

/* minimax: even pieces, under the limit with which the last CTA finishes soonest. */

typedef struct {
    uint64_t limit, finish;
    uint32_t pieces;
} Attempt;

/* As many pieces as before are the same pieces. */
static Attempt attempt(Draft *draft, uint64_t limit, const Attempt *before) {
    cut_to_limit(draft, limit);
    Attempt tried = {limit, before->finish, draft->piece_count};
    if (tried.pieces == before->pieces)
        return tried;
    pack(draft);
    tried.finish = 0;
    for (uint32_t cta = 0; cta < draft->ctas; cta++)
        tried.finish = greater(tried.finish, draft->queues[cta].load);
    tried.finish += tried.pieces > draft->tiles ? draft->rules->merge_cost : 0;
    return tried;
}

/* No finish comes before the longest piece's. So where one comes later, pieces were too many to
 * pack well and the limit must rise; and where it does not, a lower limit may do better. */
static void cut_for_soonest_finish(Draft *draft) {
    uint64_t fixed = draft->rules->item_cost + draft->rules->merge_cost;
    uint64_t enough = draft->quota + draft->quota / MINIMAX_SLACK + draft->rules->item_cost;
    Attempt best = attempt(draft, draft->fair_chunks, &(Attempt){0}), last = best;
    uint64_t low = best.limit, high = best.finish;
    for (int step = 0; step < MINIMAX_STEPS && low < high && best.finish > enough; step++) {
        last = attempt(draft, divide_up(low + high, 2), &last);
        best = last.finish <= best.finish ? last : best;
        if (last.finish > last.limit + fixed)
            low = last.limit;
        else
            high = last.limit - 1;
    }
    if (best.pieces != last.pieces)
        cut_to_limit(draft, best.limit);
}

/* copacked: a long tile fills whole CTAs, and its rest is packed with the small tiles. */

static void cut_full_quotas(Draft *draft) {
    for (uint32_t tile = 0; tile < draft->tiles; tile++)
        cut_every(draft, tile, draft->quota, draft->quota);
}

static const struct {
    void (*cut)(Draft *draft);
    void (*place)(Draft *draft);
} policies[POLICY_COUNT] = {
    [POLICY_CYCLIC] = {cut_to_fair_share, place_round_robin},
    [POLICY_CAPACITY] = {cut_the_line, place_on_the_line},
    [POLICY_CLUSTER_LOCAL] = {cut_across_clusters, pack_clusters},
    [POLICY_MINIMAX] = {cut_for_soonest_finish, pack},
    [POLICY_COPACKED] = {cut_full_quotas, pack},
};

void dfcrt_draft_pieces(Draft *draft) {
    const PlanRules *rules = draft->rules;
    if (rules->reduce == REDUCE_NONE)
        cut_nothing(draft);
    else if (rules->piece_chunks)
        cut_at_fixed_places(draft);
    else
        policies[rules->policy].cut(draft);
    policies[rules->policy].place(draft);
}
