/* What the parts of the host's code generator share.
 *
 * Every number is an i64 with the bits of a DfcScalar. The indices live in a frame, which each
 * function of a program is given. */
#ifndef DFC_CODEGEN_HOST_WRITER_H
#define DFC_CODEGEN_HOST_WRITER_H

#include "codegen/translate.h"

/* Places in the frame. A stamp changes whenever what was remembered under it is out of date. */
enum {
    FRAME_CALL,
    FRAME_TASK_STAMP,
    FRAME_CHUNK_STAMP,
    FRAME_POSITIONS,
    FRAME_LOWS = FRAME_POSITIONS + MAX_INDICES,
    FRAME_HIGHS = FRAME_LOWS + MAX_INDICES,
    FRAME_LENGTH = FRAME_HIGHS + MAX_INDICES,
};

typedef struct {
    const Program *program;
    Arena *arena;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef integer, real, pointer;
    LLVMValueRef frame;

    /* By value. An entry of `known` is good while its `scopes` entry is `scope`. */
    LLVMValueRef *known, *functions;
    uint32_t *scopes, scope;
    LIST(const Value *) unwritten; /* their functions are declared, and have no code yet */
} HostWriter;

typedef struct {
    int index;
    LLVMBasicBlockRef test, exit;
    LLVMValueRef counter, position;
} Loop;

/* Nested loops, the lowest index outermost. */
typedef struct {
    int count;
    Loop loops[MAX_INDICES];
} Nest;

/* control.c */

LLVMValueRef host_integer(const HostWriter *writer, int64_t integer);
LLVMValueRef frame_get(const HostWriter *writer, int place);
void frame_set(const HostWriter *writer, int place, LLVMValueRef number);
/* Member `offset` of the HostCall, a pointer; and an element of the array that it points to. */
LLVMValueRef call_member(const HostWriter *writer, size_t offset);
LLVMValueRef call_element(const HostWriter *writer, size_t offset, int element);

/* Stack memory of the function in hand, set to `initial` here. */
LLVMValueRef host_variable(const HostWriter *writer, LLVMValueRef initial);
LLVMValueRef host_read(const HostWriter *writer, LLVMValueRef variable);

/* Code runs only if the i1 holds, up to the host_end_if that is given the result. */
LLVMBasicBlockRef host_if(const HostWriter *writer, LLVMValueRef condition);
void host_end_if(const HostWriter *writer, LLVMBasicBlockRef after);

/* The loop sets its index's position, within the range that the frame has on entry. */
Loop host_loop_open(HostWriter *writer, int index);
void host_loop_close(HostWriter *writer, const Loop *loop);
Nest *host_nest_open(HostWriter *writer, IndexSet indices);
void host_nest_close(HostWriter *writer, const Nest *nest);

/* The number of the point that `axes` are at, in row-major order. */
LLVMValueRef host_key(const HostWriter *writer, IndexSet axes);
/* The address of a table's cell for the point that `axes` are at, and of the number in a cell. */
LLVMValueRef host_cell(const HostWriter *writer, uint32_t table, IndexSet axes);
LLVMValueRef host_cell_at(const HostWriter *writer, uint32_t table, LLVMValueRef key);
LLVMValueRef cell_number(const HostWriter *writer, LLVMValueRef cell);

/* Each state has two tables, for its value and its next one. Those of values come after, and
 * then those of tensors. */
static inline uint32_t state_table(int state, bool next) {
    return 2 * (uint32_t)state + next;
}

static inline uint32_t value_table(const Program *program, const Value *value) {
    return state_table((int)program->states.count, false) + value->id;
}

/* numbers.c */

/* An elementwise operation other than OP_SELECT. */
LLVMValueRef host_apply(const HostWriter *writer, Op op, Type type, Type operand_type,
                        LLVMValueRef first, LLVMValueRef second);
LLVMValueRef host_number(const HostWriter *writer, Type type, Number number);
LLVMValueRef host_is_true(const HostWriter *writer, LLVMValueRef number);
LLVMValueRef host_to_real(const HostWriter *writer, LLVMValueRef number);
LLVMValueRef host_from_real(const HostWriter *writer, LLVMValueRef real);
LLVMValueRef host_load(const HostWriter *writer, Type type, LLVMValueRef address);
void host_store(const HostWriter *writer, Type type, LLVMValueRef address, LLVMValueRef number);

/* values.c */

LLVMValueRef host_value(HostWriter *writer, const Value *value);
/* The address of an element, from the HostCall's array at `bases`. `*inside` is an i1. */
LLVMValueRef host_element(HostWriter *writer, size_t bases, int tensor,
                          const Value *const *subscripts, LLVMValueRef *inside);

/* reductions.c */

/* Under which the value's cells are good. */
LLVMValueRef host_stamp(const HostWriter *writer, const Value *value);
/* The code of the function for a value that binds axes. */
void host_write_binding(HostWriter *writer, const Value *value);

/* ranking.c: the same for a ranking. */
void host_write_ranking(HostWriter *writer, const Value *value);

/* stages.c: adds the program's entry point, and the functions that it calls. */
void host_write_program(const Translation *translation, const Program *program);

#endif
