/* A program's entry point: every task in turn, and in each the stages. A fold has one chunk, or
 * with `step: 1` one for each index. */
#include "codegen/host/writer.h"

#include "ir/index/build.h"
#include "runtime/graph/host.h"

static void outdate(HostWriter *writer, int stamp) {
    frame_set(writer, stamp,
              LLVMBuildAdd(writer->builder, frame_get(writer, stamp), host_integer(writer, 1), ""));
    writer->scope++;
}

static void set_range(HostWriter *writer, int index) {
    const Index *declared = &writer->program->indices.items[index];
    LLVMValueRef low = host_value(writer, declared->low), high = host_value(writer, declared->high);
    LLVMValueRef empty = LLVMBuildICmp(writer->builder, LLVMIntSLT, high, low, "");
    frame_set(writer, FRAME_LOWS + index, low);
    frame_set(writer, FRAME_HIGHS + index, LLVMBuildSelect(writer->builder, empty, low, high, ""));
}

/* A narrow float's sum so far is kept in a table, unrounded. */
static LLVMValueRef add_unrounded(HostWriter *writer, int tensor, LLVMValueRef address,
                                  LLVMValueRef term) {
    LLVMBuilderRef builder = writer->builder;
    const Program *program = writer->program;
    Type type = program->tensors.items[tensor].type;
    LLVMValueRef offset =
        LLVMBuildSub(builder, LLVMBuildPtrToInt(builder, address, writer->integer, ""),
                     call_element(writer, offsetof(HostCall, targets), tensor), "");
    uint32_t table = state_table((int)program->states.count, false) +
                     (uint32_t)program->values.count + (uint32_t)tensor;
    LLVMValueRef cell = host_cell_at(
        writer, table, LLVMBuildUDiv(builder, offset, host_integer(writer, type_bytes(type)), ""));
    LLVMValueRef before = LLVMBuildSelect(
        builder, host_is_true(writer, LLVMBuildLoad2(builder, writer->integer, cell, "")),
        LLVMBuildLoad2(builder, writer->integer, cell_number(writer, cell), ""),
        host_load(writer, type, address), "");
    LLVMValueRef sum = host_apply(writer, OP_ADD, TYPE_F32, TYPE_F32, before, term);
    LLVMBuildStore(builder, host_integer(writer, 1), cell);
    LLVMBuildStore(builder, sum, cell_number(writer, cell));
    return sum;
}

static void write_store(HostWriter *writer, const Statement *statement) {
    Type type = writer->program->tensors.items[statement->tensor].type;
    const Nest *nest = host_nest_open(writer, statement->axes);
    LLVMValueRef wanted;
    LLVMValueRef address = host_element(writer, offsetof(HostCall, targets), statement->tensor,
                                        statement->subscripts, &wanted);
    if (statement->guard)
        wanted = LLVMBuildAnd(writer->builder, wanted,
                              host_is_true(writer, host_value(writer, statement->guard)), "");
    LLVMBasicBlockRef after = host_if(writer, wanted);
    LLVMValueRef number = host_value(writer, statement->value);
    if (statement->kind == STATEMENT_ADD) {
        Type wide = type_is_float(type) ? TYPE_F32 : TYPE_I64;
        number =
            type_added_as(type) != type
                ? add_unrounded(writer, statement->tensor, address, number)
                : host_apply(writer, OP_ADD, wide, wide, host_load(writer, type, address), number);
        number = host_apply(writer, OP_CAST, type, wide, number, number);
    }
    host_store(writer, type, address, number);
    host_end_if(writer, after);
    host_nest_close(writer, nest);
}

static void write_body(HostWriter *writer, const Stage *stage) {
    for (size_t i = 0; i < stage->body.count; i++)
        if (stage->body.items[i]->kind == STATEMENT_STORE ||
            stage->body.items[i]->kind == STATEMENT_ADD)
            write_store(writer, stage->body.items[i]);
}

typedef enum { SET_INITIAL, SET_NEXT, TAKE_NEXT } StatePass;

static void pass_over_states(HostWriter *writer, const Stage *stage, StatePass pass) {
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        const State *state = &writer->program->states.items[i];
        const Nest *nest = host_nest_open(writer, state->axes);
        LLVMValueRef number =
            pass == TAKE_NEXT
                ? LLVMBuildLoad2(
                      writer->builder, writer->integer,
                      cell_number(writer, host_cell(writer, state_table(i, true), state->axes)), "")
                : host_value(writer, pass == SET_NEXT ? state->next : state->initial);
        LLVMValueRef cell = host_cell(writer, state_table(i, pass == SET_NEXT), state->axes);
        LLVMBuildStore(writer->builder, number, cell_number(writer, cell));
        host_nest_close(writer, nest);
    }
}

static void write_chunk(HostWriter *writer, const Stage *stage) {
    outdate(writer, FRAME_CHUNK_STAMP);
    write_body(writer, stage);
    pass_over_states(writer, stage, SET_NEXT);
    pass_over_states(writer, stage, TAKE_NEXT);
}

static void write_fold(HostWriter *writer, const Stage *stage) {
    pass_over_states(writer, stage, SET_INITIAL);
    if (!stage->stepped) {
        write_chunk(writer, stage);
        return;
    }
    Loop loop = host_loop_open(writer, stage->over);
    frame_set(writer, FRAME_LOWS + stage->over, loop.position);
    frame_set(writer, FRAME_HIGHS + stage->over,
              LLVMBuildAdd(writer->builder, loop.position, host_integer(writer, 1), ""));
    write_chunk(writer, stage);
    host_loop_close(writer, &loop);
}

/* It borrows the frame's places for indices, which the tasks set anew. */
static void write_zeros(HostWriter *writer, int tensor) {
    LLVMBuilderRef builder = writer->builder;
    const Tensor *output = &writer->program->tensors.items[tensor];
    for (int d = 0; d < output->rank; d++) {
        frame_set(writer, FRAME_LOWS + d, host_integer(writer, 0));
        frame_set(writer, FRAME_HIGHS + d, host_value(writer, output->shape[d]));
    }
    const Nest *nest = host_nest_open(writer, INDEX_BIT(output->rank) - 1);
    LLVMValueRef address = call_element(writer, offsetof(HostCall, targets), tensor);
    for (int d = 0; d < output->rank; d++) {
        LLVMValueRef stride = LLVMBuildMul(builder, host_value(writer, output->strides[d]),
                                           host_integer(writer, type_bytes(output->type)), "");
        address = LLVMBuildAdd(builder, address,
                               LLVMBuildMul(builder, nest->loops[d].position, stride, ""), "");
    }
    host_store(writer, output->type, LLVMBuildIntToPtr(builder, address, writer->pointer, ""),
               host_integer(writer, 0));
    host_nest_close(writer, nest);
}

static void write_tasks(HostWriter *writer) {
    const Program *program = writer->program;
    Nest *nest = ARENA_NEW(writer->arena, Nest);
    FOR_EACH_INDEX (task, program->tasks) {
        set_range(writer, task);
        nest->loops[nest->count++] = host_loop_open(writer, task);
        outdate(writer, FRAME_TASK_STAMP);
    }
    for (int index = 0; index < (int)program->indices.count; index++)
        if (!(program->tasks & INDEX_BIT(index)))
            set_range(writer, index);
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        (stage->kind == STAGE_FOLD ? write_fold : write_chunk)(writer, stage);
    }
    host_nest_close(writer, nest);
}

static void begin_function(HostWriter *writer, LLVMValueRef function) {
    LLVMPositionBuilderAtEnd(
        writer->builder,
        LLVMAppendBasicBlockInContext(LLVMGetModuleContext(writer->module), function, ""));
    writer->frame = LLVMGetParam(function, 0);
    writer->scope++;
}

void host_write_program(const Translation *translation, const Program *program) {
    LLVMContextRef context = translation->context;
    Arena *arena = translation->arena;
    HostWriter writer = {program,
                         arena,
                         translation->module,
                         translation->builder,
                         LLVMInt64TypeInContext(context),
                         LLVMFloatTypeInContext(context),
                         LLVMPointerTypeInContext(context, 0),
                         .known = ARENA_ARRAY(arena, LLVMValueRef, program->values.count),
                         .functions = ARENA_ARRAY(arena, LLVMValueRef, program->values.count),
                         .scopes = ARENA_ARRAY(arena, uint32_t, program->values.count)};
    LLVMValueRef entry = LLVMAddFunction(
        writer.module, arena_format(arena, HOST_ENTRY_PREFIX "%s", program->name),
        LLVMFunctionType(LLVMVoidTypeInContext(context), &writer.pointer, 1, false));
    begin_function(&writer, entry);
    writer.frame =
        LLVMBuildAlloca(writer.builder, LLVMArrayType2(writer.integer, FRAME_LENGTH), "");
    for (int place = FRAME_CALL + 1; place < FRAME_LOWS; place++)
        frame_set(&writer, place, host_integer(&writer, 1));
    frame_set(&writer, FRAME_CALL, LLVMGetParam(entry, 0));
    for (int tensor = 0; tensor < (int)program->tensors.count; tensor++)
        if (program->tensors.items[tensor].starts_at_zero)
            write_zeros(&writer, tensor);
    write_tasks(&writer);
    LLVMBuildRetVoid(writer.builder);

    for (size_t i = 0; i < writer.unwritten.count; i++) {
        const Value *value = writer.unwritten.items[i];
        begin_function(&writer, writer.functions[value->id]);
        (op_is_ranking(value->op) ? host_write_ranking : host_write_binding)(&writer, value);
    }
}
