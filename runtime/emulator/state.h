/* The emulated GPU's state. */
#ifndef DFC_RUNTIME_EMULATOR_STATE_H
#define DFC_RUNTIME_EMULATOR_STATE_H

#include "runtime/emulator/clock.h"
#include "runtime/emulator/fiber.h"

#define ALL_LANES UINT32_MAX
#define NO_AGENT UINT32_MAX

enum {
    LANES = 32,
    GROUP_WARPS = 4,
    GROUP_THREADS = GROUP_WARPS * LANES,
    MAX_THREADS = 1024,
    NAMED_BARRIERS = 16,
    MAX_MBARRIERS = 1024,
    MAX_COMMITS = 32, /* that a wait can look back over */
    SHARED_BASE = 1024,
    RANK_SHIFT = 24,  /* of a CTA's rank in its shared addresses */
    SHARED_LINE = 16, /* the widest access */
    POISON = 0xff,    /* as bytes of any float type, a NaN */
};

typedef struct Machine Machine;
typedef struct Cta Cta;
typedef struct Access Access;
typedef struct Cell Cell;
typedef struct Chunk Chunk;
typedef struct Copy Copy;
typedef struct Visit Visit;

/* The first STREAM_COUNT kinds are work that threads commit in groups and wait for. */
typedef enum {
    AGENT_COPIES,   /* one thread's cp.async copies */
    AGENT_STORES,   /* one thread's tensor stores */
    AGENT_PRODUCTS, /* one warpgroup's wgmmas */
    STREAM_COUNT,
    AGENT_TENSOR_COPIES = STREAM_COUNT, /* those of one mbarrier */
    AGENT_THREAD,
} AgentKind;

typedef struct {
    AgentKind kind;
    const Cta *cta;
} Agent;

typedef struct {
    Copy *first, *last;
} CopyQueue;

/* One thread's view of one such agent. */
typedef struct {
    Stamp stamp;             /* of what it starts now; NO_AGENT before the first */
    uint32_t waited, fenced; /* the times up to which it has done so itself */
    uint32_t commits;
    CopyQueue queue;
} Stream;

typedef enum {
    WAIT_NONE,
    WAIT_WARP,
    WAIT_GROUP,
    WAIT_CLUSTER,
    WAIT_BARRIER,
    WAIT_MBARRIER,
    WAIT_REGISTERS,
    WAIT_GLOBAL,
    WAIT_SPIN, /* only in the report of a deadlock: it can run, but gets nowhere */
} Wait;

typedef struct {
    Cta *cta;
    EmuThread *lanes;
    uint32_t ready, exited, gathered; /* sets of lanes; one that is running is not ready */
    const EmuSite *collective;        /* where the gathered lanes are */
    bool listed;                      /* in Machine.runnable */
    bool sluggish;                    /* the adversary prefers others */
} Warp;

/* A thread's latest trip round a loop. */
typedef struct {
    const EmuSite *loop;
    uint64_t variables; /* a hash of them */
    uint64_t progress;  /* Machine.progress at its end */
    bool idle;          /* nothing changed anywhere while it lasted */
} Lap;

struct EmuThread {
    Fiber fiber;
    Cta *cta;
    Warp *warp;
    uint32_t index, lane_bit;
    Stamp now;
    Clock *known;
    uint32_t fenced;          /* its own time at its latest proxy fence */
    bool has_waited;          /* for any of its streams */
    bool follows_predecessor; /* it has waited for the kernel before */

    /* The instruction that it last waited in. */
    Wait wait;
    const EmuSite *site;
    const EmuValue *operands;
    EmuValue *results;
    EmuThread *next_waiter;

    Lap lap;
    Stream streams[STREAM_COUNT];
    uint32_t commit_times[STREAM_COUNT][MAX_COMMITS]; /* rings */
};

typedef struct {
    int warps;                 /* that are gathered */
    const EmuSite *collective; /* where they are */
    int registers;             /* of each thread; 0 until it changes them */
    EmuThread *wanting;        /* waits for more of them on behalf of all */
} Group;

typedef struct {
    const EmuSite *site;       /* of the first to arrive */
    uint32_t arrived, waiting; /* sets of warps */
    Gathering gathering;
} Barrier;

typedef struct {
    Cta *cta;
    uint32_t offset;
    const EmuThread *unfenced; /* who initialised it, until that thread's fence */
    uint32_t parity;           /* of the phase in progress */
    int32_t expected, pending; /* arrivals */
    int64_t pending_bytes;
    EmuThread *waiters;
    CopyQueue copies; /* tensor copies, and the arrivals that follow cp.async copies */
    int tensor_copies;

    Stamp stamp; /* of the tensor copies of this phase */
    Gathering gathering;
    Clock *completed; /* what a waiter learns; NULL in the first phase */
    /* The latest waiter's clock before and after: the next one's is most often the same. */
    uint64_t learner;
    Clock *learnt;
} Mbarrier;

/* The history of SHARED_LINE bytes, in cells of 1 << shift bytes. */
typedef struct {
    Cell *cells;
    uint8_t shift, capacity;
} Line;

/* What a CTA starts afresh, all zero. Pointers lead into its cluster's chunks. */
typedef struct {
    uint32_t index;
    int running; /* threads */
    int copies_in_flight;
    int free_registers; /* for each thread of a warpgroup */
    Group groups[MAX_THREADS / GROUP_THREADS];
    Barrier barriers[NAMED_BARRIERS];
    uint32_t mbarrier_count;
    Visit *visits;      /* by each thread of the cluster; NULL before the first */
    Gathering farewell; /* what its threads knew when they ended */
} CtaState;

struct Cta {
    Machine *machine;
    Cluster *cluster;
    uint32_t sm;
    CtaState state;
    EmuThread *threads;
    Warp warps[MAX_THREADS / LANES];
    Mbarrier *mbarriers[MAX_MBARRIERS];
    uint8_t *shared;
    uint32_t shared_base, shared_bytes;
    Line *lines;
    void *stacks;
    size_t stacks_bytes;
};

/* What a cluster starts afresh, all zero. */
typedef struct {
    int running; /* CTAs */
    uint32_t agent_count;
    uint32_t arrived, excused; /* warps: at the cluster's barrier, and ended */
    Gathering gathering;
    Chunk *chunk;
    size_t chunk_used;
    Clock *free_clocks;
    Access *free_accesses;
    Copy *free_copies;
} ClusterState;

/* A place where clusters run, one after another, on the same fibers. In a kernel without clusters,
 * each CTA is one. */
struct Cluster {
    Machine *machine;
    ClusterState state;
    Agent *agents; /* first the threads, CTA by CTA */
    uint32_t agent_capacity;
    Chunk *chunks;
    uint32_t size;
    Cta ctas[];
};

struct Machine {
    const EmuLaunch *launch;
    EmuFault *fault;
    bool failed;
    Fiber host;
    EmuThread *running;
    uint64_t random;
    uint64_t clock_serial;
    uint64_t time;     /* virtual: it goes up with each turn and each look at it */
    uint64_t progress; /* goes up with whatever might end a spin */

    Cluster **clusters;
    uint32_t cluster_size, grid; /* the grid in clusters */
    uint32_t cluster_count, cluster_capacity, resident;
    /* The nth cluster to start is (first_cluster + n * cluster_step) % grid. */
    uint32_t started, first_cluster, cluster_step;
    uint32_t start_odds; /* one turn in this many starts one; 0 starts all that fit at once */

    Warp **runnable; /* every warp with a ready lane, and some without */
    uint32_t runnable_count;
    Warp *turn;
    int quantum;
    uint32_t first_lane;
    bool descending;

    EmuThread *watchers; /* waiting on global memory */
    bool global_changed;
};

#endif
