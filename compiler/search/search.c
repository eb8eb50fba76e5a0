/* Chooses a program's nests. */
#include "compiler/search/schedule.h"

const Schedule *schedule_search(const LowerInput *whole, Arena *arena, Diagnostics *diagnostics) {
    (void)diagnostics;
    Schedule *schedule = ARENA_NEW(arena, Schedule);
    *schedule = (Schedule){whole->program, (int)whole->program->tensors.count,
                           .reason = "the program is one nest as it is written"};
    LIST_PUSH(arena, schedule->nests, (Nest){whole->program, .profile = whole->profile});
    return schedule;
}

LowerInput nest_input(const LowerInput *whole, const Schedule *schedule, int nest) {
    LowerInput input = *whole;
    input.program = schedule->nests.items[nest].program;
    input.profile = schedule->nests.items[nest].profile;
    return input;
}
