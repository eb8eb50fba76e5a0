/* Measures the cost model's constants on the first GPU, in a few seconds. */
#ifndef DFC_CMD_TUNE_CALIBRATE_H
#define DFC_CMD_TUNE_CALIBRATE_H

#include "compiler/cost/model.h"

/* What the GPU does not have, such as clusters, keeps the built-in model's figure. NULL after an
 * error. */
const CostModel *calibrate_model(Diagnostics *diagnostics);

#endif
