#include "compiler/cost/model.h"

#include "compiler/cost/builtin.h"
#include "compiler/support/digest.h"
#include "compiler/support/json.h"

#include <math.h>

enum { SCHEMA_VERSION = 1 };

#define CONSTANT(member) FIELD(CostModel, member, FIELD_REAL, 1e-3, 1e6)
#define SHARE(member) FIELD(CostModel, member, FIELD_REAL, 0, 1)

static const Field constant_fields[] = {
    CONSTANT(launch_us),
    CONSTANT(round_trip_us),
    CONSTANT(memory_gb_per_s),
    CONSTANT(l2_gb_per_s),
    CONSTANT(sm_gb_per_s),
    CONSTANT(clock_ghz),
    CONSTANT(shared_bytes),
    CONSTANT(group_products),
    CONSTANT(warp_products),
    CONSTANT(l2_megabytes),
    CONSTANT(l2_round_trip_us),
    CONSTANT(signal_us),
    CONSTANT(relaunch_us),
    CONSTANT(cluster_barrier_us),
    CONSTANT(cluster_gb_per_s),
    SHARE(cluster_4_share),
    SHARE(cluster_8_share),
    SHARE(cluster_16_share),
    {0},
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

bool cost_model_read(CostModel *model, json_t *json, const JsonFile *file) {
    Arena *arena = file->diagnostics->arena;
    Document document;
    if (!json_file_check_version(file, json, SCHEMA_VERSION) ||
        !fields_read(&document, document_fields, json, "the cost model", file) ||
        !fields_read(model, constant_fields, document.constants, "the constants", file))
        return false;
    Text constants = {.arena = arena};
    json_write(fields_write(model, constant_fields), JSON_COMPACT, &constants);
    model->name = document.name;
    model->source = document.source;
    model->version =
        arena_format(arena, "%s-%.12s", model->name, digest_string(arena, text_string(&constants)));
    return true;
}

json_t *cost_model_write(const CostModel *model) {
    return fields_write(&(Document){SCHEMA_VERSION, model->name, model->source,
                                    fields_write(model, constant_fields)},
                        document_fields);
}

const CostModel *cost_model_load(const SourceFile *source, Diagnostics *diagnostics) {
    JsonFile file = {source ? source : builtin_cost_model(diagnostics->arena, NULL), diagnostics};
    CostModel *model = ARENA_NEW(diagnostics->arena, CostModel);
    json_t *json = json_file_parse(&file);
    bool read = json && cost_model_read(model, json, &file);
    json_decref(json);
    return read ? model : NULL;
}

int cost_model_cluster_sms(const CostModel *model, int sms, int cluster) {
    double share = cluster > 8   ? model->cluster_16_share
                   : cluster > 4 ? model->cluster_8_share
                   : cluster > 2 ? model->cluster_4_share
                                 : 1;
    return (int)lround(share * sms);
}
