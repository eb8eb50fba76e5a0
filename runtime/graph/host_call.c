/* One call of a program in a host library. */
#include "runtime/expression.h"
#include "runtime/failure.h"
#include "runtime/graph/host.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    HostCell *cells;
    uint64_t count;
} Table;

typedef struct {
    Table *tables;
    uint64_t count;
    bool exhausted;
    HostCell spare; /* what is found from then on, so that the program can run to its end */
} Tables;

HostEntry *dfcrt_host_entry(void *library, const char *name) {
    char symbol[1024];
    (void)snprintf(symbol, sizeof symbol, HOST_ENTRY_PREFIX "%s", name);
    return (HostEntry *)dlsym(library, symbol);
}

static uint64_t apply(uint32_t op, uint32_t type, uint32_t operand_type, uint64_t first,
                      uint64_t second) {
    return (uint64_t)dfcrt_apply(op, type, operand_type, (DfcScalar){(int64_t)first},
                                 (DfcScalar){(int64_t)second})
        .integer;
}

/* A longer copy of `items` that reaches `index`, with zeros for the new ones; or NULL. */
static void *extend(void *items, uint64_t *count, uint64_t index, size_t size) {
    enum { INDEX_BITS = 40 };
    char *longer = index >> INDEX_BITS ? NULL : calloc(2 * index + 1, size);
    if (!longer)
        return NULL;
    if (items)
        memcpy(longer, items, *count * size);
    free(items);
    *count = 2 * index + 1;
    return longer;
}

static HostCell *find(void *context, uint32_t number, uint64_t index) {
    Tables *all = context;
    if (!all->exhausted && number >= all->count) {
        Table *longer = extend(all->tables, &all->count, number, sizeof *longer);
        all->tables = longer ? longer : all->tables;
        all->exhausted = !longer;
    }
    if (all->exhausted)
        return &all->spare;
    Table *table = &all->tables[number];
    if (index >= table->count) {
        HostCell *longer = extend(table->cells, &table->count, index, sizeof *longer);
        table->cells = longer ? longer : table->cells;
        all->exhausted = !longer;
    }
    return all->exhausted ? &all->spare : &table->cells[index];
}

static uint64_t rank(void *context, const HostRanking *ranking) {
    HostCell *row = find(context, (uint32_t)ranking->table, ranking->first_cell);
    return ((Tables *)context)->exhausted ? 0 : (uint64_t)dfcrt_host_rank(row, ranking).integer;
}

DfcStatus dfcrt_host_run(HostEntry *entry, const Metadata *metadata, const DfcArguments *arguments,
                         Span workspace, DfcError *error) {
    Launch launch;
    uint64_t sources[METADATA_MAX_TENSORS], targets[METADATA_MAX_TENSORS];
    TRY(dfcrt_launch_prepare(&launch, metadata, arguments, 1, workspace, error));
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        sources[i] = targets[i] = launch.tensors[i].address;
    for (uint32_t i = 0; i < metadata->region_count; i++) {
        uint32_t tensor = metadata->regions[i].tensor;
        if (metadata->regions[i].kind != SPACE_SNAPSHOT || launch.regions[i].bytes == 0)
            continue;
        sources[tensor] = launch.regions[i].address;
        memcpy((void *)sources[tensor], (const void *)targets[tensor], launch.regions[i].bytes);
    }

    Tables tables = {0};
    entry(&(HostCall){launch.values, sources, targets, apply, find, &tables, rank});
    for (uint64_t i = 0; i < tables.count; i++)
        free(tables.tables[i].cells);
    free(tables.tables);
    return tables.exhausted ? FAIL(error, DFC_ERROR_MEMORY, "the host program ran out of memory")
                            : DFC_OK;
}
