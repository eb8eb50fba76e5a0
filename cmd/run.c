/* dfc run: one call of a program, on the reference evaluator, the emulator or a GPU. */
#include "cmd/common/call/call_files.h"

#include <stdio.h>

enum { SHOWN_ELEMENTS = 6 };

static void print_beginning(const NamedTensor *named, Arena *arena) {
    const HostTensor *tensor = &named->tensor;
    printf("%s: %s%s =", named->name, type_name(tensor->type),
           subscripts_text(tensor->shape, tensor->rank, arena));
    int64_t count = host_tensor_count(tensor);
    int64_t subscripts[MAX_RANK] = {0};
    for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
        Number number = host_tensor_get(tensor, host_tensor_offset(tensor, subscripts));
        printf(" %s", number_text(tensor->type, number, arena));
        host_tensor_step(tensor, tensor->rank, subscripts);
    }
    puts(count > SHOWN_ELEMENTS ? " ..." : count ? "" : " nothing");
}

void command_run(Invocation *invocation) {
    Call call = {.device = "emu"};
    CallFiles files = {0};
    call_add_file_options(invocation, &files);
    if (!call_prepare(&call, invocation, NULL, 0) || !call_save_inputs(&call, &files) ||
        !call_execute(&call) || !call_save_outputs(&call, &files))
        return;
    NamedTensorList results = name_tensors(&call.arguments, ROLE_INPUT, invocation->arena);
    for (size_t i = 0; i < results.count && !files.outputs; i++)
        print_beginning(&results.items[i], invocation->arena);
}
