#include "cmd/common/call/call_files.h"

NamedTensorList name_tensors(const Arguments *arguments, TensorRole without, Arena *arena) {
    NamedTensorList named = {0};
    for (size_t i = 0; i < arguments->program->tensors.count; i++) {
        const Tensor *declared = &arguments->program->tensors.items[i];
        if (declared->role != without)
            LIST_PUSH(arena, named,
                      (NamedTensor){.name = declared->name, .tensor = arguments->tensors[i]});
    }
    return named;
}

bool call_save_inputs(const Call *call, const CallFiles *files) {
    if (files->outputs && !check_spares_inputs(files->outputs, &call->compilation.inputs,
                                               call->compilation.diagnostics))
        return false;
    if (!files->inputs)
        return true;
    Arena *arena = call->compilation.arena;
    NamedTensorList named = name_tensors(&call->arguments, ROLE_OUTPUT, arena);
    for (size_t i = 0; i < call->arguments.program->symbols.count; i++) {
        const Symbol *symbol = &call->arguments.program->symbols.items[i];
        NamedTensor scalar = {.name = symbol->name, .tensor.type = symbol->type};
        host_tensor_allocate(&scalar.tensor, 0, arena);
        host_tensor_set(&scalar.tensor, 0, call->arguments.symbols[i]);
        LIST_PUSH(arena, named, scalar);
    }
    return tensor_file_write(&named, files->inputs, &call->compilation.inputs,
                             call->compilation.diagnostics);
}

bool call_save_outputs(const Call *call, const CallFiles *files) {
    Arena *arena = call->compilation.arena;
    NamedTensorList results = name_tensors(&call->arguments, ROLE_INPUT, arena);
    return !files->outputs || tensor_file_write(&results, files->outputs, &call->compilation.inputs,
                                                call->compilation.diagnostics);
}

void call_add_file_options(Invocation *invocation, CallFiles *files) {
    const Option options[] = {
        {"outputs", 0, "FILE",
         "write the outputs and inouts to this safetensors, .npz or .npy file",
         .text = &files->outputs},
        {"save-inputs", 0, "FILE", "write the call's inputs, inouts, scalars and sizes there",
         .text = &files->inputs},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        LIST_PUSH(invocation->arena, invocation->options, options[i]);
}
