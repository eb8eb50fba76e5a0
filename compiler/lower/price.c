/* The time of a whole kernel, by which it is held against others for the same work. */
#include "compiler/lower/stages/graph.h"
#include "compiler/lower/work/scheduler/selection.h"

#include <math.h>

/* A product that waits for each of its loads takes about a third longer than estimated. After a
 * merge, it also runs while the other SMs have nothing left to do. */
double kernel_us(const Design *design) {
    const Tiling *tiling = &design->tiling;
    double tail_us = design->work.split_stage < 0 ? 0 : tiling->estimate.item_us;
    for (size_t i = 0; i < design->analysis.live.count; i++)
        if (lacks_pipeline(design, design->analysis.live.items[i]))
            return 1.3 * (tiling->workload_us + tail_us);
    return tiling->workload_us;
}

double design_us(const Design *design) {
    return design->graph ? graph_us(design->graph) : kernel_us(design);
}
