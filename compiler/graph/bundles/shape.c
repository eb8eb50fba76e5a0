/* The CTA that the steps of a bundle share. */
#include "compiler/graph/bundles/bundles.h"

#include "ir/index/build.h"
#include "ir/support/numbers.h"

enum {
    SM_REGISTERS = 64 * 1024,
    FEWEST_REGISTERS = 24,
    MOST_REGISTERS = 255,
    MOST_THREADS = 1024,
    /* A persistent CTA waits much of the time, so an SM should hold a few. With all 16 named
     * barriers each, it holds no more than four. */
    WANTED_CTAS = 3,
    MOST_PERSISTENT_CTAS = 4,
    MOST_PACKED = GUEST_BARRIERS / 2, /* a kernel has at least two */
    LEAST_SHARED_BYTES = 48 * 1024,
    SPARE_SHARED_BYTES = 2 * 1024, /* the driver's kilobyte for each CTA, and the controller's */
};

const Target *guest_target(const Target *target, Arena *arena) {
    Target *guest = arena_copy(arena, target, 1, sizeof *target);
    guest->shared_bytes =
        greatest(target->shared_bytes / WANTED_CTAS, LEAST_SHARED_BYTES) - SPARE_SHARED_BYTES;
    guest->tensor_copies = guest->group_products = guest->multicast = false;
    guest->most_cluster = 0;
    guest->dependent_launch = true; /* the controller stands in for it */
    return guest;
}

static bool has_opcode(const Block *block, Opcode opcode) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        if (instruction->opcode == opcode || has_opcode(instruction->body, opcode) ||
            has_opcode(instruction->otherwise, opcode))
            return true;
    }
    return false;
}

static bool needs_work_before_launch(const Region *region) {
    return region->kind == REGION_SNAPSHOT ||
           (region->kind == REGION_COUNTERS &&
            (region->bytes->op != OP_CONSTANT || region->bytes_per_cta->op != OP_CONSTANT));
}

static bool has_counters_by_cta(const Kernel *kernel) {
    int64_t bytes = 0;
    if (kernel->regions.count && kernel->regions.items->kind == REGION_COUNTERS)
        value_is_integer(kernel->regions.items->bytes_per_cta, &bytes);
    return bytes != 0;
}

const char *obstacle_to_bundling(const Kernel *kernel, bool persistent) {
    if (kernel->cluster > 1 || kernel->maps.count || has_opcode(kernel->code.entry, T_GROUP_MMA))
        return "uses clusters, TMA or wgmma";
    if (has_opcode(kernel->code.entry, T_SET_REGISTERS))
        return "moves registers between its warps";
    if (kernel->partner || kernel->planning)
        return "has kernels that run at the same time, or a host plan";
    if (kernel->threads + (persistent ? WARP_SIZE : 0) > MOST_THREADS)
        return "leaves no room for a controller warp";
    if (!persistent && (kernel->regions.count || kernel->ctas_per_sm))
        return "needs the workspace or all the SMs to itself";
    bool prepares =
        has_counters_by_cta(kernel) && kernel->cta_limit && kernel->cta_limit->op != OP_CONSTANT;
    for (size_t i = 0; i < kernel->regions.count; i++)
        prepares |= needs_work_before_launch(&kernel->regions.items[i]);
    return prepares ? "needs a copy or a memset before its launch" : NULL;
}

int bundle_add_guest(BundleSchedule *schedule, const Kernel *kernel, Arena *arena) {
    for (size_t i = 0; i < schedule->guests.count; i++)
        if (schedule->guests.items[i].kernel == kernel)
            return (int)i;
    LIST_PUSH(arena, schedule->guests, (Guest){kernel, 1});
    return (int)schedule->guests.count - 1;
}

/* The most variables that are in scope at once, such as accumulators. */
static int count_carried(const Block *block) {
    int own = 0, most = 0;
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        own += instruction->opcode == T_VARIABLE;
        most = greatest(most, own + greatest(count_carried(instruction->body),
                                             count_carried(instruction->otherwise)));
    }
    return most;
}

/* What the search left each thread, unless that is far more than it can use. */
static int registers_of(const Kernel *kernel) {
    enum { USUAL_REGISTERS = 128 };
    int allowed = least(SM_REGISTERS / (kernel->threads * kernel->resident_ctas), MOST_REGISTERS);
    return least(allowed, USUAL_REGISTERS + count_carried(kernel->code.entry)) / 8 * 8;
}

/* Warps are dealt to an SM's four quarters, each with its own registers. */
static int threads_that_fit(int registers) {
    return SM_REGISTERS / 4 / (registers * WARP_SIZE) * GROUP_SIZE;
}

static int count_resident(const BundleSchedule *schedule, int registers, const Target *target) {
    int threads = schedule->workers + (schedule->persistent ? WARP_SIZE : 0);
    int by_shared = target->shared_bytes / (schedule->shared_bytes + SPARE_SHARED_BYTES);
    int by_threads = least(threads_that_fit(registers), target->threads_per_sm) / threads;
    return least(least(by_threads, by_shared), schedule->persistent ? MOST_PERSISTENT_CTAS : 32);
}

/* A persistent CTA runs several narrow CTAs as one item. If an SM holds only one, that is widened.
 */
static void pack_guests(BundleSchedule *schedule, int registers, const Target *target) {
    schedule->workers = round_up(schedule->workers, GROUP_SIZE);
    schedule->shared_bytes = greatest(schedule->shared_bytes, MOST_PACKED * GUEST_ALIGN);
    if (count_resident(schedule, registers, target) == 1)
        schedule->workers = greatest(threads_that_fit(registers) - GROUP_SIZE, schedule->workers);
    schedule->workers = least(schedule->workers, MOST_THREADS - WARP_SIZE);
    for (size_t i = 0; i < schedule->guests.count; i++) {
        Guest *guest = &schedule->guests.items[i];
        int bytes = round_up(greatest(guest->kernel->shared_bytes, 1), GUEST_ALIGN);
        guest->packed = least(least(schedule->workers / guest->kernel->threads,
                                    GUEST_BARRIERS / guest->kernel->barriers),
                              greatest(schedule->shared_bytes / bytes, 1));
    }
}

bool bundle_shape(BundleSchedule *schedule, const Target *target) {
    int registers = FEWEST_REGISTERS;
    size_t length = 0;
    for (size_t i = 0; i < schedule->guests.count; i++) {
        const Kernel *kernel = schedule->guests.items[i].kernel;
        schedule->workers = greatest(schedule->workers, kernel->threads);
        schedule->shared_bytes =
            greatest(schedule->shared_bytes, round_up(kernel->shared_bytes, CONTROL_BYTES));
        registers = greatest(registers, registers_of(kernel));
        length += kernel->code.length;
    }
    if (schedule->persistent)
        pack_guests(schedule, registers, target);
    int resident = count_resident(schedule, registers, target);
    schedule->resident_ctas = greatest(resident, 1);
    return resident > 0 && length <= LONG_CODE;
}
