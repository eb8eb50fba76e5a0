/* The functions of values that bind axes. Each remembers its results in a table over its free axes,
 * so that a reduction inside other loops is computed once a point. */
#include "codegen/host/writer.h"

#include "ir/index/build.h"

static LLVMValueRef cell_of(const HostWriter *writer, const Value *value) {
    return host_cell(writer, value_table(writer->program, value),
                     value->free & ~writer->program->tasks);
}

LLVMValueRef host_stamp(const HostWriter *writer, const Value *value) {
    return frame_get(writer, value->transient ? FRAME_CHUNK_STAMP : FRAME_TASK_STAMP);
}

static void remember(const HostWriter *writer, const Value *value, LLVMValueRef number) {
    LLVMValueRef cell = cell_of(writer, value);
    LLVMBuildStore(writer->builder, host_stamp(writer, value), cell);
    LLVMBuildStore(writer->builder, number, cell_number(writer, cell));
}

/* Floats add up, or multiply, in a double, so that a long sum in order is as good as a GPU's tree.
 */
static LLVMValueRef write_sum_or_product(HostWriter *writer, const Value *value) {
    LLVMBuilderRef builder = writer->builder;
    bool real = type_is_float(value->type), multiplies = op_reduction(value->op) == OP_PRODUCT;
    LLVMOpcode step = multiplies ? (real ? LLVMFMul : LLVMMul) : (real ? LLVMFAdd : LLVMAdd);
    LLVMTypeRef wide = LLVMDoubleTypeInContext(LLVMGetModuleContext(writer->module));
    LLVMValueRef total = host_variable(writer, real ? LLVMConstReal(wide, multiplies)
                                                    : host_integer(writer, multiplies));
    LLVMValueRef result = host_variable(
        writer, host_number(writer, value->type, op_identity(value->op, value->type)));
    const Nest *nest = host_nest_open(writer, value->bound);
    LLVMValueRef term = host_value(writer, value->operands[0]);
    if (real)
        term = LLVMBuildFPExt(builder, host_to_real(writer, term), wide, "");
    LLVMValueRef sum = LLVMBuildBinOp(builder, step, host_read(writer, total), term, "");
    LLVMBuildStore(builder, sum, total);
    if (real)
        sum = host_from_real(writer, LLVMBuildFPTrunc(builder, sum, writer->real, ""));
    LLVMBuildStore(builder, sum, result);
    if (op_is_cumulative(value->op))
        remember(writer, value, sum);
    host_nest_close(writer, nest);
    return host_read(writer, result);
}

static LLVMValueRef write_extremum(HostWriter *writer, const Value *value) {
    Op op = reduction_operation(value->op);
    LLVMValueRef best = host_variable(
        writer, host_number(writer, value->type, op_identity(value->op, value->type)));
    const Nest *nest = host_nest_open(writer, value->bound);
    LLVMValueRef term = host_value(writer, value->operands[0]);
    LLVMBuildStore(writer->builder,
                   host_apply(writer, op, value->type, value->type, host_read(writer, best), term),
                   best);
    if (op_is_cumulative(value->op))
        remember(writer, value, host_read(writer, best));
    host_nest_close(writer, nest);
    return host_read(writer, best);
}

/* The first index at which the term is the extremum. A NaN is never that. */
static LLVMValueRef write_position(HostWriter *writer, const Value *value) {
    LLVMBuilderRef builder = writer->builder;
    Type type = value->operands[0]->type;
    Value extremum = *value;
    extremum.op = value->op == OP_ARGMAX ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    extremum.type = type;
    LLVMValueRef best = write_extremum(writer, &extremum);
    LLVMValueRef position = host_variable(writer, host_integer(writer, -1));
    LLVMValueRef found = host_variable(writer, host_integer(writer, 0));
    Loop loop = host_loop_open(writer, index_after(value->bound, -1));
    LLVMValueRef equal =
        host_apply(writer, OP_EQUAL, TYPE_BOOL, type, host_value(writer, value->operands[0]), best);
    LLVMBasicBlockRef after =
        host_if(writer, LLVMBuildICmp(builder, LLVMIntUGT, equal, host_read(writer, found), ""));
    LLVMBuildStore(builder, loop.position, position);
    LLVMBuildStore(builder, equal, found);
    host_end_if(writer, after);
    host_loop_close(writer, &loop);
    return host_read(writer, position);
}

static LLVMValueRef write_reindexed(HostWriter *writer, const Value *value) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef subscripts[MAX_INDICES], inside = host_is_true(writer, host_integer(writer, 1));
    int operand = 1;
    FOR_EACH_INDEX (axis, value->bound)
        subscripts[axis] = host_value(writer, value->operands[operand++]);
    FOR_EACH_INDEX (axis, value->bound) {
        LLVMValueRef low = frame_get(writer, FRAME_LOWS + axis);
        LLVMValueRef extent = LLVMBuildSub(builder, frame_get(writer, FRAME_HIGHS + axis), low, "");
        LLVMValueRef place = LLVMBuildSub(builder, subscripts[axis], low, "");
        inside = LLVMBuildAnd(builder, inside,
                              LLVMBuildICmp(builder, LLVMIntULT, place, extent, ""), "");
        frame_set(writer, FRAME_POSITIONS + axis, subscripts[axis]);
    }
    LLVMValueRef result = host_variable(writer, host_integer(writer, 0));
    LLVMBasicBlockRef after = host_if(writer, inside);
    writer->scope++;
    LLVMBuildStore(builder, host_value(writer, value->operands[0]), result);
    host_end_if(writer, after);
    return host_read(writer, result);
}

static LLVMValueRef compute(HostWriter *writer, const Value *value) {
    switch (op_reduction(value->op)) {
    case OP_REINDEX:
        return write_reindexed(writer, value);
    case OP_SUM:
    case OP_PRODUCT:
        return write_sum_or_product(writer, value);
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return write_extremum(writer, value);
    default:
        return write_position(writer, value);
    }
}

void host_write_binding(HostWriter *writer, const Value *value) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef stamp = LLVMBuildLoad2(builder, writer->integer, cell_of(writer, value), "");
    LLVMBasicBlockRef after =
        host_if(writer, LLVMBuildICmp(builder, LLVMIntNE, stamp, host_stamp(writer, value), ""));
    LLVMValueRef saved[MAX_INDICES];
    FOR_EACH_INDEX (axis, value->bound)
        saved[axis] = frame_get(writer, FRAME_POSITIONS + axis);
    LLVMValueRef result = compute(writer, value);
    FOR_EACH_INDEX (axis, value->bound)
        frame_set(writer, FRAME_POSITIONS + axis, saved[axis]);
    /* A cumulative one has filled in its whole axis. */
    if (!op_is_cumulative(value->op))
        remember(writer, value, result);
    host_end_if(writer, after);
    LLVMBuildRet(builder, LLVMBuildLoad2(builder, writer->integer,
                                         cell_number(writer, cell_of(writer, value)), ""));
}
