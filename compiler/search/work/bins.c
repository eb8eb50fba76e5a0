/* Decides which additions go to private bins in shared memory first. */
#include "compiler/search/work/bins.h"

#include "compiler/cost/kernel_time.h"
#include "ir/support/numbers.h"
#include "ir/thread/target.h"

#include <math.h>

enum {
    FEWEST_BYTES = 4096, /* a call's tensor may be larger than the workload's */
    MOST_BYTES = 32768,
    /* For each SM and element. Fewer do not repay the additions of each CTA's bins to the tensor.
     */
    FEWEST_TERMS = 16,
};

/* Neighbouring terms for neighbouring elements go to global memory a sector at a time, which is
 * quicker than their additions to shared memory. */
static bool adds_whole_sectors(CallSize call, const Statement *addition, const Tensor *tensor) {
    const Value *last = tensor->rank ? addition->subscripts[tensor->rank - 1] : NULL;
    FOR_EACH_INDEX (index, last ? last->free : 0)
        if (value_slope(call.program, last, index, true).most == 1 &&
            call_points(call, INDEX_BIT(index)) * type_bytes(tensor->type) >= SECTOR_BYTES)
            return true;
    return false;
}

int bins_bytes(CallSize call, int sms, int threads, int number) {
    const Program *program = call.program;
    const Tensor *tensor = &program->tensors.items[number];
    double terms = 0, bytes = tensor_bytes(tensor, call.sizes);
    double elements = bytes / type_bytes(tensor->type);
    for (size_t i = 0; i < program->stages.count; i++) {
        for (size_t k = 0; k < program->stages.items[i].body.count; k++) {
            const Statement *statement = program->stages.items[i].body.items[k];
            if (!statement_writes(statement) || statement->tensor != number)
                continue;
            if (statement->kind != STATEMENT_ADD || adds_whole_sectors(call, statement, tensor))
                return 0;
            terms += call_points(call, statement_indices(program, statement));
        }
    }
    bool per_thread = swaps_collide(call, number);
    int copies = per_thread ? threads : 1;
    if (type_bytes(tensor->type) < 4 || bytes * copies > MOST_BYTES ||
        terms < FEWEST_TERMS * fmax(elements, 1) * sms)
        return 0;
    return greatest(power_of_two_above(bytes) * copies, FEWEST_BYTES) +
           (per_thread ? 0 : SPARE_BINS_BYTES);
}
