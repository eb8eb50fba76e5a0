/* What a GPU can do in a given time. Only this folder and the calibration may include this header,
 * which `make lint` checks. */
#ifndef DFC_COMPILER_COST_CONSTANTS_H
#define DFC_COMPILER_COST_CONSTANTS_H

#include "compiler/cost/model.h"
#include "ir/schedule/atoms.h"

struct CostModel {
    const char *name;
    const char *source;  /* where the figures come from */
    const char *version; /* the name, and a hash of the constants */

    double launch_us;       /* of a kernel that does nothing */
    double round_trip_us;   /* of one load that misses the caches */
    double memory_gb_per_s; /* read from HBM by the whole GPU */
    double l2_gb_per_s;     /* read from the L2 cache by the whole GPU */
    double sm_gb_per_s;     /* the most that one SM can draw */
    double clock_ghz;

    /* For one SM, in a cycle. */
    double shared_bytes;
    double group_products, warp_products; /* of 16-bit factors, by wgmma and by mma.sync */

    double l2_megabytes;
    double l2_round_trip_us;
    double signal_us;   /* of stores, a barrier, and an atomic addition that releases them */
    double relaunch_us; /* that a second, dependent launch adds */

    double cluster_barrier_us;
    double cluster_gb_per_s; /* that one SM reads from another's shared memory */
    /* The part of the SMs that clusters of each size can fill. */
    double cluster_4_share, cluster_8_share, cluster_16_share;

    /* The rest are optional in a file, and `dfc tune --calibrate` does not measure them. */

    /* Latencies, in cycles. */
    double barrier_cycles;    /* of a barrier in a pipeline's loop */
    double arithmetic_cycles; /* that an instruction waits for the result of the one before */
    double shuffle_cycles;    /* also of a read of shared memory, and of a special function */
    double product_cycles;    /* from a tensor-core instruction to the use of its result */
    double exchange_cycles;   /* of a round through shared memory, with its barriers */
    double tma_issue_cycles;  /* that a warp takes to issue one TMA copy */
    double prefix_sum_cycles; /* to add one task tile to the prefix sum of a stream-K plan */
    double atomic_cycles;     /* between two atomic additions to one line of the L2 cache */
    double bin_cycles;        /* that shared memory takes to add a warp's scattered terms, */
    double swap_cycles;       /* and the same by compare-and-swap */

    /* For one SM, in a cycle, without tensor cores. */
    double fma_lanes;           /* its peak */
    double logic_lanes;         /* comparisons, selections, shifts and bitwise operations */
    double special_lanes;       /* of the special function unit */
    double unbuffered_elements; /* that it loads one by one and puts where a product needs them */

    /* The memory system. */
    double latency_bytes;      /* that an SM draws during a round trip under load */
    double run_overhead_bytes; /* what starting a new run of addresses costs HBM */
    double gather_requests;    /* that one line counts as, when cp.async copies it */
    double atomic_lines;       /* of the L2 cache that can take atomic additions at once */
    double fold_slowdown;  /* against sm_gb_per_s, of an SM that also computes on what it loads */
    double store_slowdown; /* against sm_gb_per_s, of an SM that stores */
    double cached_instructions; /* that the instruction cache holds */
};

/* The products of this type that one SM makes in a cycle by the atom. */
double atom_rate(const CostModel *model, Atom atom, Type type);

static inline double transfer_us(double bytes, double gb_per_s) {
    return bytes / gb_per_s / 1e3;
}

static inline double cycles_us(const CostModel *model, double cycles) {
    return cycles / model->clock_ghz / 1e3;
}

/* Of a load whose requests queue behind those of the other SMs. */
static inline double busy_round_trip_us(const CostModel *model) {
    return 2 * model->round_trip_us;
}

#endif
