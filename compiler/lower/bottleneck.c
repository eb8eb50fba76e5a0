/* Says what costs a kernel the most, in the program's terms, and what its author could change. */
#include "compiler/lower/stages/graph.h"

/* Something is the cause if it accounts for this share of the time. */
static const double MAJOR_SHARE = 0.4;

static bool blame(Quote *price, Location location, const char *cause, const char *remedy) {
    *price = (Quote){price->us, location, cause, .remedy = remedy};
    return true;
}

/* The reduction or scan with the most terms; without one, the value with the most points. */
static const Value *largest_value(const Design *design) {
    const Value *largest = NULL;
    double most = -1;
    for (size_t i = 0; i < design->analysis.live.count; i++) {
        const Value *value = design->analysis.live.items[i];
        double points = points_along(design, value->free | value->bound) * (value->bound ? 2 : 1);
        if (points >= most && value->location.file) {
            largest = value;
            most = points;
        }
    }
    return largest;
}

static bool blame_stores(Quote *price, const Design *design) {
    for (size_t i = 0; i < design->analysis.accesses.count; i++) {
        const Access *access = &design->analysis.accesses.items[i];
        if (!access->store)
            continue;
        if (access->store->kind == STATEMENT_ADD &&
            contention_us(design, access) > MAJOR_SHARE * price->us)
            return blame(price, access->store->location, "each term is an atomic addition",
                         "sum the terms that go to one element, and add that sum");
        if (design->work.hazards && design->work.hazards[access->tensor] == HAZARD_SNAPSHOT)
            return blame(
                price, access->store->location,
                "it may overwrite what is read later, so each call copies the whole tensor",
                "store to an output, or read only the elements that this statement stores");
    }
    return false;
}

static bool blame_product(Quote *price, const Design *design, const Value *value) {
    const Product *product = design->tiling.products[value->id];
    if (product && product->multiplier == MULTIPLY_FMA && product->remedy)
        return blame(
            price, value->location,
            arena_format(design->arena, "it is off the tensor cores, since %s", product->reason),
            product->remedy);
    if (!tensor_product(&design->tiling, value) ||
        unbuffered_us(design, value) < MAJOR_SHARE * price->us)
        return false;
    return blame(price, value->location, "the product waits for each tile of a factor",
                 "let an unshifted index walk along each factor's rows, and make those multiples "
                 "of 16 bytes");
}

static bool blame_tasks(Quote *price, const Design *design, Location location) {
    const Program *program = design->program;
    int fold = first_fold(program);
    if (fold >= 0 && program->stages.items[fold].stepped)
        return blame(price, program->stages.items[fold].location,
                     "each step waits for the one before",
                     "take a chunk at a time, without step: 1, or give the program more tasks");
    double tiles = tiles_along(design, &design->tiling, program->tasks);
    if (design->graph || design->work.split_stage >= 0 || 2 * tiles > design->target->typical_sms)
        return false;
    return blame(price, location, arena_format(design->arena, "only %.0f SMs have work", tiles),
                 "give the program more tasks, or its fold a reduce");
}

void find_bottleneck(Quote *price, const Design *design) {
    const Design *whole = design;
    for (size_t i = 0; whole->graph && i < whole->graph->phases.count; i++)
        if (whole->graph->phases.items[i].design->tiling.workload_us > design->tiling.workload_us)
            design = whole->graph->phases.items[i].design;
    const Value *largest = largest_value(design);
    Location location = largest ? largest->location : NOWHERE;
    if (blame_stores(price, design) || (largest && blame_product(price, design, largest)) ||
        blame_tasks(price, design, location))
        return;
    blame(
        price, location,
        arena_format(design->arena, "its tiles are bound by %s", design->tiling.bound),
        "let the longest index walk through neighbouring elements of the largest tensors, and give "
        "short ranges constant lengths; -W perf names the accesses that are slow");
}
