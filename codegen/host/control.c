/* The frame, branches, loops and tables. */
#include "codegen/host/writer.h"

#include "runtime/graph/host.h"

LLVMValueRef host_integer(const HostWriter *writer, int64_t integer) {
    return LLVMConstInt(writer->integer, (uint64_t)integer, true);
}

static LLVMValueRef word_at(const HostWriter *writer, LLVMValueRef base, size_t place) {
    LLVMValueRef index = host_integer(writer, (int64_t)place);
    return LLVMBuildGEP2(writer->builder, writer->integer, base, &index, 1, "");
}

LLVMValueRef frame_get(const HostWriter *writer, int place) {
    return LLVMBuildLoad2(writer->builder, place == FRAME_CALL ? writer->pointer : writer->integer,
                          word_at(writer, writer->frame, (size_t)place), "");
}

void frame_set(const HostWriter *writer, int place, LLVMValueRef number) {
    LLVMBuildStore(writer->builder, number, word_at(writer, writer->frame, (size_t)place));
}

/* Nothing changes the call while it runs, which lets LLVM lift these loads out of loops. */
static LLVMValueRef load_invariant(const HostWriter *writer, LLVMTypeRef type,
                                   LLVMValueRef address) {
    static const char kind[] = "invariant.load";
    LLVMContextRef context = LLVMGetModuleContext(writer->module);
    LLVMValueRef load = LLVMBuildLoad2(writer->builder, type, address, "");
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
    return load;
}

LLVMValueRef call_member(const HostWriter *writer, size_t offset) {
    return load_invariant(writer, writer->pointer,
                          word_at(writer, frame_get(writer, FRAME_CALL), offset / sizeof(void *)));
}

LLVMValueRef call_element(const HostWriter *writer, size_t offset, int element) {
    return load_invariant(writer, writer->integer,
                          word_at(writer, call_member(writer, offset), (size_t)element));
}

static LLVMValueRef function_in_hand(const HostWriter *writer) {
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(writer->builder));
}

static LLVMBasicBlockRef new_block(const HostWriter *writer) {
    return LLVMAppendBasicBlockInContext(LLVMGetModuleContext(writer->module),
                                         function_in_hand(writer), "");
}

LLVMValueRef host_variable(const HostWriter *writer, LLVMValueRef initial) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(writer->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_in_hand(writer));
    LLVMPositionBuilder(writer->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef variable = LLVMBuildAlloca(writer->builder, LLVMTypeOf(initial), "");
    LLVMPositionBuilderAtEnd(writer->builder, here);
    LLVMBuildStore(writer->builder, initial, variable);
    return variable;
}

LLVMValueRef host_read(const HostWriter *writer, LLVMValueRef variable) {
    return LLVMBuildLoad2(writer->builder, LLVMGetAllocatedType(variable), variable, "");
}

LLVMBasicBlockRef host_if(const HostWriter *writer, LLVMValueRef condition) {
    LLVMBasicBlockRef then = new_block(writer), after = new_block(writer);
    LLVMBuildCondBr(writer->builder, condition, then, after);
    LLVMPositionBuilderAtEnd(writer->builder, then);
    return after;
}

void host_end_if(const HostWriter *writer, LLVMBasicBlockRef after) {
    LLVMBuildBr(writer->builder, after);
    LLVMPositionBuilderAtEnd(writer->builder, after);
}

Loop host_loop_open(HostWriter *writer, int index) {
    Loop loop = {index, new_block(writer),
                 .counter = host_variable(writer, frame_get(writer, FRAME_LOWS + index))};
    LLVMValueRef high = frame_get(writer, FRAME_HIGHS + index);
    host_end_if(writer, loop.test);
    loop.position = host_read(writer, loop.counter);
    loop.exit =
        host_if(writer, LLVMBuildICmp(writer->builder, LLVMIntSLT, loop.position, high, ""));
    frame_set(writer, FRAME_POSITIONS + index, loop.position);
    writer->scope++;
    return loop;
}

void host_loop_close(HostWriter *writer, const Loop *loop) {
    LLVMValueRef next = LLVMBuildAdd(writer->builder, loop->position, host_integer(writer, 1), "");
    LLVMBuildStore(writer->builder, next, loop->counter);
    LLVMBuildBr(writer->builder, loop->test);
    LLVMPositionBuilderAtEnd(writer->builder, loop->exit);
    writer->scope++;
}

Nest *host_nest_open(HostWriter *writer, IndexSet indices) {
    Nest *nest = ARENA_NEW(writer->arena, Nest);
    FOR_EACH_INDEX (index, indices)
        nest->loops[nest->count++] = host_loop_open(writer, index);
    return nest;
}

void host_nest_close(HostWriter *writer, const Nest *nest) {
    for (int i = nest->count; i-- > 0;)
        host_loop_close(writer, &nest->loops[i]);
    writer->scope++;
}

LLVMValueRef host_key(const HostWriter *writer, IndexSet axes) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef key = host_integer(writer, 0);
    FOR_EACH_INDEX (axis, axes) {
        LLVMValueRef low = frame_get(writer, FRAME_LOWS + axis);
        LLVMValueRef extent = LLVMBuildSub(builder, frame_get(writer, FRAME_HIGHS + axis), low, "");
        LLVMValueRef place =
            LLVMBuildSub(builder, frame_get(writer, FRAME_POSITIONS + axis), low, "");
        key = LLVMBuildAdd(builder, LLVMBuildMul(builder, key, extent, ""), place, "");
    }
    return key;
}

LLVMValueRef host_cell(const HostWriter *writer, uint32_t table, IndexSet axes) {
    return host_cell_at(writer, table, host_key(writer, axes));
}

LLVMValueRef host_cell_at(const HostWriter *writer, uint32_t table, LLVMValueRef key) {
    LLVMBuilderRef builder = writer->builder;
    LLVMTypeRef word = LLVMInt32TypeInContext(LLVMGetModuleContext(writer->module));
    LLVMTypeRef types[] = {writer->pointer, word, writer->integer};
    LLVMValueRef arguments[] = {call_member(writer, offsetof(HostCall, tables)),
                                LLVMConstInt(word, table, false), key};
    return LLVMBuildCall2(builder, LLVMFunctionType(writer->pointer, types, COUNT_OF(types), false),
                          call_member(writer, offsetof(HostCall, find)), arguments, COUNT_OF(types),
                          "");
}

LLVMValueRef cell_number(const HostWriter *writer, LLVMValueRef cell) {
    return word_at(writer, cell, offsetof(HostCell, number) / sizeof(uint64_t));
}
