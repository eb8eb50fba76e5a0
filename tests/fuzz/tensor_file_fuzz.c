/* Tensor files of every format, as the inputs of the sample program. */
#include "tests/fuzz/fuzz.h"

#include "cmd/common/tensor_file/tensor_file.h"

void fuzz_one(Fuzz *fuzz) {
    static const SourceFile file = {.path = "x.npy", .text = ""};
    Parsed parsed;
    WorkloadInput input = {.parsed = &parsed};
    if (tensor_file_parse(&input.given, &fuzz->input, (Location){.file = &file},
                          fuzz->diagnostics) &&
        front_parse(&parsed, &(FrontInput){.program = fuzz_sample_program(fuzz)}, fuzz->arena,
                    fuzz->diagnostics))
        fuzz_call(fuzz, &input);
}
