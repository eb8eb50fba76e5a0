/* From the efforts of one task tile to the time of a chunk, of an item, and of the whole workload.
 */
#ifndef DFC_COMPILER_COST_TILE_TIME_H
#define DFC_COMPILER_COST_TILE_TIME_H

#include "compiler/cost/effort.h"

typedef struct {
    Estimate estimate;
    double period_us;        /* from one chunk to the next, when all SMs are at work */
    double chunks_in_flight; /* that just keep the memory busy; 0 unless that is the bound */
    int registers;           /* that a thread is expected to need */
    const char *bound;       /* what limits the speed */
    double workload_us;      /* with the launch */
} TileTime;

TileTime time_tiles(const TiledKernel *kernel, const Efforts *efforts);

/* What the CTAs of a multicast pair wait for each other before they start; 0 without multicast. */
double pairing_us(const TiledKernel *kernel);

/* Whether one warp can issue so many TMA copies for each chunk, in half of the chunk's time. */
bool one_warp_can_issue(const CostModel *model, double copies, double period_us);

#endif
