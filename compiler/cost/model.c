#include "compiler/cost/builtin.h"
#include "compiler/cost/constants.h"
#include "compiler/support/digest.h"
#include "compiler/support/json.h"
#include "ir/support/numbers.h"

#include <math.h>
#include <string.h>

enum { SCHEMA_VERSION = 1 };

#define CONSTANT(member) FIELD(CostModel, member, FIELD_REAL, 1e-3, 1e6)
#define OPTIONAL(member) FIELD(CostModel, member, FIELD_REAL, 1e-3, 1e6, .optional = true)
#define SHARE(member) FIELD(CostModel, member, FIELD_REAL, 0, 1)

static const Field constant_fields[] = {
    CONSTANT(launch_us),           CONSTANT(round_trip_us),
    CONSTANT(memory_gb_per_s),     CONSTANT(l2_gb_per_s),
    CONSTANT(sm_gb_per_s),         CONSTANT(clock_ghz),
    CONSTANT(shared_bytes),        CONSTANT(group_products),
    CONSTANT(warp_products),       CONSTANT(l2_megabytes),
    CONSTANT(l2_round_trip_us),    CONSTANT(signal_us),
    CONSTANT(relaunch_us),         CONSTANT(cluster_barrier_us),
    CONSTANT(cluster_gb_per_s),    SHARE(cluster_4_share),
    SHARE(cluster_8_share),        SHARE(cluster_16_share),
    OPTIONAL(barrier_cycles),      OPTIONAL(shuffle_cycles),
    OPTIONAL(product_cycles),      OPTIONAL(exchange_cycles),
    OPTIONAL(tma_issue_cycles),    OPTIONAL(prefix_sum_cycles),
    OPTIONAL(atomic_cycles),       OPTIONAL(fma_lanes),
    OPTIONAL(logic_lanes),         OPTIONAL(special_lanes),
    OPTIONAL(arithmetic_cycles),   OPTIONAL(unbuffered_elements),
    OPTIONAL(latency_bytes),       OPTIONAL(run_overhead_bytes),
    OPTIONAL(gather_requests),     OPTIONAL(atomic_lines),
    OPTIONAL(fold_slowdown),       OPTIONAL(store_slowdown),
    OPTIONAL(cached_instructions), OPTIONAL(bin_cycles),
    OPTIONAL(swap_cycles),         {0},
};

typedef struct {
    int schema_version;
    const char *name, *source;
    json_t *constants;
} Document;

static const Field document_fields[] = {
    FIELD(Document, schema_version, FIELD_INT, SCHEMA_VERSION, SCHEMA_VERSION),
    FIELD(Document, name, FIELD_TEXT),
    FIELD(Document, source, FIELD_TEXT),
    FIELD(Document, constants, FIELD_OBJECT),
    {0},
};

static bool read_document(CostModel *model, json_t *json, const JsonFile *file) {
    Document document;
    if (!json_file_check_version(file, json, SCHEMA_VERSION) ||
        !fields_read(&document, document_fields, json, "the cost model", file))
        return false;
    model->name = document.name;
    model->source = document.source;
    return fields_read(model, constant_fields, document.constants, "the constants", file);
}

static bool read_builtin(CostModel *model, Diagnostics *diagnostics) {
    JsonFile file = {builtin_cost_model(diagnostics->arena, NULL), diagnostics};
    json_t *json = json_file_parse(&file);
    bool read = json && read_document(model, json, &file);
    json_decref(json);
    return read;
}

/* An optional constant counts only where it differs from the built-in one. So a model has the same
 * version, and its records hold, whether or not its file spells those out. */
static const char *version_of(const CostModel *model, const CostModel *builtin, Arena *arena) {
    json_t *own = fields_write(model, constant_fields);
    json_t *usual = fields_write(builtin, constant_fields);
    for (const Field *field = constant_fields; field->name; field++)
        if (field->optional &&
            json_equal(json_object_get(own, field->name), json_object_get(usual, field->name)))
            json_object_del(own, field->name);
    json_decref(usual);
    Text constants = {.arena = arena};
    json_write(own, JSON_COMPACT, &constants);
    return arena_format(arena, "%s-%.12s", model->name,
                        digest_string(arena, text_string(&constants)));
}

const CostModel *cost_model_read(json_t *json, const JsonFile *file) {
    Arena *arena = file->diagnostics->arena;
    CostModel builtin = {0};
    if (!read_builtin(&builtin, file->diagnostics))
        return NULL;
    CostModel *model = arena_copy(arena, &builtin, 1, sizeof builtin);
    if (!read_document(model, json, file))
        return NULL;
    model->version = version_of(model, &builtin, arena);
    return model;
}

const char *cost_model_version(const CostModel *model) {
    return model->version;
}

json_t *cost_model_write(const CostModel *model) {
    return fields_write(&(Document){SCHEMA_VERSION, model->name, model->source,
                                    fields_write(model, constant_fields)},
                        document_fields);
}

const CostModel *cost_model_load(const SourceFile *source, Diagnostics *diagnostics) {
    JsonFile file = {source ? source : builtin_cost_model(diagnostics->arena, NULL), diagnostics};
    json_t *json = json_file_parse(&file);
    const CostModel *model = json ? cost_model_read(json, &file) : NULL;
    json_decref(json);
    return model;
}

double atom_rate(const CostModel *model, Atom atom, Type type) {
    const Field *field = constant_fields;
    while (strcmp(field->name, atom_info(atom)->rate) != 0)
        field++;
    double rate = *(const double *)((const char *)model + field->offset);
    return atom >= FIRST_TENSOR_ATOM ? rate * 2 / type_bytes(type) : rate;
}

/* A cluster lies within one GPC. The shares were measured for powers of two, and say what the GPCs
 * have at least: 16 SMs for each cluster of 16, and 8 for each further cluster of 8. */
int cost_model_cluster_sms(const CostModel *model, int sms, int cluster) {
    if (!(cluster & (cluster - 1))) {
        double share = cluster > 8   ? model->cluster_16_share
                       : cluster > 4 ? model->cluster_8_share
                       : cluster > 2 ? model->cluster_4_share
                                     : 1;
        return (int)lround(share * sms);
    }
    int large = cost_model_cluster_sms(model, sms, 16) / 16;
    int small = greatest(cost_model_cluster_sms(model, sms, 8) / 8 - 2 * large, 0);
    return greatest(large * (16 / cluster) + small * (8 / cluster), 1) * cluster;
}
