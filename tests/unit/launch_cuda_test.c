/* libdfcrt's public calls, on real cubins and a mock driver. */
#include "tests/unit/launch_sample.h"

#include "codegen/ptx.h"
#include "codegen/ptxas.h"
#include "ir/index/build.h"
#include "runtime/cubin.h"
#include "runtime/cuda_driver.h"
#include "tests/mock/libcuda.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOCK_FUNCTIONS(X)                                                                          \
    X(mock_record)                                                                                 \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxGetCurrent)                                                                             \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)

static struct { MOCK_FUNCTIONS(CUDA_MEMBER) } mock_cuda;

static CUcontext enter(CUdevice device) {
    CUcontext context;
    mock_cuda.cuDevicePrimaryCtxRetain(&context, device);
    mock_cuda.cuCtxSetCurrent(context);
    return context;
}

/* An empty kernel, with the sample's metadata under this name. */
static void add_kernel(Text *ptx, Sample *sample, const char *name) {
    sample->program->name = name;
    sample_describe(sample);
    text_format(ptx, ".visible .entry %s() { ret; }\n", name);
    ptx_embed(ptx, sample->blob.symbol, sample->blob.bytes, sample->blob.size);
    assert_non_null(strstr(text_string(ptx), ".global .align 16 "));
}

static Cubin assemble_kernels(Sample *sample, const Text *kernels) {
    Text ptx = {.arena = &sample->arena};
    text_format(&ptx, ".version 8.0\n.target sm_90a\n.address_size 64\n%s", text_string(kernels));
    Ptxas ptxas;
    Cubin cubin;
    assert_true(ptxas_find(&ptxas, &sample->diagnostics));
    assert_true(ptxas_assemble(&ptxas, target_find("sm_90a"), text_string(&ptx), &cubin,
                               &sample->diagnostics));
    return cubin;
}

static Cubin assemble(Sample *sample, const char *const *names, size_t count) {
    Text kernels = {.arena = &sample->arena};
    for (size_t i = 0; i < count; i++)
        add_kernel(&kernels, sample, names[i]);
    return assemble_kernels(sample, &kernels);
}

static Cubin assemble_one(Sample *sample) {
    return assemble(sample, (const char *[]){"sample"}, 1);
}

static DfcKernel *load(Sample *sample) {
    Cubin cubin = assemble_one(sample);
    DfcKernel *kernel;
    enter(0);
    sample_expect(sample, dfc_kernel_load(&kernel, cubin.bytes, cubin.length, NULL, &sample->error),
                  DFC_OK, "");
    *mock_cuda.mock_record() =
        (MockRecord){.parameter_count = (int)sample->kernel.parameters.count};
    return kernel;
}

static DfcStatus launch(Sample *sample, const DfcKernel *kernel, void *stream) {
    return dfc_launch(kernel, &sample->arguments, sample->workspace, SAMPLE_WORKSPACE, stream,
                      &sample->error);
}

static void expect_refusal(Sample *sample, Cubin cubin, DfcLoadOptions options, DfcStatus status,
                           const char *words) {
    DfcKernel *kernel;
    options.size = sizeof options;
    sample_expect(sample,
                  dfc_kernel_load(&kernel, cubin.bytes, cubin.length, &options, &sample->error),
                  status, words);
    assert_null(kernel);
}

static void test_loading_refuses_what_it_cannot_run(void **state) {
    Sample *sample = *state;
    const DfcLoadOptions plain = {0};
    Cubin cubin = assemble_one(sample);
    expect_refusal(sample, cubin, (DfcLoadOptions){.interface_hash = 1}, DFC_ERROR_INTERFACE,
                   "header");
    expect_refusal(sample, cubin, (DfcLoadOptions){.name = "other"}, DFC_ERROR_FORMAT, "'other'");
    expect_refusal(sample, assemble(sample, NULL, 0), plain, DFC_ERROR_FORMAT, "not made by dfc");
    for (Cubin cut = cubin; cut.length-- > 0;)
        expect_refusal(sample, cut, plain, DFC_ERROR_FORMAT, "cubin");
    sample->kernel.target = target_find("sm_120");
    expect_refusal(sample, assemble_one(sample), plain, DFC_ERROR_TARGET,
                   "for sm_120, but GPU 0 is sm_90");
    DfcKernel *kernel;
    sample_expect(sample, dfc_kernel_load_file(&kernel, "absent.cubin", NULL, &sample->error),
                  DFC_ERROR_FILE, "cannot read 'absent.cubin': No such file");
}

/* Whatever is found in a damaged file lies within it. */
static void test_damaged_cubins_are_read_within_bounds(void **state) {
    Sample *sample = *state;
    Cubin cubin = assemble_one(sample);
    char *bytes = arena_copy(&sample->arena, cubin.bytes, cubin.length, 1);
    for (size_t bit = 0; bit < 8 * cubin.length; bit++) {
        EmbeddedMetadata found;
        bytes[bit / 8] ^= 1 << bit % 8;
        if (dfcrt_cubin_find(&found, bytes, cubin.length, NULL, NULL) == DFC_OK)
            assert_in_range((const char *)found.bytes - bytes, 0, cubin.length - found.size);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

static void test_a_kernel_is_found_by_name_and_described(void **state) {
    Sample *sample = *state;
    Cubin cubin = assemble(sample, (const char *[]){"one", "one_more"}, 2);
    expect_refusal(sample, cubin, (DfcLoadOptions){0}, DFC_ERROR_FORMAT, "holds 2 kernels");
    DfcLoadOptions options = {sizeof options, "one", metadata_interface_hash(sample->program)};
    DfcKernel *kernel;
    assert_int_equal(dfc_kernel_load(&kernel, cubin.bytes, cubin.length, &options, NULL), DFC_OK);
    assert_string_equal(dfc_kernel_name(kernel), "one");
    assert_string_equal(dfc_kernel_fingerprint(kernel), "f00d");
    assert_int_equal(dfc_kernel_tensor(kernel, Y)->role, DFC_INOUT);
    assert_string_equal(dfc_kernel_scalar(kernel, EXTRA)->name, "EXTRA");
    assert_null(dfc_kernel_tensor(kernel, SAMPLE_TENSORS));
    assert_null(dfc_kernel_scalar(kernel, SAMPLE_SCALARS));
    dfc_kernel_free(kernel);
}

static void test_what_the_driver_is_given(void **state) {
    Sample *sample = *state;
    DfcKernel *kernel = load(sample);
    MockRecord *record = mock_cuda.mock_record();
    *(float *)sample->tensors[Y].data = 42;
    sample_expect(sample, launch(sample, kernel, CU_STREAM_PER_THREAD), DFC_OK, "");
    assert_int_equal(record->allocations + record->waits, 0);
    assert_int_equal(record->launch.gridDimX, 264);
    assert_int_equal(record->launch.blockDimX, 96);
    assert_int_equal(record->launch.sharedMemBytes, SAMPLE_SHARED);
    assert_ptr_equal(record->launch.hStream, CU_STREAM_PER_THREAD);
    assert_false(record->dependent);

    assert_ptr_equal(record->parameters[0], sample->tensors[Y].data);
    assert_memory_equal(&record->parameters[1], &(float){0.125F}, sizeof(float));
    assert_int_equal(record->parameters[2], 7);
    assert_true(*(const float *)record->parameters[3] == 42);
    assert_ptr_equal(record->parameters[4], sample->tensors[X].data);
    assert_int_equal(record->map.type, CU_TENSOR_MAP_DATA_TYPE_UINT16);
    assert_memory_equal(record->map.extents, ((uint64_t[]){64, SAMPLE_ROWS, 4}), 24);
    assert_memory_equal(record->map.strides, ((uint64_t[]){512, 128}), 16);
    assert_memory_equal(record->map.box, ((unsigned[]){64, 8, 2}), 12);
    assert_int_equal(record->map.swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
    assert_int_equal(record->map.promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);

    sample_set_rows(sample, 0);
    assert_int_equal(dfc_launch(kernel, &sample->arguments, NULL, 0, NULL, NULL), DFC_OK);
    assert_int_equal(record->launches, 1);
    sample_set_rows(sample, 1);
    record->launch_result = CUDA_ERROR_LAUNCH_FAILED;
    sample_expect(sample, launch(sample, kernel, NULL), DFC_ERROR_CUDA, "cuLaunchKernelEx failed");
    dfc_kernel_free(kernel);
}

static void test_an_empty_tensor_is_mapped_to_zeros(void **state) {
    Sample *sample = *state;
    sample->kernel.cta_limit = NULL;
    sample->kernel.dependent_launch = true;
    sample->kernel.regions.items[0].kind = REGION_SCRATCH; /* no fill comes before it */
    DfcKernel *kernel = load(sample);
    const MockRecord *record = mock_cuda.mock_record();
    sample_set_rows(sample, 0);
    sample->tensors[X].data = NULL;
    sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
    assert_true(record->dependent);
    assert_memory_equal(record->map.extents, ((uint64_t[]){1, 1, 1}), 24);
    assert_memory_equal((const char *)sample->blob.bytes + record->map.address -
                            MOCK_GLOBAL_ADDRESS,
                        (char[16]){0}, 16);
    dfc_kernel_free(kernel);
}

static void test_reset_clears_counters_only_if_there_are_any(void **state) {
    Sample *sample = *state;
    for (int counters = 1; counters >= 0; counters--) {
        sample->kernel.regions.items[0].kind = counters ? REGION_COUNTERS : REGION_SCRATCH;
        DfcKernel *kernel = load(sample);
        memset(sample->workspace, 1, SAMPLE_WORKSPACE);
        assert_int_equal(
            dfc_workspace_reset(kernel, sample->workspace, SAMPLE_WORKSPACE, NULL, NULL), DFC_OK);
        assert_int_equal(!memchr(sample->workspace, 1, SAMPLE_WORKSPACE), counters);
        dfc_kernel_free(kernel);
    }
}

/* The sample's counters grow with its rows, so a call with fewer may have left scratch there. */
static void test_a_launch_zeroes_counters_only_if_their_length_varies(void **state) {
    Sample *sample = *state;
    for (int varies = 1; varies >= 0; varies--) {
        if (!varies) {
            sample->kernel.regions.items[0].bytes = value_integer(sample->program, 128);
            sample->kernel.cta_limit = NULL;
        }
        DfcKernel *kernel = load(sample);
        memset(sample->workspace, 1, SAMPLE_WORKSPACE);
        sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
        assert_int_equal(mock_cuda.mock_record()->fills, varies);
        assert_int_equal(!memchr(sample->workspace, 1, 256 * SAMPLE_ROWS + 4 * 264), varies);
        dfc_kernel_free(kernel);
    }
}

/* The launch takes the kernel without counters, and its scratch ends the workspace. */
static void test_scratch_stays_off_the_counters_of_an_alternative(void **state) {
    enum { COUNTERS = 4096, SCRATCH = 17152 + 512 };
    Sample *sample = *state;
    Kernel *described = &sample->kernel;
    const Value *zero = value_integer(sample->program, 0);
    Text kernels = {.arena = &sample->arena};
    described->regions.items[0] =
        (Region){REGION_COUNTERS, "", value_integer(sample->program, COUNTERS), zero, 0};
    add_kernel(&kernels, sample, "sample$1");
    described->regions.items[0] = (Region){REGION_SCRATCH, "", zero, zero, 0};
    described->alternative_count = 1;
    described->choice = zero;
    add_kernel(&kernels, sample, "sample");
    Cubin cubin = assemble_kernels(sample, &kernels);
    DfcKernel *kernel;
    size_t bytes;
    enter(0);
    assert_int_equal(dfc_kernel_load(&kernel, cubin.bytes, cubin.length, NULL, NULL), DFC_OK);
    assert_int_equal(dfc_workspace_size(&bytes, kernel, &sample->arguments, NULL), DFC_OK);
    assert_int_equal(bytes, COUNTERS + SCRATCH);
    assert_int_equal(dfc_launch(kernel, &sample->arguments, sample->workspace, bytes, NULL, NULL),
                     DFC_OK);
    assert_int_equal(dfc_launch(kernel, &sample->arguments, sample->workspace,
                                bytes - WORKSPACE_ALIGN, NULL, NULL),
                     DFC_ERROR_WORKSPACE);
    dfc_kernel_free(kernel);
}

static int restore_first_gpu(void **state) {
    unsetenv("MOCK_CUDA_FIRST_GPU");
    return sample_tear_down(state);
}

#define FIRST_GPU_TEST(test) cmocka_unit_test_setup_teardown(test, sample_set_up, restore_first_gpu)

/* GPU 1 is an A100, and runs the kernel. */
static void test_an_unfit_gpu_is_passed_over(void **state) {
    static const struct {
        const char *first_gpu, *words;
        DfcStatus status;
    } cases[] = {{"86", "needs 150000 bytes of shared memory, but GPU 0 has", DFC_ERROR_TARGET},
                 {"lost", "could not set up 'sample' on GPU 0", DFC_ERROR_CUDA}};
    Sample *sample = *state;
    sample->kernel.target = target_find("sm_80");
    sample->kernel.shared_bytes = 150000;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("MOCK_CUDA_FIRST_GPU", cases[i].first_gpu, 1);
        DfcKernel *kernel = load(sample);
        sample_expect(sample, launch(sample, kernel, NULL), cases[i].status, cases[i].words);
        enter(1);
        sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
        dfc_kernel_free(kernel);
    }
}

static void test_an_image_must_fit_the_gpus_shared_memory(void **state) {
    Sample *sample = *state;
    Cubin small = assemble_one(sample);
    sample->kernel.shared_bytes = 150000;
    Cubin large = assemble_one(sample);
    const DfcImage images[] = {{"sm_80", large.bytes, large.length},
                               {"sm_80", small.bytes, small.length}};
    const DfcImage *image;
    setenv("MOCK_CUDA_FIRST_GPU", "86", 1);
    enter(0);
    assert_int_equal(dfc_image_pick(&image, images, 2, NULL), DFC_OK);
    assert_ptr_equal(image, &images[1]);
    sample_expect(sample, dfc_image_pick(&image, images, 1, &sample->error), DFC_ERROR_TARGET,
                  "sm_80 (with more shared memory than this GPU has)");
    mock_cuda.cuCtxSetCurrent(NULL);
    assert_int_equal(dfc_image_pick(&image, images, 1, NULL), DFC_OK);
}

/* A row of x is 512 bytes. */
static void test_bit_85_is_cleared_in_small_maps_on_blackwell(void **state) {
    static const struct {
        const char *target, *gpu;
        int rows;
        bool cleared;
    } cases[] = {{"sm_100", "100", 255, true},
                 {"sm_100", "100", 256, false},
                 {"sm_120", "121", 6, true},
                 {"sm_90a", "90", 6, false}};
    Sample *sample = *state;
    sample->kernel.regions.count = 0;
    sample->kernel.parameters.items[3] = sample->kernel.parameters.items[0];
    sample->tensors[X].data = (void *)((uintptr_t)1 << 55);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("MOCK_CUDA_FIRST_GPU", cases[i].gpu, 1);
        sample->kernel.target = target_find(cases[i].target);
        sample_set_rows(sample, cases[i].rows);
        DfcKernel *kernel = load(sample);
        sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
        assert_int_equal(~mock_cuda.mock_record()->map_word, cases[i].cleared ? 1 << 21 : 0);
        dfc_kernel_free(kernel);
    }
}

/* The mock's 132 SMs are six groups that hold 44 CTAs each. A row is 64 CTAs of work. */
static void test_grids_are_whole_clusters_that_fit(void **state) {
    static const struct {
        int cluster, most_sms, ctas_per_sm, rows, ctas, queries;
    } cases[] = {{0, 100, 2, 6, 200, 0}, {0, 500, 2, 6, 264, 0}, {2, 0, 2, 6, 264, 1},
                 {8, 0, 2, 6, 240, 1},   {16, 0, 2, 6, 192, 1},  {8, 0, 1, 6, 128, 1},
                 {8, 51, 2, 6, 96, 1},   {8, 1, 2, 6, 8, 1},     {6, 0, 2, 1, 66, 1},
                 {5, 1, 0, 6, 385, 0}};
    Sample *sample = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sample->kernel.cluster = cases[i].cluster;
        sample->kernel.most_sms = cases[i].most_sms;
        sample->kernel.ctas_per_sm = cases[i].ctas_per_sm;
        sample_set_rows(sample, cases[i].rows);
        DfcKernel *kernel = load(sample);
        for (int repeat = 0; repeat < 2; repeat++)
            sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
        assert_int_equal(mock_cuda.mock_record()->launch.gridDimX, cases[i].ctas);
        assert_int_equal(mock_cuda.mock_record()->occupancy_queries, cases[i].queries);
        dfc_kernel_free(kernel);
    }
}

static void test_each_context_gets_its_own_grid_and_verdict(void **state) {
    Sample *sample = *state;
    DfcKernel *kernel = load(sample);
    size_t larger, smaller;
    assert_int_equal(dfc_workspace_size(&larger, kernel, &sample->arguments, NULL), DFC_OK);
    enter(2);
    assert_int_equal(dfc_workspace_size(&smaller, kernel, &sample->arguments, NULL), DFC_OK);
    assert_true(smaller < larger);
    sample_expect(sample, launch(sample, kernel, NULL), DFC_OK, "");
    assert_int_equal(mock_cuda.mock_record()->launch.gridDimX, 2 * 114);
    enter(1);
    sample_expect(sample, launch(sample, kernel, NULL), DFC_ERROR_TARGET, "GPU 1 is sm_80");
    mock_cuda.cuCtxSetCurrent(NULL);
    sample_expect(sample, launch(sample, kernel, NULL), DFC_ERROR_CUDA, "no CUDA context");
    sample_expect(sample, launch(sample, NULL, NULL), DFC_ERROR_ARGUMENT, "the kernel is NULL");
    dfc_kernel_free(kernel);
}

enum { THREAD_LAUNCHES = 2000 };

typedef struct {
    Sample *sample;
    const DfcKernel *kernel;
    CUcontext context, context_after;
    CUstream stream;
    int right;
} Worker;

static void *launch_often(void *argument) {
    Worker *worker = argument;
    for (int i = 0; i < THREAD_LAUNCHES; i++)
        worker->right += launch(worker->sample, worker->kernel, worker->stream) == DFC_OK &&
                         mock_cuda.mock_record()->context == worker->context;
    mock_cuda.cuCtxGetCurrent(&worker->context_after);
    return NULL;
}

static void test_threads_borrow_their_streams_contexts(void **state) {
    Sample *sample = *state;
    sample->kernel.regions.items[2] = sample->kernel.regions.items[1]; /* no snapshot to race on */
    DfcKernel *kernel = load(sample);
    Worker workers[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        workers[i] = (Worker){sample, kernel, .context = enter(2 * i)};
        mock_cuda.cuStreamCreate(&workers[i].stream, 0);
        assert_int_equal(pthread_create(&threads[i], NULL, launch_often, &workers[i]), 0);
    }
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(workers[i].right, THREAD_LAUNCHES);
        assert_null(workers[i].context_after);
        mock_cuda.cuStreamDestroy(workers[i].stream);
    }
    dfc_kernel_free(kernel);
}

/* Once the mock is loaded, its soname answers every request for the driver. */
static bool load_mock(char *program) {
    static const char *const symbols[] = {MOCK_FUNCTIONS(CUDA_SYMBOL) NULL};
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/../mock/libcuda.so.1", dirname(program));
    if (dlopen(path, RTLD_NOW))
        return dfcrt_cuda_bind(&mock_cuda, symbols, NULL) == DFC_OK;
    print_error("%s\n", dlerror());
    return false;
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(test_loading_refuses_what_it_cannot_run),
        SAMPLE_TEST(test_damaged_cubins_are_read_within_bounds),
        SAMPLE_TEST(test_a_kernel_is_found_by_name_and_described),
        SAMPLE_TEST(test_what_the_driver_is_given),
        SAMPLE_TEST(test_an_empty_tensor_is_mapped_to_zeros),
        SAMPLE_TEST(test_reset_clears_counters_only_if_there_are_any),
        SAMPLE_TEST(test_a_launch_zeroes_counters_only_if_their_length_varies),
        SAMPLE_TEST(test_scratch_stays_off_the_counters_of_an_alternative),
        FIRST_GPU_TEST(test_an_unfit_gpu_is_passed_over),
        FIRST_GPU_TEST(test_an_image_must_fit_the_gpus_shared_memory),
        FIRST_GPU_TEST(test_bit_85_is_cleared_in_small_maps_on_blackwell),
        SAMPLE_TEST(test_grids_are_whole_clusters_that_fit),
        SAMPLE_TEST(test_each_context_gets_its_own_grid_and_verdict),
        SAMPLE_TEST(test_threads_borrow_their_streams_contexts),
    };
    return argc > 0 && load_mock(argv[0]) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
