/* A copy brings whole boxes or vectors, and with them whatever lies beyond the fold's range. */
#include "compiler/lower/thread/pipeline/ring.h"

static Reg is_within_span(Emitter *emitter, const Span *span, Reg position) {
    return int_within(emitter->builder, position, span->low, span->high);
}

static void scrub_buffer(Emitter *emitter, const Chunks *chunks, const Buffer *buffer) {
    Builder *builder = emitter->builder;
    View view = ring_view(emitter, buffer->load, false);
    const SharedLayout *layout = &view.layout;
    bool within_rows = buffer->scrubbed & INDEX_BIT(layout->digits[0].index);
    int unit = within_rows ? layout->element_bytes : VECTOR_BYTES;
    Loop loop = loop_open(emitter, emitter->thread, int_constant(builder, layout->bytes / unit),
                          int_constant(builder, tiling_threads(emitter->tiling)), 0);
    Reg offset = int_scale(builder, loop.counter, unit), inside = emit_bool(builder, true);
    FOR_EACH_INDEX (index, buffer->scrubbed) {
        Reg position = emitter->scope->bases[index];
        for (const SharedDigit *digit = layout->digits;
             digit < layout->digits + layout->digit_count; digit++)
            if (digit->index == index)
                position = int_add(
                    builder, position,
                    int_scale(builder, integer_digit(builder, offset, digit->stride, digit->count),
                              digit->weight));
        inside =
            emit_and(builder, inside, is_within_span(emitter, &chunks->spans[index], position));
    }
    Reg zero = emit_i32(builder, 0);
    Reg operands[] = {emit_not(builder, inside),
                      int_as(builder, swizzled_address(emitter, &view, offset), REG_I32),
                      zero,
                      zero,
                      zero,
                      zero};
    EMIT_EFFECT(emitter, T_STORE_SHARED, .immediate = unit, .operands = operands,
                .operand_count = 2 + (unit + 3) / 4);
    loop_close(emitter, &loop);
}

void scrub_buffers(Emitter *emitter, const Chunks *chunks) {
    Builder *builder = emitter->builder;
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    IndexSet scrubbed = 0;
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        scrubbed |= pipeline->buffers.items[i].scrubbed;
    if (!scrubbed)
        return;
    Reg inside = emit_bool(builder, true);
    FOR_EACH_INDEX (index, scrubbed) {
        Reg first = emitter->scope->bases[index];
        Reg last = int_offset(builder, first, emitter->scope->sizes[index] - 1);
        inside = emit_and(builder, inside,
                          emit_and(builder, is_within_span(emitter, &chunks->spans[index], first),
                                   is_within_span(emitter, &chunks->spans[index], last)));
    }
    Reg crosses = emit_not(builder, inside);
    branch_open(emitter);
    ring_acquire(emitter, RING_LATE);
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        if (pipeline->buffers.items[i].scrubbed)
            scrub_buffer(emitter, chunks, &pipeline->buffers.items[i]);
    if (emitter->sketch->target->tensor_copies)
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    emit_barrier(emitter);
    branch_close(emitter, crosses);
}
