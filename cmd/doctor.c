/* dfc doctor: tries each thing that dfc needs, and says what is found and what is missing. */
#include "cmd/common/cache_options.h"
#include "cmd/common/device/cuda_session.h"
#include "codegen/process.h"
#include "codegen/ptx.h"
#include "compiler/driver/upkeep.h"
#include "compiler/driver/version.h"
#include "runtime/target.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { NAME_BYTES = 128 };

static void say(bool found, const char *what, const char *details, const char *consequence) {
    printf("%-8s %-9s %s\n", found ? "found" : "missing", what, details);
    if (!found && consequence)
        printf("%-18s %s\n", "", consequence);
}

/* Assembling shows that ptxas runs, and that there is room for its files. */
static bool examine_ptxas(Arena *arena) {
    static const char module[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
                                 ".visible .entry nothing() { ret; }\n";
    Diagnostics faults = {.arena = arena};
    Ptxas ptxas;
    bool works = ptxas_find(&ptxas, &faults) &&
                 ptxas_assemble(&ptxas, target_find("sm_80"), module, &(Cubin){0}, &faults);
    if (works)
        say(true, "ptxas", arena_format(arena, "%s, %s", ptxas.version, ptxas.path), NULL);
    else
        say(false, "ptxas", faults.list.items->message, faults.list.items->hint);
    return works;
}

static DfcStatus examine_gpu(CudaSession *session, int number, Arena *arena) {
    CUdevice device;
    CudaDeviceFacts facts;
    char name[NAME_BYTES];
    TRY(DRIVER_CALL(session, cuDeviceGet, &device, number));
    TRY(dfcrt_cuda_describe(&facts, &session->driver, device, &session->error));
    TRY(SESSION_CALL(session, cuDeviceGetName, name, sizeof name, device));
    Text usable = {.arena = arena};
    for (size_t i = 0; i < target_count; i++)
        if (dfcrt_target_runs_on(targets[i].name, facts.compute_capability))
            text_format(&usable, "%s%s", usable.length ? ", " : "", targets[i].name);
    say(true, arena_format(arena, "GPU %d", number),
        arena_format(arena, "%s, %d SMs, runs %s", name, facts.sms,
                     usable.length ? text_string(&usable) : "none of dfc's targets"),
        NULL);
    return DFC_OK;
}

static void examine_gpus(Arena *arena) {
    CudaSession session;
    int count = 0;
    DfcStatus status = cuda_session_open(&session);
    if (status == DFC_OK)
        status = DRIVER_CALL(&session, cuDeviceGetCount, &count);
    for (int i = 0; status == DFC_OK && i < count; i++)
        status = examine_gpu(&session, i, arena);
    if (status != DFC_OK)
        say(false, "GPU", session.error.message, "dfc can still compile, and run on the emulator");
    cuda_session_close(&session);
}

static void examine_cache(const CompileOptions *options, Arena *arena) {
    static const char advice[] = "every compile starts afresh: name a folder in DFC_CACHE_DIR";
    const char *directory = options->cache_directory;
    if (!directory) {
        say(false, "cache", "HOME is not set", advice);
        return;
    }
    CacheSurvey survey = {0};
    int error = folder_create(arena, directory);
    if (!error)
        error = access(directory, W_OK) == 0 ? upkeep_survey(&survey, directory, arena) : errno;
    const char *use = arena_format(arena, "%s of %s", size_text(arena, survey.bytes),
                                   size_text(arena, options->cache_limit));
    say(!error, "cache", arena_format(arena, "%s: %s", directory, error ? strerror(error) : use),
        advice);
}

/* A build leaves it beside the program, and an installation in lib/. */
static void examine_library(Arena *arena) {
    static const char *const places[] = {"libdfcrt.so", "../lib/libdfcrt.so"};
    const char *folder = process_own_folder(arena);
    for (size_t i = 0; folder && i < COUNT_OF(places); i++) {
        const char *path = arena_format(arena, "%s/%s", folder, places[i]);
        if (access(path, R_OK) == 0) {
            say(true, "libdfcrt", path, NULL);
            return;
        }
    }
    say(false, "libdfcrt", "it is neither beside dfc nor in ../lib",
        "C and C++ programs need it to launch kernels: `make install` installs it");
}

void command_doctor(Invocation *invocation) {
    Arena *arena = invocation->arena;
    if (!command_parse_plain(invocation, NULL, 0) || !cache_options_choose(invocation, NULL))
        return;
    say(true, "dfc", arena_format(arena, "%s, sources %.12s", DFC_VERSION, dfc_source_hash), NULL);
    say(true, "LLVM", ptx_llvm_version(arena), NULL);
    if (!examine_ptxas(arena))
        invocation->status = EXIT_MISSING;
    examine_library(arena);
    examine_cache(&invocation->compile, arena);
    examine_gpus(arena);
}
