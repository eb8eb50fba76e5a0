/* Policy records and cost models. What is read must survive being written and read again, and must
 * not keep a program from being lowered. */
#include "tests/fuzz/fuzz.h"

#include "compiler/driver/choices.h"
#include "compiler/support/json.h"

#include <stdlib.h>

static const SourceFile *as_file(json_t *json, Arena *arena) {
    Text text = {.arena = arena};
    json_write(json, JSON_COMPACT, &text);
    SourceFile file = {"written.json", text_string(&text), text.length};
    return arena_copy(arena, &file, 1, sizeof file);
}

static Compilation begin(Fuzz *fuzz, const SourceFile *model) {
    Compilation compilation = {fuzz->arena, fuzz->diagnostics,
                               .options.path = "examples/ragged_moments.yaml"};
    compilation.model = cost_model_load(model, fuzz->diagnostics);
    if (!compilation.model || !driver_parse(&compilation))
        abort();
    return compilation;
}

/* The last record is taken to be for this workload. */
static void follow(Fuzz *fuzz, const RecordList *written) {
    RecordList records;
    if (!records_load(&records, as_file(records_write(written), fuzz->arena), fuzz->diagnostics) ||
        records.count != written->count)
        abort();
    if (!records.count)
        return;
    Compilation compilation = begin(fuzz, NULL);
    compilation.record =
        records_find(&records, records.items[records.count - 1].workload_fingerprint,
                     compilation.model, fuzz->arena);
    if (!driver_lower(&compilation))
        abort();
}

void fuzz_one(Fuzz *fuzz) {
    const SourceFile *file = fuzz_source(fuzz);
    RecordList records;
    if (file && records_load(&records, file, fuzz->diagnostics))
        follow(fuzz, &records);
    const CostModel *model =
        file ? cost_model_load(file, &(Diagnostics){.arena = fuzz->arena}) : NULL;
    if (!model)
        return;
    fuzz->diagnostics->list.count = 0;
    Compilation compilation = begin(fuzz, as_file(cost_model_write(model), fuzz->arena));
    if (!driver_lower(&compilation))
        abort();
}
