/* --device emu: one call on the emulator, or the calls of the steps that share a kernel. */
#include "cmd/common/device/emu_call.h"
#include "compiler/graph/graph.h"
#include "runtime/graph/bundle_table.h"

#include <string.h>

typedef struct {
    const Bundle *bundle; /* or NULL, for one step */
    const EmuStep *steps;
    const DeviceOptions *options;
} Job;

static bool run_nest(EmuCall *call, const DeviceOptions *options) {
    HostKernel host;
    EmuLaunch launch = {&host.kernel, .sms = emulated_sms(options), .seed = options->seed};
    emu_call_poison(call);
    if (call->launch->ctas == 0)
        return true;
    if (!jit_compile(call->kernel, &host, call->arena, call->diagnostics))
        return false;
    EmuFault fault;
    bool finished = true;
    for (; finished && call->launch->round < call->launch->rounds; call->launch->round++)
        finished = emu_call_describe(call, &launch) &&
                   (emu_launch(&launch, &fault) || jit_report_fault(&fault, call->diagnostics));
    jit_free(&host);
    return finished;
}

static bool run_step(const Job *job, Arena *arena) {
    EmuCalls calls;
    if (!emu_calls_prepare(&calls, job->steps->compilation, job->steps->arguments, job->options,
                           arena))
        return false;
    for (size_t i = 0; i < calls.count; i++)
        if (!run_nest(&calls.items[i], job->options))
            return false;
    return emu_call_decode_trace(calls.lead, job->options->trace);
}

/* A bundle's launch, as it is put together. */
typedef struct {
    const Bundle *bundle;
    Arena *arena;
    Diagnostics *diagnostics;
    BundleTable table;
    uint32_t rows;
    LIST(EmuBuffer) buffers;
} Joined;

/* The steps share many tensors, and the emulator searches the buffers at each access. */
static void add_buffer(Joined *joined, EmuBuffer buffer) {
    buffer.in_use &= !joined->bundle->persistent;
    for (EmuBuffer *known = joined->buffers.items;
         known < joined->buffers.items + joined->buffers.count; known++) {
        if (known->bytes == buffer.bytes && known->length == buffer.length &&
            known->kind == buffer.kind) {
            known->in_use &= buffer.in_use;
            return;
        }
    }
    LIST_PUSH(joined->arena, joined->buffers, buffer);
}

static bool add_row(Joined *joined, EmuCall *call) {
    DfcError error;
    EmuLaunch own = {0};
    emu_call_poison(call);
    if (call->launch->ctas != 0 && !emu_call_describe(call, &own))
        return false;
    for (size_t i = 0; i < own.buffer_count; i++)
        add_buffer(joined, own.buffers[i]);
    uint32_t count = own.ctas ? call->metadata.parameter_count : 0;
    void **parameters = ARENA_ARRAY(joined->arena, void *, count);
    for (uint32_t i = 0; i < count; i++)
        parameters[i] = dfcrt_launch_parameter(call->launch, &call->metadata.parameters[i]);
    return dfcrt_bundle_fill(joined->table, joined->rows++, own.ctas, parameters, count, &error) ==
               DFC_OK ||
           device_report(joined->diagnostics, &error);
}

static bool finish_table(uint32_t *ctas, Joined *joined, int sms) {
    size_t counter_bytes = bundle_counter_bytes(joined->rows);
    void *counters = device_allocate_aligned(joined->arena, counter_bytes);
    add_buffer(joined, (EmuBuffer){"the bundle's counters", EMU_BUFFER_COUNTERS, counters,
                                   counter_bytes, false});
    add_buffer(joined, (EmuBuffer){"the bundle's table", EMU_BUFFER_INPUT, joined->table.header,
                                   joined->table.bytes, false});
    DfcError error;
    uint32_t resident = (uint32_t)(joined->bundle->kernel->ctas_per_sm * sms);
    return dfcrt_bundle_finish(ctas, joined->table, resident, (uintptr_t)counters, &error) ==
               DFC_OK ||
           device_report(joined->diagnostics, &error);
}

static bool launch_bundle(Joined *joined, const DeviceOptions *options) {
    HostKernel host;
    EmuValue table = {(uintptr_t)joined->table.header};
    EmuLaunch launch = {&host.kernel, &table, .sms = emulated_sms(options), .seed = options->seed};
    if (!finish_table(&launch.ctas, joined, launch.sms) ||
        !jit_compile(joined->bundle->kernel, &host, joined->arena, joined->diagnostics))
        return false;
    launch.buffers = joined->buffers.items;
    launch.buffer_count = joined->buffers.count;
    EmuFault fault;
    bool finished = emu_launch(&launch, &fault) || jit_report_fault(&fault, joined->diagnostics);
    jit_free(&host);
    return finished;
}

static bool run_bundle(const Job *job, Arena *arena) {
    const Text *written = &job->bundle->table;
    void *table =
        memcpy(device_allocate_aligned(arena, written->length), written->bytes, written->length);
    Joined joined = {job->bundle, arena, job->steps->compilation->diagnostics,
                     .table = {table, written->length}};
    EmuCalls *calls = ARENA_ARRAY(arena, EmuCalls, (size_t)job->bundle->node_count);
    for (int i = 0; i < job->bundle->node_count; i++) {
        if (!emu_calls_prepare(&calls[i], job->steps[i].compilation, job->steps[i].arguments,
                               job->options, arena))
            return false;
        for (size_t nest = 0; nest < calls[i].count; nest++)
            if (!add_row(&joined, &calls[i].items[nest]))
                return false;
    }
    bool finished = launch_bundle(&joined, job->options);
    for (int i = 0; finished && job->options->trace && i < job->bundle->node_count; i++)
        finished = emu_call_decode_trace(calls[i].lead, &job->options->trace[i]);
    return finished;
}

/* A graph makes thousands of calls, so each frees its workspace and its code when it ends. */
bool device_emulate_steps(const Bundle *bundle, const EmuStep *steps,
                          const DeviceOptions *options) {
    Arena *outer = steps->compilation->arena, *arena = ARENA_NEW(outer, Arena);
    jmp_buf on_exhausted;
    *arena = (Arena){.on_exhausted = &on_exhausted, .most_bytes = outer->most_bytes};
    if (setjmp(on_exhausted)) {
        arena_free(arena);
        longjmp(*outer->on_exhausted, 1);
    }
    bool finished = (bundle ? run_bundle : run_step)(&(Job){bundle, steps, options}, arena);
    arena_free(arena);
    return finished;
}

bool device_emulate(Compilation *compilation, const DfcArguments *arguments,
                    const DeviceOptions *options) {
    return device_emulate_steps(NULL, &(EmuStep){compilation, arguments}, options);
}

bool device_run_emu(Compilation *compilation, const DfcArguments *arguments,
                    const DeviceOptions *options) {
    return (compilation->nesting || driver_lower(compilation)) &&
           device_emulate(compilation, arguments, options);
}
