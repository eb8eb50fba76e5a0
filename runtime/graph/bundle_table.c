#include "runtime/graph/bundle_table.h"

#include "runtime/failure.h"

#include <string.h>

static BundleRow *rows_of(BundleTable table) {
    return (BundleRow *)(table.header + 1);
}

bool dfcrt_bundle_table_is_sound(const void *table, size_t bytes) {
    const BundleHeader *header = table;
    const BundleRow *rows = (const BundleRow *)(header + 1);
    bool sound = bytes >= sizeof *header && bytes <= BUNDLE_MOST_BYTES &&
                 header->row_count <= (bytes - sizeof *header) / sizeof *rows;
    for (uint32_t i = 0; sound && i < header->row_count; i++)
        sound = rows[i].ctas == 0 && rows[i].packed != 0 &&
                rows[i].parameters >= bundle_row_offset(header->row_count);
    return sound;
}

DfcStatus dfcrt_bundle_fill(BundleTable table, uint32_t row, uint32_t ctas, void *const *parameters,
                            uint32_t parameter_count, DfcError *error) {
    if (row >= table.header->row_count ||
        rows_of(table)[row].parameters + parameter_count * sizeof(uint64_t) > table.bytes)
        return FAIL(error, DFC_ERROR_FORMAT, "the graph's schedule is damaged (bundles)");
    rows_of(table)[row].ctas = ctas;
    char *first = (char *)table.header + rows_of(table)[row].parameters;
    for (uint32_t i = 0; i < parameter_count; i++)
        memcpy(first + i * sizeof(uint64_t), parameters[i], sizeof(uint64_t));
    return DFC_OK;
}

DfcStatus dfcrt_bundle_finish(uint32_t *ctas, BundleTable table, uint32_t most_ctas,
                              uint64_t counters, DfcError *error) {
    uint64_t items = 0;
    for (BundleRow *row = rows_of(table); row < rows_of(table) + table.header->row_count; row++) {
        items += row->ctas ? (row->ctas - 1) / row->packed + 1 : 1;
        row->end_item = (uint32_t)items;
    }
    if (items > BUNDLE_MOST_ITEMS)
        return FAIL(error, DFC_ERROR_ASSUMPTION,
                    "the steps that share one kernel have over 2,000,000,000 CTAs in all");
    table.header->items = (uint32_t)items;
    table.header->counters = counters;
    *ctas = most_ctas != 0 && most_ctas < items ? most_ctas : (uint32_t)items;
    return DFC_OK;
}
