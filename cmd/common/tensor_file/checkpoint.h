/* A model's weights as Hugging Face keeps them: one safetensors file, or shards with an index. */
#ifndef DFC_CMD_COMMON_TENSOR_FILE_CHECKPOINT_H
#define DFC_CMD_COMMON_TENSOR_FILE_CHECKPOINT_H

#include "compiler/support/files.h"
#include "compiler/workload/workload.h"

/* Appends the arguments that the graph names under `checkpoint`, but for those that `tensors` has
 * already. `path` is the model's folder, its index or its one file. What is read joins `inputs`. */
bool checkpoint_read(NamedTensorList *tensors, const Parsed *parsed, const char *path,
                     PathList *inputs, Diagnostics *diagnostics);

#endif
