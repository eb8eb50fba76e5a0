#include "ir/eval/compare.h"

#include "ir/eval/random.h"

#include <math.h>

float type_tolerance(Type type) {
    if (!type_is_float(type))
        return 0;
    return type == TYPE_F32 ? 1e-5F : type_spacing(type, 1);
}

static float tolerance_of(Type type, Number wanted, float error) {
    if (error == 0 || !type_is_float(type) || !isfinite(wanted.real))
        return error;
    return error + type_tolerance(type) * fabsf(wanted.real);
}

static bool is_finite(Type type, Number number) {
    return !type_is_float(type) || isfinite(number.real);
}

/* Returns whether the element could be judged. */
static bool judge_element(Verdict *verdict, const Ledger *reference, const HostTensor *got,
                          int tensor, int64_t offset) {
    const HostTensor *wanted = &reference->results.tensors[tensor];
    const ElementRecord *record = &reference->tensors[tensor].elements[offset];
    bool in_doubt = !isfinite(record->error) || reference->tensors[tensor].places_in_doubt;
    if (host_tensor_bits(got, offset) == host_tensor_bits(wanted, offset))
        return !in_doubt;

    Difference difference = {
        .tensor = tensor,
        .offset = offset,
        .task = record->writer - 1,
        .got = host_tensor_get(got, offset),
        .wanted = host_tensor_get(wanted, offset),
    };
    difference.tolerance =
        in_doubt ? INFINITY : tolerance_of(got->type, difference.wanted, record->error);
    bool blew_up = is_finite(got->type, difference.wanted) && !is_finite(got->type, difference.got);
    float distance = number_distance(got->type, difference.got, difference.wanted);
    if (in_doubt && !blew_up)
        return false;
    if (!blew_up && record->writer != NOBODY && distance <= difference.tolerance) {
        if (distance > 0)
            verdict->worst = fmaxf(verdict->worst, distance / difference.tolerance);
        return true;
    }
    if (verdict->wrong < KEPT_DIFFERENCES)
        verdict->first[verdict->wrong] = difference;
    verdict->wrong++;
    return true;
}

static void judge_tensor(Verdict *verdict, const Ledger *reference, const Arguments *results,
                         int tensor, bool all_tasks) {
    const ElementRecord *records = reference->tensors[tensor].elements;
    int64_t span = records ? host_tensor_span(&results->tensors[tensor]) : 0;
    int64_t stored = 0, stored_and_judged = 0;
    for (int64_t offset = 0; offset < span; offset++) {
        bool is_stored = records[offset].writer != NOBODY;
        if (!all_tasks && !is_stored)
            continue;
        bool judged = judge_element(verdict, reference, &results->tensors[tensor], tensor, offset);
        *(judged ? &verdict->judged : &verdict->unjudged) += 1;
        stored += is_stored;
        stored_and_judged += is_stored && judged;
    }
    if (stored && 2 * stored_and_judged <= stored)
        verdict->barely_judged = &results->program->tensors.items[tensor];
}

Verdict compare_results(const Ledger *reference, const Arguments *results, bool all_tasks) {
    Verdict verdict = {0};
    for (int i = 0; i < (int)results->program->tensors.count; i++)
        judge_tensor(&verdict, reference, results, i, all_tasks);
    return verdict;
}

static void poison_tensor(const TensorLedger *entry, const HostTensor *tensor) {
    bool real = type_is_float(tensor->type);
    /* A maximum or a minimum passes over NaN, but not over the infinities. */
    const float spoilers[] = {NAN, INFINITY, -INFINITY};
    uint64_t spoiled[COUNT_OF(spoilers)] = {0};
    for (size_t i = 0; i < COUNT_OF(spoilers) && real; i++)
        spoiled[i] = type_encode(tensor->type, (Number){.real = spoilers[i]});
    Random random = {0};
    int64_t span = host_tensor_span(tensor);
    for (int64_t offset = 0; offset < span; offset++) {
        if (offset % 8 == 0 && entry->read[offset / 8] == UINT8_MAX) {
            offset += 7;
            continue;
        }
        if (ledger_was_read(entry, offset))
            continue;
        /* Half the junk is -1, the usual mark of an unused entry. */
        uint64_t bits = random_bits(&random);
        if (real)
            bits = spoiled[(bits >> 32) % COUNT_OF(spoiled)];
        if (!real && bits >> 32 & 1)
            bits = UINT64_MAX;
        host_tensor_set_bits(tensor, offset, tensor->type == TYPE_BOOL ? bits & 1 : bits);
    }
}

void poison_unread(const Ledger *reference, const Arguments *arguments) {
    for (size_t i = 0; i < arguments->program->tensors.count; i++)
        if (reference->tensors[i].read)
            poison_tensor(&reference->tensors[i], &arguments->tensors[i]);
}
