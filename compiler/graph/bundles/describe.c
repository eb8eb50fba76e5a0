/* A graph's bundles in JSON, for its artifact. */
#include "compiler/graph/bundles/bundles.h"

#include <math.h>

static json_t *describe_time(double us) {
    return us > 0 ? json_real(round(us * 100) / 100) : NULL;
}

static json_t *describe_kernel(const Bundle *bundle) {
    const Kernel *kernel = bundle->kernel;
    json_t *waiters = bundle->persistent ? json_array() : NULL;
    for (size_t i = 0; i < bundle->slab_waiters.count; i++)
        json_array_append_new(waiters, json_integer(bundle->slab_waiters.items[i]));
    return json_pack("{s:s, s:[], s:o*, s:{s:i, s:i, s:i}}", "name", kernel->program->name, "nodes",
                     "waits_by_tile", waiters, "resources", "threads", kernel->threads,
                     "shared_bytes", kernel->shared_bytes, "ctas_per_sm", kernel->resident_ctas);
}

json_t *graph_describe_bundles(const ScheduledGraph *graph) {
    json_t *kernels = json_array(), *by_name = json_object();
    for (size_t i = 0; i < graph->bundles.count; i++) {
        const Bundle *bundle = &graph->bundles.items[i];
        json_t *kernel = json_object_get(by_name, bundle->kernel->program->name);
        if (!kernel) {
            kernel = describe_kernel(bundle);
            json_object_set(by_name, bundle->kernel->program->name, kernel);
            json_array_append_new(kernels, kernel);
        }
        json_array_append_new(
            json_object_get(kernel, "nodes"),
            json_sprintf("%d-%d", bundle->first_node, bundle->first_node + bundle->node_count - 1));
    }
    json_decref(by_name);
    return json_pack("{s:b, s:s, s:o*, s:o*, s:o}", "persistent", graph_is_persistent(graph),
                     "reason", graph->persistence.reason, "persistent_cost_us",
                     describe_time(graph->persistence.us), "separate_cost_us",
                     describe_time(graph->persistence.apart_us), "kernels", kernels);
}
