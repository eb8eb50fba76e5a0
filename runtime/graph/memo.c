#include "runtime/graph/memo.h"

#include "runtime/failure.h"

void dfcrt_memo_note_sizes(Memo *memo, const DfcOperation *operation, CUcontext context) {
    const DfcArguments *arguments = &operation->arguments;
    bool same = memo->context == context;
    memo->context = context;
    for (size_t i = 0; i < arguments->tensor_count; i++)
        for (int d = 0; d < arguments->tensors[i].rank; d++) {
            same &= memo->tensors[i].shape[d] == arguments->tensors[i].shape[d];
            memo->tensors[i].shape[d] = arguments->tensors[i].shape[d];
        }
    for (size_t i = 0; i < arguments->scalar_count; i++) {
        same &= memo->scalars[i].integer == arguments->scalars[i].integer;
        memo->scalars[i] = arguments->scalars[i];
    }
    if (!same)
        memo->stage = MEMO_EMPTY;
}

void dfcrt_memo_note_addresses(Memo *memo, const DfcOperation *operation) {
    Span workspace = {(uintptr_t)operation->workspace, operation->workspace_bytes};
    bool same =
        memo->workspace.address == workspace.address && memo->workspace.bytes == workspace.bytes;
    memo->workspace = workspace;
    for (size_t i = 0; i < operation->arguments.tensor_count; i++) {
        same &= memo->tensors[i].data == operation->arguments.tensors[i].data;
        memo->tensors[i].data = operation->arguments.tensors[i].data;
    }
    if (!same && memo->stage > MEMO_MEASURED)
        memo->stage = MEMO_MEASURED;
}

DfcStatus dfcrt_memo_record(Memo *memo, const DfcOperation *operation, DfcError *error) {
    dfcrt_recording_clear(&memo->recording);
    memo->is_captured = memo->is_joined = false;
    TRY(dfcrt_launch_record(&memo->recording, operation->kernel, &operation->arguments,
                            memo->workspace, error));
    memo->stage = MEMO_RECORDED;
    return DFC_OK;
}
