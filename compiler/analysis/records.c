/* Finds the loads that read fields of one record. Quantized formats keep a block's scales and
 * levels together in a short last dimension, as w[n, b, 0] and w[n, b, 2 + j] do. Such fields are
 * too short or too misaligned to copy one by one, but a row of whole records is neither. */
#include "compiler/analysis/analysis.h"

enum {
    LONGEST_RECORD = 240, /* bytes: with what precedes it in its first vector, it fills a TMA box */
    SHORT_RECORD = 2 * SECTOR_BYTES,
};

int record_length(const Program *program, const Access *access) {
    const Tensor *tensor = &program->tensors.items[access->tensor];
    int64_t length, stride, step;
    bool is_dense = tensor->rank > 2 &&
                    value_is_integer(tensor->shape[tensor->rank - 1], &length) &&
                    value_is_integer(tensor->strides[tensor->rank - 1], &step) &&
                    value_is_integer(tensor->strides[tensor->rank - 2], &stride) && step == 1 &&
                    stride == length;
    return is_dense && length * type_bytes(tensor->type) <= LONGEST_RECORD ? (int)length : 0;
}

int record_steps(const Program *program, const Access *access, int *chunk) {
    const Value *number = access->subscripts[program->tensors.items[access->tensor].rank - 2];
    int64_t steps = 1, low;
    if (number->op == OP_FLOOR_DIVIDE && value_is_integer(number->operands[1], &steps))
        number = number->operands[0];
    if (number->op != OP_INDEX || steps < 1 || steps >= EXTENT_LIMIT)
        return 0;
    const Index *index = &program->indices.items[ *chunk = number->ref];
    return index->kind == INDEX_CHUNK && value_is_integer(index->low, &low) && !low ? (int)steps
                                                                                    : 0;
}

static bool reads_a_field(const Analysis *analysis, const Program *program, const Access *access) {
    const Tensor *tensor = &program->tensors.items[access->tensor];
    int chunk;
    if (!access->load || !type_is_integer(tensor->type) || tensor->role != ROLE_INPUT ||
        !record_length(program, access) || !record_steps(program, access, &chunk))
        return false;
    for (int d = 0; d < tensor->rank - 2; d++)
        if (access->subscripts[d]->transient)
            return false;
    const Value *field = access->subscripts[tensor->rank - 1];
    return !analysis->traits[field->id].loads && !analysis->traits[access->load->id].collective &&
           !(access->free & analysis->halo_axes);
}

static bool share_records(const Access *access, const Access *other) {
    bool share = other->load && other->tensor == access->tensor;
    for (int d = 0; share && d + 1 < access->load->operand_count; d++)
        share = access->subscripts[d] == other->subscripts[d];
    return share;
}

/* A product may read such a factor in place, which takes a tile of its own. */
static bool is_factor(const Analysis *analysis, const Program *program, const Value *load) {
    Contraction contraction;
    for (size_t i = 0; i < analysis->live.count; i++)
        if (contraction_match(&contraction, program, analysis->live.items[i]) &&
            (contraction.factors[0] == load || contraction.factors[1] == load))
            return true;
    return false;
}

void find_records(Analysis *analysis, const Program *program) {
    Access *end = analysis->accesses.items + analysis->accesses.count;
    for (Access *first = analysis->accesses.items; first < end; first++) {
        if (first->record || !reads_a_field(analysis, program, first))
            continue;
        int bytes = record_length(program, first) * type_bytes(first->load->type);
        bool has_bulk = false, is_awkward = bytes % VECTOR_BYTES || bytes < SHORT_RECORD;
        LIST(Access *) fields = {0};
        for (Access *other = first; other < end; other++) {
            if (!share_records(first, other) || !reads_a_field(analysis, program, other) ||
                is_factor(analysis, program, other->load))
                continue;
            LIST_PUSH(program->arena, fields, other);
            bool walks = other->subscripts[other->load->operand_count - 1]->free;
            has_bulk |= walks;
            is_awkward |= !walks;
        }
        for (size_t i = 0; i < fields.count && has_bulk && is_awkward; i++)
            fields.items[i]->record = fields.items[0]->load;
    }
}
