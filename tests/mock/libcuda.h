/* A stand-in for libcuda.so.1. It holds its callers to the driver's documented rules and records
 * what they ask for, but runs no kernel. Device memory is host memory. GPU 0 is like an H100, GPU 1
 * like an A100, and GPU 2 like an H100 with fewer SMs. */
#ifndef DFC_TESTS_MOCK_LIBCUDA_H
#define DFC_TESTS_MOCK_LIBCUDA_H

#include <cuda.h>
#include <stdbool.h>

enum { MOCK_PARAMETERS = 16, MOCK_GLOBAL_ADDRESS = 0x7000000 };

typedef struct {
    CUtensorMapDataType type;
    unsigned rank;
    uint64_t address, extents[5], strides[4];
    unsigned box[5];
    CUtensorMapSwizzle swizzle;
    CUtensorMapL2promotion promotion;
} MockMap;

typedef struct {
    /* Set by a test. */
    int parameter_count;
    CUresult launch_result;

    int launches, copies, fills, allocations, frees, waits, occupancy_queries;
    CUlaunchConfig launch;
    CUcontext context;
    bool dependent;
    uint64_t parameters[MOCK_PARAMETERS]; /* the first 8 bytes of each; of a map, its address */
    MockMap map;
    const CUtensorMap *encoded; /* the last map */
    uint64_t map_word;          /* its second word when launched; encoding sets all those bits */
    int dependent_launches, event_records, stream_waits, event_waits, pinned_allocations;
    int live; /* memory, libraries, streams, graphs and events that were made and not freed */
    void (*on_launch)(const char *kernel, void **parameters); /* a test may set it */
    int graph_launches, patches, encodings;
    bool refuses_patches; /* a test may set it */
    /* Of all that has run, plainly or in a CUDA graph. A test's function digests each launch. */
    uint64_t digest;
    uint64_t (*digest_launch)(const char *kernel, void **parameters);
} MockRecord;

/* The calling thread's. tests/support/package_checks.py mirrors its layout. */
MockRecord *mock_record(void);

#endif
