#include "compiler/cost/records.h"

#include "compiler/cost/builtin.h"

#include <limits.h>
#include <string.h>

enum { SCHEMA_VERSION = 1 };

/* A record or a whole set, with its nested values still in JSON. */
typedef struct {
    Record record;
    int schema_version;
    json_t *records, *evidence, *measurements;
} Stored;

#define OWN(member, ...)                                                                           \
    { #member, offsetof(Stored, record.member), .kind = __VA_ARGS__ }

static const Field set_fields[] = {
    FIELD(Stored, schema_version, FIELD_INT, SCHEMA_VERSION, SCHEMA_VERSION),
    FIELD(Stored, records, FIELD_ARRAY),
    {0},
};

static const Field record_fields[] = {
    OWN(id, FIELD_TEXT),
    OWN(workload_fingerprint, FIELD_TEXT),
    OWN(candidate, FIELD_TEXT),
    OWN(schedule, FIELD_TEXT, .optional = true),
    OWN(feature_schema_version, FIELD_INT, 0, INT_MAX),
    OWN(cost_model_version, FIELD_TEXT),
    FIELD(Stored, evidence, FIELD_OBJECT),
    {0},
};

static const Field evidence_fields[] = {
    OWN(device, FIELD_TEXT),
    OWN(dfc, FIELD_TEXT),
    FIELD(Stored, measurements, FIELD_ARRAY),
    {0},
};

static const Field measurement_fields[] = {
    FIELD(Measurement, candidate, FIELD_TEXT),
    FIELD(Measurement, microseconds, FIELD_REAL, 0, 1e12),
    {0},
};

static const char *const status_names[] = {"disabled", "miss", "incompatible", "hit", NULL};

const Field record_lookup_fields[] = {
    FIELD(RecordLookup, status, FIELD_CHOICE, .choices = status_names),
    FIELD(RecordLookup, id, FIELD_TEXT, .optional = true),
    FIELD(RecordLookup, candidate, FIELD_TEXT, .optional = true),
    FIELD(RecordLookup, schedule, FIELD_TEXT, .optional = true),
    FIELD(RecordLookup, rejection_reason, FIELD_TEXT, .optional = true),
    {0},
};

static bool read_record(RecordList *records, json_t *json, const JsonFile *file) {
    Arena *arena = file->diagnostics->arena;
    const char *what = arena_format(arena, "record %zu", records->count + 1);
    const char *evidence = arena_format(arena, "the evidence of %s", what);
    Stored stored = {0};
    if (!fields_read(&stored, record_fields, json, what, file) ||
        !fields_read(&stored, evidence_fields, stored.evidence, evidence, file))
        return false;
    for (size_t i = 0; i < json_array_size(stored.measurements); i++) {
        Measurement measurement;
        if (!fields_read(&measurement, measurement_fields, json_array_get(stored.measurements, i),
                         evidence, file))
            return false;
        LIST_PUSH(arena, stored.record.measurements, measurement);
    }
    LIST_PUSH(arena, *records, stored.record);
    return true;
}

bool records_load(RecordList *records, const SourceFile *source, Diagnostics *diagnostics) {
    JsonFile file = {source ? source : builtin_records(diagnostics->arena), diagnostics};
    Stored set;
    json_t *json = json_file_parse(&file);
    bool read = json && json_file_check_version(&file, json, SCHEMA_VERSION) &&
                fields_read(&set, set_fields, json, "the set of records", &file);
    *records = (RecordList){0};
    for (size_t i = 0; read && i < json_array_size(set.records); i++)
        read = read_record(records, json_array_get(set.records, i), &file);
    json_decref(json);
    return read;
}

static json_t *write_record(const Record *record) {
    Stored stored = {*record, .measurements = json_array()};
    for (size_t i = 0; i < record->measurements.count; i++)
        json_array_append_new(stored.measurements,
                              fields_write(&record->measurements.items[i], measurement_fields));
    stored.evidence = fields_write(&stored, evidence_fields);
    return fields_write(&stored, record_fields);
}

json_t *records_write(const RecordList *records) {
    Stored set = {.schema_version = SCHEMA_VERSION, .records = json_array()};
    for (size_t i = 0; i < records->count; i++)
        json_array_append_new(set.records, write_record(&records->items[i]));
    return fields_write(&set, set_fields);
}

void records_put(RecordList *records, const Record *record, Arena *arena) {
    for (size_t i = 0; i < records->count; i++) {
        Record *known = &records->items[i];
        if (strcmp(known->workload_fingerprint, record->workload_fingerprint) == 0 &&
            known->feature_schema_version == record->feature_schema_version &&
            strcmp(known->cost_model_version, record->cost_model_version) == 0) {
            *known = *record;
            return;
        }
    }
    LIST_PUSH(arena, *records, *record);
}

static const char *incompatibility(const Record *record, const CostModel *model, Arena *arena) {
    if (record->feature_schema_version != FEATURE_SCHEMA_VERSION)
        return arena_format(arena, "it is for feature schema %d, and this is %d",
                            record->feature_schema_version, FEATURE_SCHEMA_VERSION);
    if (strcmp(record->cost_model_version, cost_model_version(model)) != 0)
        return arena_format(arena, "it is for cost model %s, and this is %s",
                            record->cost_model_version, cost_model_version(model));
    return NULL;
}

RecordLookup records_find(const RecordList *records, const char *workload_fingerprint,
                          const CostModel *model, Arena *arena) {
    RecordLookup lookup = {.status = RECORD_MISS};
    for (size_t i = 0; i < records->count && lookup.status != RECORD_HIT; i++) {
        const Record *record = &records->items[i];
        if (strcmp(record->workload_fingerprint, workload_fingerprint) != 0)
            continue;
        const char *reason = incompatibility(record, model, arena);
        lookup = (RecordLookup){reason ? RECORD_INCOMPATIBLE : RECORD_HIT, record->id,
                                record->candidate, record->schedule, reason};
    }
    return lookup;
}
