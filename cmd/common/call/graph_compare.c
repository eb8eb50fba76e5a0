/* A graph's kernels give the same bits in the graph as alone, so any difference is the graph's
 * fault. Only sums in no fixed order excuse one. */
#include "cmd/common/call/graph_walk.h"

#include "ir/eval/compare.h"

#include <math.h>

/* Of an element's tolerance: a rounding that differs in one step may grow in the later ones. */
enum { SLACK = 16 };

static bool adds_floats(const Program *program) {
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t n = 0; n < body->count; n++)
            if (body->items[n]->kind == STATEMENT_ADD && type_is_float(body->items[n]->value->type))
                return true;
    }
    return false;
}

static bool is_repeatable(const ScheduledGraph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Compilation *member = graph_member_of(graph, i);
        if (member ? adds_floats(member->parsed.program) : graph->nodes.items[i].group > 1)
            return false;
    }
    return true;
}

static double root_mean_square(const HostTensor *tensor) {
    double sum = 0;
    int64_t span = host_tensor_span(tensor);
    for (int64_t i = 0; i < span; i++) {
        double element = host_tensor_get(tensor, i).real;
        sum += isfinite(element) ? element * element : 0;
    }
    return span ? sqrt(sum / (double)span) : 0;
}

static int64_t count_differences(const HostTensor *wanted, const HostTensor *got, bool exact) {
    exact |= !type_is_float(wanted->type);
    double typical = exact ? 0 : root_mean_square(wanted);
    int64_t count = 0, span = host_tensor_span(wanted);
    for (int64_t i = 0; i < span; i++) {
        if (host_tensor_bits(wanted, i) == host_tensor_bits(got, i))
            continue;
        double right = host_tensor_get(wanted, i).real;
        bool close = !exact && fabs(host_tensor_get(got, i).real - right) <=
                                   SLACK * (fabs(right) + typical) * type_tolerance(wanted->type);
        count += !close;
    }
    return count;
}

bool graph_compare(const Call *call, const Arguments *wanted, const Arguments *got,
                   const char *origin) {
    const Program *program = got->program;
    bool exact = is_repeatable(call->compilation.graph), same = true;
    for (size_t i = 0; i < program->tensors.count; i++) {
        const Tensor *tensor = &program->tensors.items[i];
        int64_t count = tensor->role == ROLE_INPUT
                            ? 0
                            : count_differences(&wanted->tensors[i], &got->tensors[i], exact);
        if (count)
            same = diagnose_error(
                call->compilation.diagnostics, tensor->location,
                "each step is right by itself, so this is a fault of dfc or of the devices",
                "%lld elements of '%s' differ from what the steps give %s", (long long)count,
                tensor->name, origin);
    }
    return same;
}
