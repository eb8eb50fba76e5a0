/* The cost model of one card. Its constants are data, in policy-records/. Outside this folder it is
 * only a handle, which is loaded, stored and passed to the functions that work out times. */
#ifndef DFC_COMPILER_COST_MODEL_H
#define DFC_COMPILER_COST_MODEL_H

#include "compiler/cost/fields.h"

typedef struct CostModel CostModel;

/* The one that is built in, unless `source` is given. NULL after an error. */
const CostModel *cost_model_load(const SourceFile *source, Diagnostics *diagnostics);

/* Optional constants that `json` lacks are those of the built-in model. NULL after an error. */
const CostModel *cost_model_read(json_t *json, const JsonFile *file);
json_t *cost_model_write(const CostModel *model);

/* Its name and a hash of its constants, which policy records and fingerprints hold. */
const char *cost_model_version(const CostModel *model);

/* The SMs, of `sms`, that clusters of this size can fill. */
int cost_model_cluster_sms(const CostModel *model, int sms, int cluster);

#endif
