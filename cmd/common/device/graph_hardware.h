/* What a graph needs on real GPUs beyond what one kernel does. */
#ifndef DFC_CMD_COMMON_DEVICE_GRAPH_HARDWARE_H
#define DFC_CMD_COMMON_DEVICE_GRAPH_HARDWARE_H

#include "cmd/common/device/gpu.h"

/* Gives a loaded graph its host library, and a communicator for each rank. Reports its failure. */
bool graph_hardware_open(Gpu *gpu);
void graph_hardware_close(Gpu *gpu);

/* gpu_allocate, on any GPU. */
DfcStatus graph_hardware_allocate(Gpu *gpu, int device, CUdeviceptr *address, size_t bytes,
                                  size_t align);

#endif
