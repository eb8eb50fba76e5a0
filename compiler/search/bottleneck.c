/* Says what costs a kernel the most, in the program's terms, and what its author could change. */
#include "compiler/search/stages/graph.h"

/* Something is the cause if it accounts for this share of the time. */
static const double MAJOR_SHARE = 0.4;

static bool blame(Quote *price, Location location, const char *cause, const char *remedy) {
    *price = (Quote){price->us, location, cause, .remedy = remedy};
    return true;
}

/* The reduction or scan with the most terms; without one, the value with the most points. */
static const Value *largest_value(const Sketch *sketch) {
    const Value *largest = NULL;
    double most = -1;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        double points = points_along(sketch, taken_indices(value)) * (value->bound ? 2 : 1);
        if (points >= most && value->location.file) {
            largest = value;
            most = points;
        }
    }
    return largest;
}

static bool blame_stores(Quote *price, const Sketch *sketch, const PlannedNest *nest) {
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!access->store)
            continue;
        if (access->store->kind == STATEMENT_ADD &&
            contention_us(nest, access) > MAJOR_SHARE * price->us)
            return blame(price, access->store->location, "each term is an atomic addition",
                         "sum the terms that go to one element, and add that sum");
        if (sketch->work.hazards && sketch->work.hazards[access->tensor] == HAZARD_SNAPSHOT)
            return blame(
                price, access->store->location,
                "it may overwrite what is read later, so each call copies the whole tensor",
                "store to an output, or read only the elements that this statement stores");
    }
    return false;
}

static bool blame_product(Quote *price, const Sketch *sketch, const PlannedNest *nest,
                          const Value *value) {
    const Product *product = sketch->tiling.products[value->id];
    if (product && product->atom == ATOM_FFMA && product->remedy)
        return blame(
            price, value->location,
            arena_format(sketch->arena, "it is off the tensor cores, since %s", product->reason),
            product->remedy);
    if (!tensor_product(&sketch->tiling, value) ||
        unbuffered_us(nest, value) < MAJOR_SHARE * price->us)
        return false;
    return blame(price, value->location, "the product waits for each tile of a factor",
                 "let an unshifted index walk along each factor's rows, and make those multiples "
                 "of 16 bytes");
}

static bool blame_tasks(Quote *price, const Sketch *sketch, Location location) {
    const Program *program = sketch->program;
    int fold = first_fold(program);
    if (fold >= 0 && program->stages.items[fold].stepped)
        return blame(price, program->stages.items[fold].location,
                     "each step waits for the one before",
                     "take a chunk at a time, without step: 1, or give the program more tasks");
    double tiles = tiles_along(sketch, &sketch->tiling, program->tasks);
    if (sketch->graph || sketch->chained || sketch->work.split_stage >= 0 ||
        2 * tiles > sketch->target->typical_sms)
        return false;
    return blame(price, location, arena_format(sketch->arena, "only %.0f SMs have work", tiles),
                 "give the program more tasks, or its fold a reduce");
}

static bool blame_gathers(Quote *price, const Sketch *sketch, const PlannedNest *nest) {
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->load->location.file &&
            gather_us(&nest->tiled, access) > MAJOR_SHARE * price->us)
            return blame(price, access->load->location,
                         "each element of this load is a request of its own",
                         "gather whole rows, with a last subscript that is a plain index");
    }
    return false;
}

/* A task that subscripts a loaded bound has its tiles to itself, though it shares a factor. */
static bool blame_ranges(Quote *price, const Sketch *sketch) {
    const Program *program = sketch->program;
    IndexSet lone = sketch->analysis.single & sketch->analysis.bounding &
                    ~bounds_indices(program, program->tasks);
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        Contraction product;
        if (!contraction_match(&product, program, sketch->analysis.live.items[i]))
            continue;
        for (int side = 0; side < 2; side++)
            FOR_EACH_INDEX (task, product.own[side] & lone)
                if (product.own[!side] && sketch->extents[task] >= WARP_SIZE)
                    return blame(
                        price, sketch->analysis.live.items[i]->location,
                        arena_format(sketch->arena,
                                     "each '%s' loads bounds of its own, so no tile holds several",
                                     program->indices.items[task].name),
                        "write the bounds from one loaded value for each sequence, as in "
                        "i: first[b] .. first[b + 1] with t: first[b] .. i + 1");
    }
    return false;
}

static bool blame_list(Quote *price, const Sketch *sketch, const Value *largest) {
    enum { LONG_LIST = 8 };
    for (size_t i = 0; i < sketch->analysis.live.count && largest; i++) {
        const Value *read = sketch->analysis.live.items[i];
        if (read->op == OP_SELECT && read->ref > LONG_LIST &&
            sketch->analysis.traits[read->id].loads && (read->free & largest->bound))
            return blame(price, read->location, "each read of this list is a tree of selections",
                         "pass the list as a tensor, which the lanes of a warp then hold");
    }
    return false;
}

void find_bottleneck(Quote *price, const Lowered *lowered) {
    const Sketch *whole = lowered->sketch, *sketch = whole;
    int number = 0;
    for (size_t i = 0; whole->graph && i < whole->graph->nests.count; i++)
        if (!i ||
            whole->graph->nests.items[i].sketch->tiling.workload_us > sketch->tiling.workload_us) {
            sketch = whole->graph->nests.items[i].sketch;
            number = (int)i;
        }
    const Value *largest = largest_value(sketch);
    Location location = largest ? largest->location : NOWHERE;
    PlannedKernel kernel = describe_lowered(lowered);
    const PlannedNest *nest = &kernel.nests.items[number];
    if (blame_stores(price, sketch, nest) || blame_gathers(price, sketch, nest) ||
        (largest && blame_product(price, sketch, nest, largest)) || blame_ranges(price, sketch) ||
        blame_list(price, sketch, largest) || blame_tasks(price, sketch, location))
        return;
    if (execution_us(&kernel, number) >= price->us) {
        blame(price, location, "its instructions take longer than its loads and stores",
              "do less for each term: compute what several terms share at their common indices");
        return;
    }
    blame(
        price, location,
        arena_format(sketch->arena, "its tiles are bound by %s", sketch->tiling.bound),
        "let the longest index walk through neighbouring elements of the largest tensors, and give "
        "short ranges constant lengths; -W perf names the accesses that are slow");
}
