/* The passes over the Tile IR, in order. */
#include "compiler/tile/passes.h"

const TilePass tile_passes[] = {
    {"layouts", assign_layouts},
    {"hoist", hoist_invariants},
    {"premask", premask_scores},
    {"ahead", load_ahead},
    {"join", join_accesses},
    {"promote", promote_to_shared},
    {"privatize", privatize_additions},
    {"select", select_atoms},
    {"pipeline", pipeline_loops},
    {"specialize", specialize_warps},
    {"peel", peel_edges},
    {"overlap", overlap_products},
    {"synchronize", synchronize_threads},
    {"allocate", allocate_shared},
    {NULL, NULL},
};

static bool check(const TileKernel *kernel, const char *pass, Text *listing,
                  Diagnostics *diagnostics) {
    if (!tile_verify(kernel, pass, diagnostics))
        return false;
    if (listing) {
        text_format(listing, "%s; after %s\n", listing->length ? "\n" : "", pass);
        tile_print(kernel, listing);
    }
    return true;
}

static bool run_passes(TileKernel *kernel, const KernelSchedule *schedule, const Program *marked,
                       Text *listing, Diagnostics *diagnostics) {
    tile_build(kernel, schedule, marked);
    if (!check(kernel, "build", listing, diagnostics))
        return false;
    for (const TilePass *pass = tile_passes; pass->name; pass++) {
        pass->run(kernel);
        if (!check(kernel, pass->name, listing, diagnostics))
            return false;
    }
    return true;
}

TileKernel *tile_compile(const KernelSchedule *schedule, const Program *marked, Text *listing,
                         Diagnostics *diagnostics) {
    if (!kernel_schedule_verify(schedule, diagnostics))
        return NULL;
    jmp_buf on_full;
    TileKernel *kernel = ARENA_NEW(diagnostics->arena, TileKernel);
    *kernel = (TileKernel){diagnostics->arena, schedule->frame, .traced = marked,
                           .body = ARENA_NEW(diagnostics->arena, TileBlock), .on_full = &on_full};
    if (setjmp(on_full)) {
        tile_refuse_length(diagnostics, kernel->latest);
        return NULL;
    }
    bool passed = run_passes(kernel, schedule, marked, listing, diagnostics);
    kernel->on_full = NULL;
    return passed ? kernel : NULL;
}
