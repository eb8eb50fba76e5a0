/* Chooses a program's nests. The program as written is priced against the baseline, which is what a
 * library would run: every edge cut. From there one edge changes at a time while that gains, and
 * likewise from no cuts if that is quicker still. Last, what is read shifted is tried in shared
 * memory, what is read along rows and down columns in blocks of rows, and the reductions of a
 * product in its own nest.
 */
#include "compiler/search/chunked/chunked.h"
#include "compiler/search/loops/loops.h"
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/pricing.h"
#include "compiler/search/nests/rewrites.h"
#include "compiler/search/nests/spelling.h"
#include "compiler/search/options.h"
#include "ir/support/hash.h"

#include <math.h>
#include <string.h>

enum {
    MOST_PRICES = 24,   /* nests that are lowered only to improve on the baseline */
    HOPELESS_RATIO = 3, /* to the program as written: single edges do not make up for so much */
    FAR_RATIO = 2,      /* of the baseline to the program without cuts */
    MOST_EDGES = 12,    /* that are tried one by one */
    SLOW_RATIO = 3,     /* to the roofline, beyond which the user is warned */
    NOTICEABLE_US = 20, /* below this, a call is mostly latencies, which no roofline counts */
    NOTICEABLE_BYTES = 1 << 26, /* of temporaries */
    ALWAYS_AFFORDED = 1 << 30,  /* bytes of temporaries */
};

/* An edge changes only for this gain, since more nests also take longer to compile. */
static const double SMALL_GAIN = 1.03;

typedef struct {
    Schedule *schedule; /* or NULL */
    double us;
    const Draft *draft;
    EdgeList edges; /* as they were cut for it */
} Priced;

typedef struct {
    const LowerInput *input;
    Diagnostics *diagnostics;
    KnownPrices prices;
    double most_bytes; /* of all temporaries */
    ShiftedList shifted;
    bool may_chunk;
    const char *unchunked; /* why a fold over a state with axes has no chunked form; or NULL */
} Search;

static double bytes_at(const Draft *draft, const int64_t *sizes, bool temporaries) {
    double bytes = 0;
    for (int tensor = 0; tensor < (int)draft->program->tensors.count; tensor++)
        if (is_temporary(draft, tensor) == temporaries)
            bytes += tensor_bytes(&draft->program->tensors.items[tensor], sizes);
    return bytes;
}

static double bytes_of(const Draft *draft, bool temporaries) {
    return bytes_at(draft, draft->input->sizes, temporaries);
}

/* Whether the temporaries grow faster than any argument with some size, as attention's scores do.
 */
static bool outgrows_arguments(const Draft *draft) {
    enum { GROWTH = 16 };
    const Program *program = draft->program;
    for (size_t symbol = 0; symbol < program->symbols.count; symbol++) {
        int64_t *sizes =
            arena_copy(program->arena, draft->input->sizes, program->symbols.count, sizeof *sizes);
        sizes[symbol] = GROWTH * (sizes[symbol] < 0 ? GUESSED_EXTENT : sizes[symbol]);
        double expected = fmax(bytes_at(draft, sizes, false) / bytes_of(draft, false), GROWTH);
        if (bytes_at(draft, sizes, true) > 2 * expected * bytes_of(draft, true))
            return true;
    }
    return false;
}

static EdgeList copy_edges(const Draft *base, EdgeList edges) {
    return (EdgeList){arena_copy(base->program->arena, edges.items, edges.count, sizeof(Edge)),
                      edges.count, edges.count};
}

static Draft *with_cuts(const Draft *base, EdgeList edges, ShiftedList shifted) {
    Draft *draft = draft_copy(base);
    place_edges(draft, edges, shifted);
    merge_moments(draft);
    return draft;
}

static Priced price_draft(Search *search, const Draft *base, Draft *draft, EdgeList edges,
                          double limit) {
    bool fits = bytes_of(draft, true) - bytes_of(base, true) <= search->most_bytes;
    Schedule *schedule = fits ? draft_finish(draft) : NULL;
    return (Priced){schedule,
                    schedule ? price_schedule(&search->prices, draft, schedule, limit) : INFINITY,
                    draft, copy_edges(base, edges)};
}

static Priced price_cuts(Search *search, const Draft *base, EdgeList edges, double limit) {
    return price_draft(search, base, with_cuts(base, edges, search->shifted), edges, limit);
}

static void cut_all(EdgeList edges, bool cut) {
    for (size_t i = 0; i < edges.count; i++)
        edges.items[i].cut = cut;
}

/* A product is as slow as its slower factor, so the two are repacked together. */
static void flip(EdgeList edges, Edge *edge) {
    edge->cut = !edge->cut;
    if (edge->product && edge + 1 < edges.items + edges.count && edge[1].product == edge->product)
        edge[1].cut = edge->cut;
}

/* A cut may do better one edge further on, though neither of the two steps there gains by itself.
 */
static Priced move_cuts(Search *search, const Draft *base, EdgeList edges, Priced best) {
    for (Edge *edge = edges.items; edge + 1 < edges.items + edges.count; edge++) {
        if (edge[0].cut == edge[1].cut || edge[0].product || edge[1].product)
            continue;
        flip(edges, &edge[0]);
        flip(edges, &edge[1]);
        Priced next = price_cuts(search, base, edges, best.us / SMALL_GAIN);
        if (next.us < best.us / SMALL_GAIN) {
            best = next;
        } else {
            flip(edges, &edge[0]);
            flip(edges, &edge[1]);
        }
    }
    return best;
}

/* The last edges come first: a value is worth keeping only for those that are computed from it. */
static Priced climb(Search *search, const Draft *base, EdgeList edges, Priced best) {
    size_t most_prices = search->prices.known.count + MOST_PRICES;
    for (size_t i = 0, idle = 0; idle < edges.count && search->prices.known.count < most_prices;
         i = (i + 1) % edges.count) {
        Edge *edge = &edges.items[edges.count - 1 - i];
        if (edge > edges.items && edge->product && edge[-1].product == edge->product) {
            idle++;
            continue;
        }
        flip(edges, edge);
        double limit = edge->cut ? best.us / SMALL_GAIN : best.us * SMALL_GAIN;
        Priced next = price_cuts(search, base, edges, limit);
        bool gains = next.us < limit;
        best = gains ? next : best;
        if (!gains)
            flip(edges, edge);
        idle = gains ? 1 : idle + 1;
    }
    return search->prices.known.count < most_prices ? move_cuts(search, base, edges, best) : best;
}

static Priced quicker(Priced one, Priced other) {
    return other.us < one.us ? other : one;
}

/* Takes the edges all cut, as they are in the baseline. */
static Priced search_edges(Search *search, const Draft *base, EdgeList edges, Priced baseline,
                           double whole_us) {
    EdgeList uncut = copy_edges(base, edges);
    cut_all(uncut, false);
    Priced fused = price_cuts(search, base, uncut, INFINITY);
    bool is_hopeless =
        isfinite(baseline.us) && fmin(baseline.us, fused.us) > HOPELESS_RATIO * whole_us;
    if (is_hopeless || edges.count > MOST_EDGES)
        return quicker(fused, baseline);
    /* If all cuts are far slower than none, undoing them one at a time wastes compile time. */
    bool is_near = baseline.us < FAR_RATIO * fused.us;
    Priced best = is_near ? climb(search, base, edges, baseline) : baseline;
    return quicker(best.us < fused.us ? best : climb(search, base, uncut, fused), baseline);
}

/* The last come first, as in a climb. */
static Priced share_edges(Search *search, const Draft *base, Priced best) {
    search->shifted = find_shifted(base->program, base->profile);
    for (size_t i = search->shifted.count, tried = 0; i-- > 0 && tried < MOST_EDGES;) {
        Shifted *shifted = &search->shifted.items[i];
        if (is_left_to_tiles(base, shifted))
            continue;
        tried++;
        EdgeList edges = copy_edges(base, best.edges);
        choose_shared(base, edges, shifted);
        Priced next = price_cuts(search, base, edges, best.us / SMALL_GAIN);
        shifted->chosen = next.us < best.us / SMALL_GAIN;
        best = shifted->chosen ? next : best;
    }
    return best;
}

/* With the best cuts so far, and with none: a cut may have served only to spare a second read. */
static Priced share_reads(Search *search, const Draft *base, Priced best) {
    EdgeList choices[] = {best.edges, copy_edges(base, best.edges)};
    cut_all(choices[1], false);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        EdgeList edges = choices[i];
        Draft *draft = with_cuts(base, edges, search->shifted);
        if (!share_row_blocks(draft))
            continue;
        Priced next = price_draft(search, base, draft, edges, best.us / SMALL_GAIN);
        best = next.us < best.us / SMALL_GAIN ? next : best;
    }
    return best;
}

/* Cuts the last edge that leaves a product, and none of those after it. */
static Priced share_products(Search *search, const Draft *base, Priced best) {
    EdgeList edges = copy_edges(base, best.edges);
    const Value *result = NULL;
    for (size_t i = 0; i < edges.count; i++)
        if (edges.items[i].innermost < 0 &&
            is_result_of_product(base->program, edges.items[i].value))
            result = edges.items[i].value;
    if (!result)
        return best;
    for (Edge *edge = edges.items; edge < edges.items + edges.count; edge++)
        if (value_is_under(base->program, result, &edge->value, 1))
            edge->cut = edge->value == result;
    Draft *draft = draft_copy(base);
    place_edges(draft, edges, search->shifted);
    if (!take_statistics_in_blocks(draft))
        return best;
    merge_moments(draft);
    Priced next = price_draft(search, base, draft, edges, best.us / SMALL_GAIN);
    return next.us < best.us / SMALL_GAIN ? next : best;
}

/* Loose statements would each compute again what a `+=` over the tiles of a task shares with them.
 * So such a program is also tried as written, less the values that all those tiles repeat. */
static Priced cut_repeated(Search *search, const Draft *written, Priced whole) {
    if (!isfinite(whole.us) || !sum_additions_in_tiles(program_copy(written->program)))
        return whole;
    EdgeList edges = find_edges(written);
    bool any = false;
    for (Edge *edge = edges.items; edge < edges.items + edges.count; edge++)
        any |= edge->cut =
            edge->value->op != OP_LOAD && (written->program->tasks & ~edge->value->free);
    return any ? quicker(whole, price_cuts(search, written, edges, whole.us)) : whole;
}

static Priced price_passes(Search *search, const Draft *base) {
    Draft *draft = draft_copy(base);
    normalize_softmax(draft->program);
    return separate_passes(draft) ? price_draft(search, base, draft, (EdgeList){0}, INFINITY)
                                  : (Priced){.us = INFINITY};
}

/* NULL for a program with folds. */
static Draft *loose_draft(const LowerInput *input) {
    Draft *draft = draft_create(input);
    if (!loosen(draft))
        return NULL;
    fix_windows(draft);
    peel_ranges(draft);
    sum_additions(draft);
    spread_additions(draft);
    widen_additions(draft);
    simplify_products(draft);
    split_phases(draft);
    cut_long_chains(draft);
    return draft;
}

static void add_rival(Schedule *schedule, const char *name, double us) {
    if (isfinite(us))
        LIST_PUSH(schedule->program->arena, schedule->rivals, (Rival){name, us});
}

/* Lengths that the workload leaves open are only guessed, and so would the ratio be. */
static void warn_if_slow(const Search *search, const Schedule *schedule, double us,
                         double roofline) {
    const Quote *lead = &schedule->nests.items[schedule->lead].price;
    bool is_known = true;
    for (size_t i = 0; i < search->input->program->indices.count; i++)
        is_known &= search->input->profile[i].known;
    if (!is_known || !isfinite(us) || us <= SLOW_RATIO * roofline || us < roofline + NOTICEABLE_US)
        return;
    diagnose(search->diagnostics, SEVERITY_WARNING, lead->location,
             "this takes about %.0f times as long as its bytes and arithmetic need: %s",
             us / roofline, lead->cause);
    if (search->unchunked)
        diagnose_hint(search->diagnostics, "%s; dfc found no chunked form, since %s", lead->remedy,
                      search->unchunked);
    else
        diagnose_hint(search->diagnostics, "%s", lead->remedy);
}

/* What speaks against these nests and outweighs the time that they save; or NULL. */
static const char *objection_to(const Search *search, Priced nests, double whole_us) {
    /* A call far larger than the workload might not afford them. */
    if (SLOW_RATIO * nests.us >= whole_us && outgrows_arguments(nests.draft))
        return "its temporaries outgrow the arguments";
    double bytes = bytes_of(nests.draft, true);
    if (CLEAR_GAIN * nests.us >= whole_us &&
        bytes > fmax(bytes_of(nests.draft, false), NOTICEABLE_BYTES))
        return "its temporaries are larger than the arguments";
    /* The price of a stage graph leaves out what its nests overlap. */
    if (first_reshare(search->input->program) && CLEAR_GAIN * nests.us + NOTICEABLE_US >= whole_us)
        return "the reshare asks for a stage graph";
    return NULL;
}

static double spread_gain_us(Priced priced) {
    return priced.schedule && isfinite(priced.us)
               ? priced.schedule->nests.items[priced.schedule->lead].price.spread_gain_us
               : 0;
}

/* A recurrence a chunk at a time, if it has such a form. */
static Priced price_chunks(Search *search, const Draft *written, double limit) {
    if (!search->may_chunk || !has_fixed_chunks(written->program))
        return (Priced){.us = INFINITY};
    Draft *draft = draft_copy(written);
    const char *obstacle;
    Schedule *schedule = chunk_recurrence(draft, &obstacle);
    for (size_t i = 0; i < written->program->states.count && !schedule; i++)
        search->unchunked = written->program->states.items[i].axes ? obstacle : search->unchunked;
    if (!schedule || bytes_of(draft, true) > search->most_bytes)
        return (Priced){.us = INFINITY};
    double us = price_schedule(&search->prices, draft, schedule, limit);
    /* Pins are for the program's own fold, so the artifact shows that one's choices. */
    for (int i = 0; i < (int)schedule->nests.count; i++)
        schedule->lead = has_fixed_chunks(schedule->nests.items[i].program) ? i : schedule->lead;
    return (Priced){schedule, us, .draft = draft};
}

static Schedule *chunk_as_pinned(const Draft *written, const Pin *pin, Diagnostics *diagnostics) {
    const char *obstacle;
    Schedule *schedule = chunk_recurrence(draft_copy(written), &obstacle);
    if (schedule)
        schedule->reason = "the schedule pins the chunked form";
    else
        diagnose(diagnostics, SEVERITY_ERROR, pin->location, "chunked=true is not possible: %s",
                 obstacle);
    return schedule;
}

static Schedule *choose(Search *search, Draft *written, Schedule *plain, double roofline) {
    Draft *loose = loose_draft(search->input);
    /* The rewrites may leave out terms that are masked as written. */
    roofline = loose ? fmin(roofline, draft_roofline_us(loose)) : roofline;
    fix_windows(written);
    bool is_long = loose && cut_long_chains(draft_copy(written)) > MOST_CHAINS_PRICED;
    Priced whole = is_long ? (Priced){plain, INFINITY, .draft = written}
                           : price_cuts(search, written, (EdgeList){0}, INFINITY);
    double written_us = whole.us;
    whole = cut_repeated(search, written, whole);
    Priced chunks = price_chunks(search, written, whole.us);
    whole = quicker(whole, chunks);
    /* Steps take their arithmetic on FMA, and chunks on the tensor cores. */
    roofline = isfinite(chunks.us) ? fmin(roofline, draft_roofline_us(chunks.draft)) : roofline;
    simplify_products(written);
    const Draft *base = loose ? loose : written;
    EdgeList edges = find_edges(base);
    cut_all(edges, true);
    Priced baseline = price_cuts(search, base, edges, INFINITY);
    Priced found = whole;
    /* The roofline knows nothing of the passes that a ranking must take, or of a chunk's pairs. And
     * no cut gives a mixed batch the two tiles that it lacks. */
    bool has_room =
        whole.us > CLEAR_GAIN * roofline && !written->ranked && !mixes_kinds(search->input, plain);
    Priced apart = loose ? price_passes(search, loose) : (Priced){.us = INFINITY};
    if (CLEAR_GAIN * apart.us < fmin(whole.us, baseline.us)) {
        found = apart;
    } else if (baseline.us < whole.us || has_room) {
        found = search_edges(search, base, edges, baseline, whole.us);
        found = loose ? share_reads(search, loose, share_edges(search, loose, found)) : found;
        bool cuts_may_pay = found.us < whole.us || baseline.us < FAR_RATIO * whole.us;
        found = loose && cuts_may_pay ? share_products(search, loose, found) : found;
    }

    /* The least of many prices is likely to be too low, so it must gain clearly, unless the
     * baseline rules out the program as written anyway. A spread row is one more such find, so the
     * others need only beat it, and gain clearly on the program without it. */
    double unspread_us = whole.us + spread_gain_us(whole);
    const char *objection =
        baseline.us < whole.us ? objection_to(search, baseline, unspread_us) : NULL;
    Priced best = objection ? whole : quicker(whole, baseline);
    if ((best.us < whole.us || (found.us < whole.us && CLEAR_GAIN * found.us < unspread_us)) &&
        !objection_to(search, found, unspread_us))
        best = found;
    Schedule *schedule = isfinite(best.us) ? best.schedule : plain;
    schedule->reason = best.us < written_us
                           ? "these nests are quicker than the program as it is written"
                       : schedule_is_split(plain) ? plain->reason
                       : schedule_is_split(schedule)
                           ? "sizes that are multiples of a vector allow a quicker version"
                           : "no other nests are clearly quicker";
    schedule->us = best.us;
    /* What a program touches is estimated for each form anew, to within a few percent. */
    schedule->roofline_us = fmin(roofline, fmin(whole.us, found.us));
    if (!written->ranked && schedule != chunks.schedule)
        warn_if_slow(search, schedule, best.us, roofline);
    add_rival(schedule, "as written", written_us);
    add_rival(schedule,
              objection ? arena_format(base->program->arena, "every edge cut, but %s", objection)
                        : "every edge cut",
              baseline.us);
    add_rival(schedule, "the quickest found", fmin(found.us, best.us));
    return schedule;
}

/* For tests. A draw that breaks a rule of the IR loses its halos one by one, and then its cuts. */
static Schedule *cut_as_pinned(Draft *written, Schedule *plain, NestsPin pin) {
    Text text = {.arena = written->program->arena};
    program_print(written->program, &text);
    uint64_t draw = 0;
    for (size_t i = 0; i < text.length; i++)
        draw = hash_mix(draw, (uint8_t)text.bytes[i]);
    Draft *base = pin != NESTS_RANDOM || draw % 4 ? loose_draft(written->input) : NULL;
    bool shares = base && pin != NESTS_ALL;
    ShiftedList shifted = shares ? find_shifted(base->program, base->profile) : (ShiftedList){0};
    base = base ? base : written;
    EdgeList edges = find_edges(base);
    for (size_t i = 0; i < edges.count; i++)
        edges.items[i].cut =
            pin == NESTS_ALL || (pin == NESTS_RANDOM && hash_mix(draw, i) >> 32 & 1);
    for (size_t i = 0; i < shifted.count; i++)
        if (pin == NESTS_SHARED || hash_mix(draw, edges.count + i) >> 32 & 1)
            choose_shared(base, edges, &shifted.items[i]);
    for (size_t i = 0; i <= shifted.count + edges.count; i++) {
        Schedule *schedule = draft_finish(with_cuts(base, edges, shifted));
        if (schedule) {
            schedule->reason = "the schedule pins where it is cut";
            return schedule;
        }
        if (i < shifted.count)
            shifted.items[i].chosen = false;
        else if (i < shifted.count + edges.count)
            edges.items[i - shifted.count].cut = false;
    }
    return plain;
}

/* What a pin or a record says of the program's tiles and tasks holds for one nest. */
static const char *reason_to_stay_whole(const LowerInput *input, const Options *options) {
    if (options->nests.value == NESTS_WHOLE || pins_a_kernel(&input->schedule))
        return "the schedule is pinned";
    if (input->record.status == RECORD_HIT)
        return "a record has its schedule";
    return options->batch_invariant.value ? "batch_invariant keeps it as it is written" : NULL;
}

const Schedule *schedule_search(const LowerInput *input, Diagnostics *diagnostics) {
    Options options;
    if (!options_parse(&options, &input->schedule, input->program, diagnostics))
        return NULL;
    /* A pin or a promise is for the indices as they are written. */
    KnownPrices prices = {0};
    bool is_pinned = pins_a_kernel(&input->schedule) || options.batch_invariant.value;
    const LowerInput *whole = is_pinned ? input : choose_spelling(input, &prices);
    Draft *written = draft_create(whole);
    Draft *simplified = draft_copy(written);
    fix_windows(simplified);
    simplify_products(simplified);
    double roofline = draft_roofline_us(simplified);
    Search search = {whole, diagnostics, prices,
                     .most_bytes = fmax(ALWAYS_AFFORDED, 2 * bytes_of(written, false)),
                     .may_chunk = options.chunked.value != WISH_FALSE};
    widen_additions(written);
    Schedule *schedule = draft_finish(draft_copy(written));
    if (!schedule) {
        diagnose_error(diagnostics, NOWHERE, "add to an f32 inout, or split the program",
                       "the program is too large for the nests that its `+=` or its rankings need");
        return NULL;
    }
    const char *reason = reason_to_stay_whole(whole, &options);
    schedule->reason = !schedule_is_split(schedule) ? reason
                       : written->ranked            ? "a ranking takes several passes"
                       : is_temporary(written, (int)written->program->tensors.count - 1)
                           ? "`+=` on a narrow float sums in f32"
                           : "an output that gets `+=` is zeroed first";
    if (options.chunked.value == WISH_TRUE) {
        schedule = chunk_as_pinned(written, &options.chunked, diagnostics);
        if (!schedule)
            return NULL;
        schedule->roofline_us = roofline;
    } else if (options.nests.value <= NESTS_WHOLE && !reason) {
        schedule = run_kinds_side_by_side(whole, choose(&search, written, schedule, roofline));
    } else {
        if (options.nests.value > NESTS_WHOLE)
            schedule = cut_as_pinned(written, schedule, options.nests.value);
        schedule->reason = schedule->reason ? schedule->reason : "it has no edge to cut";
        schedule->roofline_us = roofline;
    }
    for (size_t i = 0; i < search.prices.known.count; i++)
        warn_of_fault(diagnostics, search.prices.known.items[i].price.fault);
    return schedule_verify(schedule, diagnostics) ? schedule : NULL;
}

LowerInput nest_input(const LowerInput *whole, const Schedule *schedule, int nest) {
    LowerInput input = *whole;
    input.program = schedule->nests.items[nest].program;
    input.profile = schedule->nests.items[nest].profile;
    input.partner = schedule->nests.items[nest].partner;
    input.sms = schedule->nests.items[nest].sms;
    memset(input.listings, 0, sizeof input.listings);
    return input;
}
