/* What `dfc tune` tries, and in which order. */
#ifndef DFC_CMD_TUNE_LINEUP_H
#define DFC_CMD_TUNE_LINEUP_H

#include "cmd/common/space.h"
#include "cmd/tune/trials.h"

/* Fills in the items of `trials`: first the compiler's own pick, then each schedule of `space` that
 * makes another kernel, the best predicted first. `own` has been built. Without `given`, the space
 * is the default one: the artifact's candidates join it, and what is refused goes unreported. */
void lineup_make(Trials *trials, const Compilation *own, ScheduleList space, bool given);

#endif
