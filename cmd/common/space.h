/* The schedules that `dfc sweep` and `dfc tune` go through. */
#ifndef DFC_CMD_COMMON_SPACE_H
#define DFC_CMD_COMMON_SPACE_H

#include "cmd/common/command.h"

typedef LIST(SettingList) ScheduleList;

/* The row of --over in a subcommand's options. */
Option space_option(SettingList *over);

/* Every combination of the values that `over` lists, the last key's changing fastest. If it is
 * empty: of every pipeline and wave scheduler, but for a key that is `pinned`. False after a usage
 * error. */
bool space_expand(ScheduleList *schedules, const SettingList *over, const SettingList *pinned,
                  Invocation *invocation);

/* "pipeline=tma waves=intrawave". */
const char *space_label(const SettingList *schedule, Arena *arena);

#endif
