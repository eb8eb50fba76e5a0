#include "ir/eval/ledger.h"

#include <float.h>
#include <math.h>

static const char READ_AND_ADDED[] = "is read and also gets +=";
static const char STORED_AND_ADDED[] = "is stored and also gets +=";
static const char SHARED[] = "is read by one task and stored by another";

/* What lies between the elements of a strided tensor stays. */
static void fill_with_zeros(const HostTensor *tensor) {
    int64_t subscripts[MAX_RANK] = {0};
    for (bool more = host_tensor_count(tensor) > 0; more;
         more = host_tensor_step(tensor, tensor->rank, subscripts))
        host_tensor_set_bits(tensor, host_tensor_offset(tensor, subscripts), 0);
}

Ledger *ledger_create(const Arguments *arguments, bool record_reads, Arena *arena) {
    const Program *program = arguments->program;
    Ledger *ledger = ARENA_NEW(arena, Ledger);
    ledger->arena = arena;
    ledger->task = -1;
    ledger->results = arguments_fork(arguments, arena);
    ledger->tensors = ARENA_ARRAY(arena, TensorLedger, program->tensors.count);
    for (size_t i = 0; i < program->tensors.count; i++) {
        size_t span = (size_t)host_tensor_span(&arguments->tensors[i]);
        if (program->tensors.items[i].starts_at_zero)
            fill_with_zeros(&ledger->results.tensors[i]);
        if (program->tensors.items[i].role != ROLE_INPUT)
            ledger->tensors[i].elements = ARENA_ARRAY(arena, ElementRecord, span);
        else if (record_reads)
            ledger->tensors[i].read = ARENA_ARRAY(arena, uint8_t, span / 8 + 1);
    }
    return ledger;
}

void ledger_mark_read(const TensorLedger *tensor, int64_t base, const int64_t *offsets, int count) {
    /* Neighbours share a byte, which is written once for them all. */
    for (int i = 0; i < count;) {
        int64_t byte = (base + offsets[i]) >> 3;
        unsigned bits = 0;
        for (; i < count && (base + offsets[i]) >> 3 == byte; i++)
            bits |= 1U << ((base + offsets[i]) & 7);
        tensor->read[byte] |= (uint8_t)bits;
    }
}

static bool is_another_task(const Ledger *ledger, int64_t task) {
    return task != NOBODY && task != ledger->task + 1;
}

const char *ledger_read(Ledger *ledger, int tensor, int64_t offset) {
    ElementRecord *record = &ledger->tensors[tensor].elements[offset];
    if (record->added)
        return READ_AND_ADDED;
    if (is_another_task(ledger, record->writer))
        return SHARED;
    record->reader = is_another_task(ledger, record->reader) ? SEVERAL_TASKS : ledger->task + 1;
    return NULL;
}

const char *ledger_store(Ledger *ledger, int tensor, int64_t offset, Estimate estimate) {
    ElementRecord *record = &ledger->tensors[tensor].elements[offset];
    if (record->writer != NOBODY)
        return record->added ? STORED_AND_ADDED : "is stored twice";
    if (is_another_task(ledger, record->reader))
        return SHARED;
    record->writer = ledger->task + 1;
    record->error += estimate.error;
    host_tensor_set(&ledger->results.tensors[tensor], offset, estimate.number);
    return NULL;
}

const char *ledger_add(Ledger *ledger, int tensor, int64_t offset, Estimate estimate) {
    TensorLedger *entry = &ledger->tensors[tensor];
    const HostTensor *result = &ledger->results.tensors[tensor];
    ElementRecord *record = &entry->elements[offset];
    if (record->reader != NOBODY)
        return READ_AND_ADDED;
    if (!entry->sums)
        entry->sums = ARENA_ARRAY(ledger->arena, Sum, (size_t)host_tensor_span(result));
    if (!record->added) {
        if (record->writer != NOBODY)
            return STORED_AND_ADDED;
        record->added = true;
        record->writer = ledger->task + 1;
        Estimate before = {.number = host_tensor_get(result, offset)};
        sum_add(&entry->sums[offset], result->type, &before, 1);
    }
    sum_add(&entry->sums[offset], result->type, &estimate, 1);
    return NULL;
}

void ledger_close(Ledger *ledger) {
    for (size_t i = 0; i < ledger->results.program->tensors.count; i++) {
        const TensorLedger *entry = &ledger->tensors[i];
        const HostTensor *result = &ledger->results.tensors[i];
        if (!entry->sums)
            continue;
        double rounding = fmax(entry->rounding, type_spacing(TYPE_F32, 1) / 2);
        for (int64_t offset = host_tensor_span(result) - 1; offset >= 0; offset--) {
            if (!entry->elements[offset].added)
                continue;
            Estimate total = sum_result(&entry->sums[offset], result->type, rounding);
            /* A narrow float is rounded once, to either neighbour if the sum is in doubt. */
            if (type_added_as(result->type) != result->type)
                total.error += (float)type_spacing(result->type, total.number.real);
            host_tensor_set(result, offset, total.number);
            /* The GPU's atomic addition of f32 takes subnormal numbers for 0. */
            const Sum *sum = &entry->sums[offset];
            if (type_is_float(result->type) && sum->magnitude != 0)
                total.error += 2 * FLT_MIN * (float)sum->count;
            entry->elements[offset].error += total.error;
        }
    }
}
