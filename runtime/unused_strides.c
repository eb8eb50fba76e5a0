#include "runtime/unused_strides.h"

#include "runtime/arguments.h"
#include "runtime/expression.h"
#include "runtime/number.h"

#include <string.h>

enum { LARGEST_STEP = 1 << 20 };
enum { ON_SIZE = 1, ON_OTHER_FREE_SIZE = 2 };

/* The search for one size. */
typedef struct {
    const Metadata *metadata;
    const DfcTensor *tensors;
    DfcScalar *values;
    NodeIndex size;
    uint8_t depends[METADATA_MAX_NODES]; /* ON_SIZE and ON_OTHER_FREE_SIZE */
    int64_t best;
    uint32_t least_penalty;
} Search;

/* The checks that fail, among those that depend on the size. */
typedef struct {
    uint32_t penalty;
    NodeIndex node; /* of the last extent or stride that differs, or METADATA_NONE */
    int64_t given;  /* what the tensor has there */
} Failures;

bool dfcrt_is_from_unused_stride(const SymbolRecord *symbol, const DfcTensor *tensor) {
    return symbol->source == SOURCE_STRIDE && !dfcrt_tensor_is_open(tensor) &&
           !dfcrt_stride_is_used(tensor, (int)symbol->dimension);
}

static bool is_size(int64_t value) {
    return (uint64_t)value >> SIZE_BITS == 0;
}

static bool is_free(const Metadata *metadata, const DfcTensor *tensors, NodeIndex size) {
    const SymbolRecord *symbol = &metadata->symbols[size];
    return symbol->source == SOURCE_STRIDE &&
           dfcrt_is_from_unused_stride(symbol, &tensors[symbol->tensor]);
}

static void find_dependents(Search *search) {
    const Metadata *metadata = search->metadata;
    uint8_t *depends = search->depends;
    for (NodeIndex i = 0; i < metadata->symbol_count; i++)
        depends[i] = is_free(metadata, search->tensors, i) ? ON_OTHER_FREE_SIZE : 0;
    depends[search->size] = ON_SIZE;
    for (NodeIndex i = metadata->symbol_count; i < metadata->node_count; i++) {
        const NodeIndex *operands = metadata->nodes[i].operands;
        if (metadata->nodes[i].op != NODE_CONSTANT)
            depends[i] = depends[operands[0]] | depends[operands[1]] | depends[operands[2]];
    }
}

static void set_size(const Search *search, int64_t value) {
    const Metadata *metadata = search->metadata;
    search->values[search->size].integer = value;
    for (NodeIndex i = metadata->symbol_count; i < metadata->node_count; i++)
        if (search->depends[i] & ON_SIZE)
            search->values[i] = dfcrt_evaluate_node(metadata, &metadata->nodes[i], search->values);
}

/* The cost of failing a check on this node. It is small if the node also depends on another free
 * size, since changing that one may still pass the check. */
static uint32_t penalty_of(const Search *search, NodeIndex node) {
    uint8_t depends = search->depends[node];
    return depends == ON_SIZE ? METADATA_MAX_NODES : depends & ON_SIZE;
}

static void compare(Failures *failures, const Search *search, NodeIndex node, int64_t given) {
    if (search->depends[node] & ON_SIZE && search->values[node].integer != given)
        *failures = (Failures){failures->penalty + penalty_of(search, node), node, given};
}

/* The two sides of an `and` count apart, since they may be about different sizes. */
static uint32_t penalty_of_assumptions(const Search *search) {
    const Metadata *metadata = search->metadata;
    bool required[METADATA_MAX_NODES];
    memset(required, 0, metadata->node_count * sizeof *required);
    for (uint32_t i = 0; i < metadata->assumption_count; i++)
        required[metadata->assumptions[i].condition] = true;
    uint32_t penalty = 0;
    for (NodeIndex i = metadata->node_count; i-- > 0;) {
        const NodeRecord *node = &metadata->nodes[i];
        if (required[i] && node->op == NODE_AND)
            required[node->operands[0]] = required[node->operands[1]] = true;
        else if (required[i] && !search->values[i].integer)
            penalty += penalty_of(search, i);
    }
    return penalty;
}

static Failures find_failures(const Search *search) {
    Failures failures = {penalty_of_assumptions(search), METADATA_NONE, 0};
    for (uint32_t i = 0; i < search->metadata->tensor_count; i++) {
        const TensorRecord *record = &search->metadata->tensors[i];
        const DfcTensor *tensor = &search->tensors[i];
        for (int n = 0; !dfcrt_tensor_is_open(tensor) && n < tensor->rank; n++) {
            compare(&failures, search, record->shape[n], tensor->shape[n]);
            if (record->strided && dfcrt_stride_is_used(tensor, n))
                compare(&failures, search, record->strides[n], dfcrt_tensor_stride(tensor, n));
        }
    }
    return failures;
}

static void try_value(Search *search, int64_t value) {
    if (search->least_penalty == 0 || !is_size(value))
        return;
    set_size(search, value);
    uint32_t penalty = find_failures(search).penalty;
    if (penalty < search->least_penalty) {
        search->best = value;
        search->least_penalty = penalty;
    }
}

/* Solves `node == given`, taking the node to be linear in the size, as `H * PITCH + 8` is. */
static void try_solving(Search *search, NodeIndex node, int64_t given) {
    set_size(search, 0);
    int64_t intercept = search->values[node].integer, slope, rest;
    set_size(search, 1);
    if (!__builtin_sub_overflow(search->values[node].integer, intercept, &slope) && slope > 0 &&
        !__builtin_sub_overflow(given, intercept, &rest))
        try_value(search, rest / slope);
}

/* A common multiple of the M in every `SIZE % M` and `SIZE & (M - 1)`. */
static int64_t alignment_step(const Search *search) {
    int64_t step = 1;
    for (NodeIndex i = 0; i < search->metadata->node_count; i++) {
        const NodeRecord *node = &search->metadata->nodes[i];
        if (!(search->depends[i] & ON_SIZE) ||
            (node->op != NODE_MODULO && node->op != NODE_BIT_AND))
            continue;
        int64_t modulus = search->values[node->operands[1]].integer;
        if (modulus <= 0 || modulus > LARGEST_STEP)
            continue;
        modulus += node->op == NODE_BIT_AND;
        if (step % modulus != 0 && step <= LARGEST_STEP)
            step = modulus % step == 0 ? modulus : step * modulus;
    }
    return step;
}

static void try_near(Search *search, int64_t value, int64_t step) {
    if (!is_size(value))
        return;
    try_value(search, (value + step - 1) / step * step);
    try_value(search, value);
    try_value(search, (value + step) / step * step);
}

/* Tries what another tensor demands; then the dense stride; then each number that a condition could
 * compare the size with. */
static void improve(Search *search) {
    const Metadata *metadata = search->metadata;
    const SymbolRecord *symbol = &metadata->symbols[search->size];
    find_dependents(search);
    Failures before = find_failures(search);
    if (before.penalty == 0)
        return;
    search->best = search->values[search->size].integer;
    search->least_penalty = before.penalty;
    int64_t step = alignment_step(search);
    if (before.node != METADATA_NONE)
        try_solving(search, before.node, before.given);
    int64_t dense = dfcrt_dense_stride(&search->tensors[symbol->tensor], (int)symbol->dimension);
    try_near(search, (int64_t)((uint64_t)dense - (uint64_t)symbol->offset), step);
    for (NodeIndex i = 0; i < metadata->node_count; i++)
        if (!(search->depends[i] & ON_SIZE) && !dfcrt_type_is_float(metadata->nodes[i].type))
            try_near(search, search->values[i].integer, step);
    set_size(search, search->best);
}

/* Inner strides go first, since an outer one is often bounded by them, as in `ROW >= H * HEAD`. In
 * the second pass, HEAD can give way where ROW could not. */
void dfcrt_unused_strides_choose(DfcScalar *values, const Metadata *metadata,
                                 const DfcTensor *tensors) {
    for (int pass = 0; pass < 2; pass++)
        for (NodeIndex i = metadata->symbol_count; i-- > 0;)
            if (is_free(metadata, tensors, i))
                improve(&(Search){metadata, tensors, values, .size = i});
}
