/* What `run` and `check` share: one program, one set of arguments, and a device to run them on. */
#ifndef DFC_CMD_COMMON_CALL_CALL_H
#define DFC_CMD_COMMON_CALL_CALL_H

#include "cmd/common/command.h"
#include "cmd/common/device/device.h"

enum { NOT_GIVEN = -1 };

typedef struct {
    const char *device;
    int64_t seed, sms; /* the emulator's, or NOT_GIVEN */
    Compilation compilation;
    Arguments arguments;
    const ScheduledGraph *bundled; /* after call_bundle */
} Call;

/* Parses the command line, with the subcommand's own options, and then the program, and works out
 * the arguments. `call->device` holds the default. */
bool call_prepare(Call *call, Invocation *invocation, const Option *own, size_t own_count);

bool call_is_on(const Call *call, const char *device);

/* What --sms and --seed say. */
DeviceOptions call_device_options(const Call *call);

/* From now on a walk of the graph has the kernels that a launch of the whole runs. */
bool call_bundle(Call *call);

/* Runs on the emulator or the GPU, changing the outputs and inouts of `arguments`. */
bool call_launch(Call *call, const Arguments *arguments, DeviceOptions options);

/* The same on any device, the reference too, with the call's own arguments and options. */
bool call_execute(Call *call);

#endif
