#include "compiler/cost/constants.h"
#include "compiler/search/sketch.h"

#include <math.h>

enum { TELLING_US = 50 };

static double ideal_us(const Sketch *sketch) {
    double bytes = 0, products = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        if (!sketch->analysis.accesses.items[i].container)
            bytes += call_footprint(call_size(sketch), &sketch->analysis.accesses.items[i]);
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        double points = contraction_match(&(Contraction){0}, sketch->program, value);
        FOR_EACH_INDEX (index, value->free | value->bound)
            points *= sketch->extents[index];
        products += points;
    }
    return fmax(transfer_us(bytes, sketch->model->memory_gb_per_s),
                cycles_us(sketch->model,
                          products / sketch->model->group_products / sketch->target->typical_sms));
}

static void enlarge_until(Sketch *sketch, IndexSet indices, double us) {
    for (int round = 0; round < 16 && indices && ideal_us(sketch) < us; round++)
        FOR_EACH_INDEX (index, indices) {
            sketch->extents[index] = 2 * fmax(sketch->extents[index], 1);
            sketch->enlarged = true;
        }
}

/* For a workload that is declared to be only an example: a call that takes hardly more than its
 * launch is scaled up, and so is a batch whose ranges are loaded. An extent far below the others is
 * taken to be meant. */
void enlarge_workload(Sketch *sketch) {
    const Program *program = sketch->program;
    const Traits *traits = sketch->analysis.traits;
    IndexSet open = 0, ragged = 0, loaded = 0;
    double longest = 0;
    const Pin *exact = &sketch->options.exact_workload;
    if (!exact->setting || exact->value)
        return;
    FOR_EACH_INDEX (index, sketch->analysis.used) {
        open |= index_fixed_extent(program, index) < 0 ? INDEX_BIT(index) : 0;
        ragged |= bounds_indices(program, INDEX_BIT(index)) ? INDEX_BIT(index) : 0;
        const Index *range = &program->indices.items[index];
        loaded |=
            traits[range->low->id].loads || traits[range->high->id].loads ? INDEX_BIT(index) : 0;
        longest = fmax(longest, open & INDEX_BIT(index) ? sketch->extents[index] : 0);
    }
    IndexSet batch = open & ~ragged & bounds_indices(program, loaded);
    FOR_EACH_INDEX (index, open & ~ragged)
        if (16 * sketch->extents[index] < longest)
            open &= ~INDEX_BIT(index);
    if (ideal_us(sketch) < 2 * sketch->model->launch_us)
        enlarge_until(sketch, open, 4 * TELLING_US);
    enlarge_until(sketch, batch, TELLING_US);
}

void take_workload(Sketch *sketch, const Sketch *tiled) {
    sketch->enlarged = tiled->enlarged;
    for (int index = 0; index < (int)tiled->program->indices.count; index++) {
        const Index *range = &tiled->program->indices.items[index];
        int own = index < (int)sketch->program->indices.count ? index : range->axis;
        sketch->extents[own] = fmax(sketch->extents[own], tiled->extents[index]);
    }
}
