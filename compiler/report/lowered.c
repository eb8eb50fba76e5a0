#include "compiler/report/lowered.h"

#include "compiler/report/report.h"
#include "compiler/tile/passes.h"

static void list_levels(const Lowered *lowered, const LowerInput *input) {
    Text *const *listings = input->listings;
    const KernelSchedule *schedule = lowered->schedule;
    if (listings[LEVEL_SCHEDULE]) {
        text_format(listings[LEVEL_SCHEDULE], "\n; kernel %s\n", input->program->name);
        kernel_schedule_print(schedule, listings[LEVEL_SCHEDULE]);
    }
    for (size_t i = 0; listings[LEVEL_INDEX] && i < schedule->nests.count; i++)
        program_print(schedule->nests.items[i].tiles.program, listings[LEVEL_INDEX]);
    if (listings[LEVEL_TILE])
        tile_compile(schedule, input->marked, listings[LEVEL_TILE], lowered->sketch->diagnostics);
    if (listings[LEVEL_THREAD])
        kernel_print(&lowered->emitted.kernel, listings[LEVEL_THREAD]);
}

json_t *report_lowered(const Lowered *lowered, const LowerInput *input) {
    list_levels(lowered, input);
    return report_decisions(lowered);
}
