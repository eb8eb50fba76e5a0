/* The functions of topk, argtopk and cutoff. Each writes its rows into its table, and the runtime
 * sorts them and answers. */
#include "codegen/host/writer.h"

#include "ir/index/build.h"
#include "runtime/graph/host.h"

static void fill_row(HostWriter *writer, const Value *value, uint32_t table, LLVMValueRef first) {
    LLVMBuilderRef builder = writer->builder;
    int axis = innermost(value->bound);
    LLVMValueRef saved = frame_get(writer, FRAME_POSITIONS + axis);
    LLVMValueRef cursor = host_variable(writer, first);
    Loop loop = host_loop_open(writer, axis);
    LLVMValueRef numbers[] = {host_value(writer, value->operands[0]),
                              value->op == OP_CUTOFF ? host_value(writer, value->operands[1])
                                                     : loop.position};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        LLVMValueRef next =
            LLVMBuildAdd(builder, host_read(writer, cursor), host_integer(writer, 1), "");
        LLVMBuildStore(builder, next, cursor);
        LLVMBuildStore(builder, numbers[i], cell_number(writer, host_cell_at(writer, table, next)));
    }
    host_loop_close(writer, &loop);
    frame_set(writer, FRAME_POSITIONS + axis, saved);
}

/* `fields` are those of a HostRanking. */
static LLVMValueRef ask_runtime(HostWriter *writer, const LLVMValueRef *fields) {
    enum { FIELDS = sizeof(HostRanking) / sizeof(uint64_t) };
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef record = LLVMGetPoison(LLVMArrayType2(writer->integer, FIELDS));
    for (unsigned i = 0; i < FIELDS; i++)
        record = LLVMBuildInsertValue(builder, record, fields[i], i, "");
    LLVMTypeRef types[] = {writer->pointer, writer->pointer};
    LLVMValueRef arguments[] = {call_member(writer, offsetof(HostCall, tables)),
                                host_variable(writer, record)};
    return LLVMBuildCall2(builder, LLVMFunctionType(writer->integer, types, COUNT_OF(types), false),
                          call_member(writer, offsetof(HostCall, rank)), arguments, COUNT_OF(types),
                          "");
}

void host_write_ranking(HostWriter *writer, const Value *value) {
    LLVMBuilderRef builder = writer->builder;
    const Program *program = writer->program;
    uint32_t table = value_table(program, value);
    int axis = innermost(value->bound);
    LLVMValueRef argument = host_value(writer, value->operands[value->operand_count - 1]);
    LLVMValueRef count = LLVMBuildSub(builder, frame_get(writer, FRAME_HIGHS + axis),
                                      frame_get(writer, FRAME_LOWS + axis), "");
    LLVMValueRef cells =
        LLVMBuildAdd(builder, LLVMBuildAdd(builder, count, count, ""), host_integer(writer, 1), "");
    LLVMValueRef first = LLVMBuildMul(
        builder, host_key(writer, ranked_rows(program, value) & ~program->tasks), cells, "");

    LLVMValueRef stamp = host_stamp(writer, value);
    LLVMValueRef held =
        LLVMBuildLoad2(builder, writer->integer, host_cell_at(writer, table, first), "");
    LLVMBasicBlockRef after = host_if(writer, LLVMBuildICmp(builder, LLVMIntNE, held, stamp, ""));
    fill_row(writer, value, table, first);
    LLVMValueRef header = host_cell_at(writer, table, first);
    LLVMBuildStore(builder, stamp, header);
    LLVMBuildStore(builder, host_integer(writer, 0), cell_number(writer, header));
    host_end_if(writer, after);

    HostQuestion question = value->op == OP_TOPK      ? HOST_VALUE_AT
                            : value->op == OP_ARGTOPK ? HOST_POSITION_AT
                                                      : HOST_CUTOFF;
    LLVMValueRef fields[] = {host_integer(writer, table),
                             first,
                             count,
                             host_integer(writer, value->operands[0]->type == TYPE_F32),
                             host_integer(writer, question),
                             argument,
                             host_number(writer, value->type, op_identity(value->op, value->type))};
    LLVMBuildRet(builder, ask_runtime(writer, fields));
}
