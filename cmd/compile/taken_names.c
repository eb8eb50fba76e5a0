#define _GNU_SOURCE /* for memmem */
#include "cmd/compile/taken_names.h"

#include "compiler/driver/artifact.h"
#include "compiler/support/json.h"
#include "runtime/graph/host.h"
#include "runtime/metadata.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* The headers at the top of the default include paths, as patterns of the shell. */
static const struct {
    const char *owner, *patterns;
} headers[] = {
    {"dfc", "dfcrt dfcrt_graph"},
    {"the C standard",
     "assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal "
     "stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn "
     "string tgmath threads time uchar wchar wctype"},
    {"the C library",
     "aio aliases alloca ar argp argz byteswap cpio crypt dirent dlfcn elf endian envz err error "
     "execinfo fcntl features fmtmsg fnmatch fpu_control fstab fts ftw gconv getopt glob grp "
     "gshadow iconv ieee754 ifaddrs langinfo lastlog libgen libintl link malloc mcheck memory "
     "mntent monetary mqueue netdb nl_types nss obstack paths poll printf proc_service pthread pty "
     "pwd re_comp regex regexp resolv sched search semaphore sgtty shadow spawn stab stdio_ext "
     "strings syscall sysexits syslog tar termio termios thread_db ttyent ucontext ulimit unistd "
     "utime utmp utmpx values wait wordexp"},
    {"the C compiler", "*intrin arm_acle arm_bf16 arm_fp16 arm_neon arm_sve cet cpuid cxxabi "
                       "mm3dnow mm_malloc omp openacc quadmath stdfix syslimits unwind varargs"},
    {"CUDA",
     "builtin_types channel_descriptor common_functions cooperative_groups cuComplex cublas "
     "cublas[LX]t cublas_api cublas_v2 cuda cuda[A-Z]* cuda_awbarrier* cuda_bf16 cuda_fp[0-9] "
     "cuda_fp16 cuda_*_api cuda_*_interop cuda_occupancy cuda_pipeline* cuda_runtime cuda_stdint "
     "cudalibxt cudart_platform cudnn cudnn_adv cudnn_backend cudnn_cnn cudnn_graph cudnn_ops "
     "cudnn_version cudnn*_v[0-9] cufft cufftXt cufftw cufile cupti cupti_* curand curand_* "
     "cusolver[A-Z]* cusolver_common cusparse cusparse_v2 device_*functions "
     "device_launch_parameters device_types driver_functions driver_types fatbinary_section "
     "generated_*_meta host_config host_defines library_types math_constants math_functions mma "
     "nccl nccl_device npp nppcore nppdefs nppi nppi_* npps npps_* nvFatbin nvJitLink "
     "nvPTXCompiler nvToolsExt* nv_decode nvblas nvjpeg nvml nvperf_* nvrtc nvvm "
     "sm_*_atomic_functions sm_*_intrinsics surface_*functions surface_types texture_*functions "
     "texture_types vector_functions vector_types"},
};

bool check_header_name(const char *name, Diagnostics *diagnostics) {
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        char *rest = arena_format(diagnostics->arena, "%s", headers[i].patterns);
        for (const char *pattern; (pattern = strsep(&rest, " "));) {
            if (fnmatch(pattern, name, 0) != 0)
                continue;
            diagnose(diagnostics, SEVERITY_ERROR, NOWHERE,
                     "the output '%s.h' would hide a header of %s", name, headers[i].owner);
            return diagnose_hint(diagnostics, "choose another name, such as 'my_%s'", name);
        }
    }
    return true;
}

/* What dfc's own output has somewhere; or, for a listing, the texts that it may start with. */
static const struct {
    const char *inside, *starts[4];
} marks[OUTPUT_COUNT] = {
    [OUTPUT_SCHEDULE] = {.starts = {"nests \""}},
    [OUTPUT_INDEX] = {.starts = {"program "}},
    [OUTPUT_TILE] = {.starts = {"; after build", "schedule:"}},
    [OUTPUT_THREAD] = {.starts = {"kernel "}},
    [OUTPUT_LLVM] = {.starts = {"; ModuleID = 'dfc'"}},
    [OUTPUT_PTX] = {.inside = METADATA_PREFIX},
    [OUTPUT_CUBIN] = {.inside = METADATA_PREFIX},
    [OUTPUT_HEADER] = {.inside = ", compiled by dfc"},
    [OUTPUT_LIBRARY] = {.inside = HOST_ENTRY_PREFIX},
};

static bool is_output(const Text *found, Output output) {
    if (output == OUTPUT_ARTIFACT) {
        json_t *json = json_read(found);
        bool is_artifact = artifact_is_one(json);
        json_decref(json);
        return is_artifact;
    }
    for (const char *const *start = marks[output].starts; *start; start++)
        if (strncmp(text_string(found), *start, strlen(*start)) == 0)
            return true;
    const char *inside = marks[output].inside;
    return inside && memmem(found->bytes, found->length, inside, strlen(inside));
}

bool check_replaceable(const char *path, Output output, Diagnostics *diagnostics) {
    struct stat status;
    Text found = {.arena = diagnostics->arena};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size ||
        (file_read(path, &found) == 0 && is_output(&found, output)))
        return true;
    diagnose(diagnostics, SEVERITY_ERROR, NOWHERE,
             "the output '%s' would replace a file that dfc did not write", path);
    return diagnose_hint(diagnostics, "name another folder with -o, or delete the file");
}
