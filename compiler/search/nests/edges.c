#include "compiler/search/nests/edges.h"

#include "compiler/search/loops/loops.h"

#include <math.h>

enum {
    CHEAP_OPERATIONS = 8,
    /* Of the loops that one nest takes in a row. A reindexing counts twice, since a stencil has
     * several, and each computes its operand again. */
    LONGEST_CHAIN = 6,
};

IndexSet temporary_indices(const Program *program, const Value *value) {
    IndexSet indices = value->free;
    for (IndexSet before = 0; before != indices; indices |= bounds_indices(program, indices))
        before = indices;
    return indices;
}

bool can_materialise(const Draft *draft, const Value *value) {
    IndexSet indices = temporary_indices(draft->program, value);
    FOR_EACH_INDEX (index, indices)
        if (!dimension_for(draft, index).extent)
            return false;
    ValueList parts = values_under(draft->program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE)
            return false;
    return !value->transient && !(indices & (halo_axes(draft->program) | draft->ranked)) &&
           __builtin_popcountll(indices) <= MAX_RANK;
}

/* The order of a temporary's dimensions follows the accesses that share the most points with it. */
typedef struct {
    IndexSet indices;
    double shared[MAX_INDICES], stride[MAX_INDICES];
} Strides;

static void follow_access(const Draft *draft, Strides *order, int tensor,
                          const Value *const *subscripts) {
    const Tensor *accessed = &draft->program->tensors.items[tensor];
    IndexSet indices = 0;
    for (int d = 0; d < accessed->rank; d++)
        indices |= subscripts[d]->free & order->indices;
    double shared = workload_points(draft, indices);
    FOR_EACH_INDEX (index, indices) {
        double stride = 0;
        for (int d = 0; d < accessed->rank; d++)
            stride += fabs(value_slope(draft->program, subscripts[d], index, true).most) *
                      workload_value(draft, accessed->strides[d]);
        if (shared > order->shared[index] && isfinite(stride)) {
            order->shared[index] = shared;
            order->stride[index] = stride;
        }
    }
}

static Strides order_of(const Draft *draft, IndexSet indices) {
    const Program *program = draft->program;
    Strides order = {.indices = indices};
    FOR_EACH_INDEX (index, indices)
        order.stride[index] = INFINITY;
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++) {
            const Statement *statement = program->stages.items[i].body.items[j];
            if (statement_writes(statement) && !is_temporary(draft, statement->tensor))
                follow_access(draft, &order, statement->tensor, statement->subscripts);
        }
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->op == OP_LOAD)
            follow_access(draft, &order, live.items[i]->ref, live.items[i]->operands);
    /* A packed range starts anywhere, so rows along it would be misaligned. */
    FOR_EACH_INDEX (index, indices)
        if (bounds_indices(program, INDEX_BIT(index)) & ~indices)
            order.stride[index] = INFINITY;
    return order;
}

/* Rows shorter than this would be mostly padding, and no whole sector. */
enum { SHORTEST_ROW = 16 };

static int innermost_of(const Draft *draft, const Strides *order, IndexSet left) {
    IndexSet candidates = 0;
    FOR_EACH_INDEX (index, left == order->indices ? left : 0)
        if (workload_points(draft, INDEX_BIT(index)) >= SHORTEST_ROW)
            candidates |= INDEX_BIT(index);
    candidates = candidates ? candidates : left;
    int best = __builtin_ctzll(candidates);
    FOR_EACH_INDEX (index, candidates)
        if (order->stride[index] <= order->stride[best])
            best = index;
    return best;
}

const Value *materialise(Draft *draft, const Value *value, const char *name) {
    Program *program = draft->program;
    IndexSet axes = temporary_indices(program, value);
    Strides order = order_of(draft, dimension_indices(draft, axes));
    const Value *shape[MAX_RANK], *subscripts[MAX_RANK];
    int rank = __builtin_popcountll(order.indices);
    IndexSet left = order.indices;
    for (int d = rank - 1; d >= 0; d--) {
        int index = innermost_of(draft, &order, left);
        left &= ~INDEX_BIT(index);
        Dimension dimension = dimension_for(draft, index);
        shape[d] = dimension.extent;
        subscripts[d] = dimension.subscript;
    }
    /* TMA can store only to a tensor whose rows end at whole vectors. */
    if (rank > 1 &&
        fmod(workload_value(draft, shape[rank - 1]) * type_bytes(value->type), VECTOR_BYTES) != 0)
        shape[rank - 1] = padded_row(draft, value->type, shape[rank - 1]);
    int temporary = add_temporary(draft, name, value->type, rank, shape);
    add_store(draft, temporary, subscripts, axes, value);
    return value_load(program, temporary, subscripts);
}

typedef struct {
    const Draft *draft;
    ValueList live;
    int *uses;                /* by id; a statement's use counts too */
    const Statement **stores; /* by id: the statement that stores it, if that is its only use */
    EdgeList edges;
} Finder;

static void count_uses(Finder *finder) {
    const Program *program = finder->draft->program;
    ValueList roots = {0};
    for (size_t i = 0; i < finder->live.count; i++)
        for (int k = 0; k < finder->live.items[i]->operand_count; k++)
            finder->uses[finder->live.items[i]->operands[k]->id]++;
    for (size_t i = 0; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    for (size_t i = 0; i < roots.count; i++)
        finder->uses[roots.items[i]->id]++;
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++) {
            const Statement *statement = program->stages.items[i].body.items[j];
            if (statement_writes(statement) && finder->uses[statement->value->id] == 1)
                finder->stores[statement->value->id] = statement;
        }
}

/* The elementwise work that follows `value` at its own points is best done before the store. This
 * is the last and narrowest result of such work through which all uses of `value` pass. */
static const Value *end_of_epilogue(const Finder *finder, const Value *value) {
    bool *within =
        ARENA_ARRAY(finder->draft->program->arena, bool, finder->draft->program->values.count);
    const Value *end = value;
    int open_uses = finder->uses[value->id];
    within[value->id] = true;
    for (size_t i = 0; i < finder->live.count && open_uses > 0; i++) {
        const Value *user = finder->live.items[i];
        int taken = 0;
        for (int k = 0; k < user->operand_count; k++)
            taken += within[user->operands[k]->id];
        if (!taken)
            continue;
        if (!op_is_elementwise(user->op) || user->free != value->free || user->transient)
            break;
        within[user->id] = true;
        open_uses -= taken;
        if (open_uses == 0 &&
            (finder->stores[user->id] || type_bytes(user->type) <= type_bytes(end->type)))
            end = user;
        open_uses += finder->uses[user->id];
    }
    return end;
}

static bool is_cheap(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    int operations = 0;
    for (size_t i = 0; i < parts.count; i++)
        operations +=
            parts.items[i]->bound ? CHEAP_OPERATIONS : parts.items[i]->free == value->free;
    return operations < CHEAP_OPERATIONS;
}

static void add_edge(Finder *finder, const Value *value) {
    for (size_t i = 0; i < finder->edges.count; i++)
        if (finder->edges.items[i].value == value)
            return;
    if (value->op != OP_LOAD && can_materialise(finder->draft, value))
        LIST_PUSH(finder->draft->program->arena, finder->edges, (Edge){value, .innermost = -1});
}

/* A nest has registers for the sums of only one product on FMA. */
static bool has_rival(const Finder *finder, const Value *product) {
    for (size_t i = 0; i < finder->live.count; i++) {
        const Value *other = finder->live.items[i];
        if (other->id > product->id && other->free == product->free &&
            is_fma_product(finder->draft->program, other))
            return true;
    }
    return false;
}

static void add_edges_at(Finder *finder, const Value *value) {
    const Program *program = finder->draft->program;
    Contraction contraction;
    /* The expansion of a ranking has already cut its passes where that gains. */
    if (value->bound & finder->draft->ranked)
        return;
    if (value->op == OP_REINDEX) {
        if (!is_cheap(program, value->operands[0]))
            add_edge(finder, value->operands[0]);
        return;
    }
    /* A computed factor is computed again for each tile of the other. */
    bool is_product = contraction_match(&contraction, program, value);
    if (is_product) {
        for (int side = 0; side < 2; side++)
            if (contraction.own[!side])
                add_edge(finder, contraction.factors[side]);
        find_repacking(finder->draft, value, &contraction, &finder->edges);
    }
    if (is_fma_product(program, value)) {
        for (int side = 0; side < 2; side++)
            if (!factor_load(value->operands[0]->operands[side]))
                add_edge(finder, value->operands[0]->operands[side]);
        if (has_rival(finder, value))
            add_edge(finder, value);
    }
    const Value *end = end_of_epilogue(finder, value);
    const Statement *store = finder->stores[end->id];
    if (!store || (is_product && !has_whole_rows(finder->draft, store)))
        add_edge(finder, end);
}

/* What a store may overwrite can be saved before it, in place of a copy of the whole tensor. */
static void add_edge_if_stored(Finder *finder, const Value *load) {
    const Draft *draft = finder->draft;
    const Tensor *tensor = &draft->program->tensors.items[load->ref];
    if (tensor->role == ROLE_INOUT &&
        is_stored_before(draft->program, load->ref, (int)draft->program->stages.count) &&
        2 * workload_points(draft, load->free) * type_bytes(load->type) <
            tensor_bytes(tensor, draft->input->sizes) &&
        can_materialise(draft, load))
        LIST_PUSH(draft->program->arena, finder->edges, (Edge){load, .innermost = -1});
}

static Finder finder_for(const Draft *draft) {
    const Program *program = draft->program;
    Finder finder = {
        draft, values_live(program), ARENA_ARRAY(program->arena, int, program->values.count),
        .stores = ARENA_ARRAY(program->arena, const Statement *, program->values.count)};
    count_uses(&finder);
    return finder;
}

EdgeList find_edges(const Draft *draft) {
    Finder finder = finder_for(draft);
    for (size_t i = 0; i < finder.live.count; i++)
        if (finder.live.items[i]->bound)
            add_edges_at(&finder, finder.live.items[i]);
        else if (finder.live.items[i]->op == OP_LOAD)
            add_edge_if_stored(&finder, finder.live.items[i]);
    return finder.edges;
}

size_t cut_long_chains(Draft *draft) {
    Finder finder = finder_for(draft);
    int *chains = ARENA_ARRAY(draft->program->arena, int, draft->program->values.count);
    IndexSet bound = 0;
    for (size_t i = 0; i < finder.live.count; i++) {
        const Value *value = finder.live.items[i];
        int *chain = &chains[value->id];
        int links =
            value->bound & draft->ranked ? 0 : (value->bound != 0) + (value->op == OP_REINDEX);
        for (int k = 0; k < value->operand_count; k++)
            *chain = greatest(*chain, chains[value->operands[k]->id] + links);
        bound |= value->bound;
        if (*chain < LONGEST_CHAIN || finder.uses[value->id] < 2 || !(value->free & bound) ||
            !can_materialise(draft, value))
            continue;
        LIST_PUSH(draft->program->arena, finder.edges, (Edge){value, -1, .cut = true});
        *chain = 0;
    }
    cut_edges(draft, finder.edges);
    return finder.edges.count;
}

typedef struct {
    Draft *draft;
    EdgeList edges;
    HaloRewrite *halos;
} Cutter;

static const Value *cut_if_chosen(Program *program, const Value *value, const Value *original,
                                  void *context) {
    const Cutter *cutter = context;
    for (size_t i = 0; i < cutter->edges.count; i++) {
        const Edge *edge = &cutter->edges.items[i];
        if (edge->value != original || !edge->cut)
            continue;
        if (edge->innermost >= 0)
            return repack(cutter->draft, value, edge->innermost);
        const char *name = original->statement ? original->statement->name : "value";
        return materialise(cutter->draft, value, arena_format(program->arena, "%s_%zu", name, i));
    }
    return value;
}

static const Value *cut_or_share(Program *program, const Value *value, const Value *original,
                                 void *context) {
    return read_from_halos(program, cut_if_chosen(program, value, original, context), original,
                           ((const Cutter *)context)->halos);
}

void place_edges(Draft *draft, EdgeList edges, ShiftedList shifted) {
    HaloRewrite *halos = halo_rewrite_create(draft->program, shifted, draft->profile);
    if (edges.count || shifted.count)
        rewrite_draft(draft, cut_or_share, &(Cutter){draft, edges, halos});
}

void cut_edges(Draft *draft, EdgeList edges) {
    place_edges(draft, edges, (ShiftedList){0});
}

bool is_left_to_tiles(const Draft *draft, const Shifted *shifted) {
    if (shifted->source || shifted->reads.count > 1)
        return false;
    ValueList live = values_live(draft->program);
    for (size_t i = 0; i < live.count; i++) {
        Contraction product;
        if (contraction_match(&product, draft->program, live.items[i]) && product.own[0] &&
            product.own[1] &&
            value_is_under(draft->program, shifted->reads.items[0], product.factors, 2))
            return false;
    }
    return true;
}

void choose_shared(const Draft *draft, EdgeList edges, Shifted *shifted) {
    const Value *root = shifted->source ? shifted->source : shifted->reads.items[0];
    ValueList parts = values_under(draft->program, &root, 1);
    bool *is_same_point = ARENA_ARRAY(draft->program->arena, bool, root->id + 1);
    is_same_point[root->id] = shifted->chosen = true;
    for (size_t i = parts.count; i-- > 0;)
        for (int k = 0; k < parts.items[i]->operand_count; k++)
            is_same_point[parts.items[i]->operands[k]->id] |=
                is_same_point[parts.items[i]->id] && op_is_elementwise(parts.items[i]->op) &&
                parts.items[i]->operands[k]->free == root->free;
    for (Edge *edge = edges.items; edge < edges.items + edges.count; edge++)
        edge->cut &= edge->value->id > root->id || !is_same_point[edge->value->id];
}
