/* The text of the Tile IR. An operation is one line:
 *
 *     %4 = reduce sum %2, %3 input=#1 axes=[k] masked=[k] : f32[m] #2
 *
 * that is, its own attributes around its operands, the axes that it runs along and masks, and the
 * type, indices and layout of its result. "_" stands for an operand that is left out. */
#include "ir/schedule/text.h"
#include "ir/tile/builder.h"

#include <string.h>

typedef struct {
    Syntax *syntax;
    TileKernel *kernel;
    int *numbers;       /* of each result that has been printed, by id */
    TileOpList results; /* by number */
} Listing;

static TileOp *describe_operand(Listing *listing, TileOp *operand) {
    Syntax *syntax = listing->syntax;
    if (syntax_word(syntax, "_", !operand))
        return NULL;
    Location location = syntax_parses(syntax) ? syntax_location(syntax) : NOWHERE;
    syntax_require(syntax, " %");
    size_t number = (size_t)syntax_number(syntax, operand ? listing->numbers[operand->id] : 0);
    if (!syntax_parses(syntax))
        return operand;
    if (number >= listing->results.count || !listing->results.items[number])
        syntax_expected_at(syntax, location, "a value that has been defined");
    return listing->results.items[number];
}

static TileOp **operand_at(Listing *listing, TileOp *op, size_t place) {
    while (op->operands.count <= place)
        LIST_PUSH(listing->syntax->arena, op->operands, NULL);
    return &op->operands.items[place];
}

static void describe_operands(Listing *listing, TileOp *op) {
    Syntax *syntax = listing->syntax;
    size_t count = op->operands.count;
    while (count && !op->operands.items[count - 1])
        count--;
    bool any = syntax_parses(syntax) ? syntax_peek(syntax) == '%' || *syntax->at == '_' : count;
    for (size_t i = 0; i ? syntax_punctuation(syntax, ", ", i < count) : any; i++) {
        TileOp **operand = operand_at(listing, op, i);
        *operand = describe_operand(listing, *operand);
    }
}

static void describe_named_operand(Listing *listing, const char *name, TileOp *op, size_t place) {
    TileOp **operand = operand_at(listing, op, place);
    if (syntax_key(listing->syntax, name, *operand))
        *operand = describe_operand(listing, *operand);
}

static void describe_optional_layout(Syntax *syntax, const char *word,
                                     const SharedLayout **layout) {
    SharedLayout *own = SYNTAX_OPTIONAL(syntax, word, *layout);
    if (own)
        syntax_shared_layout(syntax, own);
    *layout = own;
}

static void describe_access(Listing *listing, TileOp *op) {
    Syntax *syntax = listing->syntax;
    TileAccess *access = &op->access;
    size_t first = op->opcode == TILE_LOAD ? LOAD_SUBSCRIPTS : STORE_SUBSCRIPTS;
    access->tensor = syntax_tensor(syntax, access->tensor);
    int rank = syntax->names->program->tensors.items[access->tensor].rank;
    operand_at(listing, op, first + (size_t)rank - 1);
    for (int d = 0; syntax_list(syntax, d, rank, rank); d++) {
        TileOp **operand = operand_at(listing, op, first + (size_t)d);
        if (syntax_parses(syntax) ? syntax_peek(syntax) == '%' : *operand != NULL)
            *operand = describe_operand(listing, *operand);
        else
            access->subscripts[d] = syntax_expression(syntax, access->subscripts[d]);
    }
    if (op->opcode == TILE_STORE) {
        syntax_require(syntax, ", ");
        op->operands.items[STORE_VALUE] =
            describe_operand(listing, op->operands.items[STORE_VALUE]);
        describe_named_operand(listing, "if", op, STORE_GUARD);
    }
    describe_named_operand(listing, "via", op, LOAD_BUFFER);
    describe_optional_layout(syntax, "view", &access->view);
    access->position = syntax_value(syntax, "position", access->position);
    access->atom = syntax_atom(syntax, access->atom);
    SYNTAX_INT(syntax, access, tested_bytes);
    SYNTAX_INT(syntax, access, table);
    SYNTAX_INT(syntax, access, neighbours);
    SYNTAX_FLAG(syntax, access, joined);
    SYNTAX_FLAG(syntax, access, ahead);
    access->repeat = syntax_digit(syntax, "repeat", access->repeat);
    SYNTAX_FLAG(syntax, access, pinned);
    SYNTAX_FLAG(syntax, access, prefetch);
    SYNTAX_FLAG(syntax, access, adds);
    SYNTAX_FLAG(syntax, access, in_place);
}

static void use_nest(Listing *listing, int nest) {
    if (nest < 0 || nest >= (int)listing->kernel->nests.count)
        syntax_expected(listing->syntax, "a nest that has been declared before this");
    syntax_use(listing->syntax, listing->kernel->nests.items[nest].program);
}

static void describe_alloc(Listing *listing, TileOp *op) {
    static const char *const kinds[] = {"registers", "mirror", "operand", "scratch",
                                        "workspace", "bins",   NULL};
    Syntax *syntax = listing->syntax;
    TileBuffer *buffer = &op->buffer;
    buffer->kind = syntax_choice(syntax, kinds, buffer->kind);
    if (!op->block->owner)
        use_nest(listing, SYNTAX_INT(syntax, buffer, nest));
    describe_operands(listing, op);
    SYNTAX_INDICES(syntax, buffer, packed);
    buffer->repeat = syntax_digit(syntax, "repeat", buffer->repeat);
    if (buffer->kind == BUFFER_MIRROR) {
        Mirror *mirror =
            buffer->mirror ? (Mirror *)buffer->mirror : ARENA_NEW(syntax->arena, Mirror);
        syntax_mirror(syntax, &listing->kernel->frame, mirror);
        buffer->mirror = mirror;
    }
    if (buffer->kind == BUFFER_WORKSPACE)
        buffer->name = syntax_string(syntax, buffer->name);
    if (buffer->kind == BUFFER_BINS) {
        buffer->tensor = syntax_tensor(syntax, buffer->tensor);
        SYNTAX_FLAG(syntax, buffer, per_thread);
    }
    describe_optional_layout(syntax, "layout", &buffer->layout);
    buffer->bytes = syntax_int(syntax, "size", buffer->bytes);
    SYNTAX_INT(syntax, buffer, offset);
}

static void describe_permutation(Syntax *syntax, TileOp *op) {
    TilePermutation *permutation = SYNTAX_OPTIONAL(syntax, "permutation", op->gather.permutation);
    if (!permutation)
        return;
    LIST(int) sources = {(int *)permutation->sources, (size_t)permutation->count, 0};
    permutation->from = syntax_index(syntax, permutation->from);
    permutation->to = syntax_index(syntax, permutation->to);
    for (size_t i = 0; syntax_list(syntax, (int)i, permutation->count, INT32_MAX); i++) {
        int *source = SYNTAX_ITEM(syntax, sources, i);
        *source = (int)syntax_number(syntax, *source);
    }
    permutation->sources = sources.items;
    permutation->count = (int)sources.count;
    op->gather.permutation = permutation;
}

static void describe_merge(Syntax *syntax, TileOp *op) {
    TileMerge *merge = op->merge ? (TileMerge *)op->merge : ARENA_NEW(syntax->arena, TileMerge);
    syntax_sizes(syntax, "sizes", merge->sizes);
    SYNTAX_INT(syntax, merge, batch);
    SYNTAX_INT(syntax, merge, most_parts);
    SYNTAX_INT(syntax, merge, group_bits);
    SYNTAX_FLAG(syntax, merge, shares_stores);
    for (size_t i = 0; syntax_word(syntax, "state", i < merge->states.count); i++) {
        TileType *state = SYNTAX_ITEM(syntax, merge->states, i);
        state->type = syntax_type(syntax, state->type);
        state->indices = syntax_index_list(syntax, state->indices);
        syntax_bare_layout(syntax, &state->layout, true);
    }
    op->merge = merge;
}

/* "k" or "[k, l]". */
static void describe_axes(Syntax *syntax, TileOp *op) {
    bool several =
        syntax_parses(syntax) ? syntax_peek(syntax) == '[' : __builtin_popcountll(op->axes) != 1;
    syntax_punctuation(syntax, " ", several);
    op->axes = several ? syntax_index_list(syntax, op->axes)
                       : INDEX_BIT(syntax_index(syntax, index_after(op->axes, -1)));
}

static bool names_axes_first(const TileOp *op) {
    return op->opcode == TILE_FOR || op->opcode == TILE_AT || op->opcode == TILE_COUNT;
}

/* The words that tell an operation's variants apart. */
static void describe_variant(const Listing *listing, TileOp *op) {
    static const char *const reductions[] = {"sum", "prod", "max", "min", NULL};
    Syntax *syntax = listing->syntax;
    static const char *const masks[] = {"own",      "union",    "covered",     "storable", "leader",
                                        "interior", "own_half", "both_halves", NULL};
    static const char *const arguments[] = {"first",   "end",      "whole",  "left",
                                            "right",   "final",    "sharer", "sharers",
                                            "partial", "captured", NULL};
    static const char *const events[] = {
        "full",    "free", "passed", "previous_free", "products", "copies_in",   "copies_out",
        "threads", "warp", "proxy",  "ping_pong",     "stagger",  "predecessor", NULL};
    switch (op->opcode) {
    case TILE_MASK:
        op->mask.kind = syntax_choice(syntax, masks, op->mask.kind);
        break;
    case TILE_MAP:
        SYNTAX_FLAG(syntax, &op->map, rough);
        SYNTAX_FLAG(syntax, &op->map, fused);
        SYNTAX_FLAG(syntax, &op->map, pinned);
        op->map.op = syntax_op(syntax, op->map.op);
        break;
    case TILE_REDUCE:
    case TILE_SCAN:
    case TILE_ROWS:
        op->reduce.op = OP_SUM + syntax_choice(syntax, reductions, (int)op->reduce.op - OP_SUM);
        break;
    case TILE_ARGUMENT:
        op->argument.kind = syntax_choice(syntax, arguments, op->argument.kind);
        break;
    case TILE_SIGNAL:
    case TILE_WAIT:
        op->sync.event = syntax_choice(syntax, events, op->sync.event);
        if (op->sync.event <= EVENT_PREVIOUS_FREE)
            op->sync.ring = syntax_ring(syntax, &listing->kernel->frame, op->sync.ring);
        break;
    case TILE_ROLE:
        op->role = syntax_bounded(syntax, op->role, 0, INT32_MAX);
        break;
    default:
        break;
    }
}

static void describe_value_attributes(Syntax *syntax, TileOp *op) {
    switch (op->opcode) {
    case TILE_CONST:
    case TILE_INDEX:
        op->expression = syntax_expression(syntax, op->expression);
        break;
    case TILE_MASK:
        SYNTAX_INT(syntax, &op->mask, threads);
        break;
    case TILE_MAP:
        SYNTAX_INT(syntax, &op->map, ref);
        break;
    case TILE_CONTRACT: {
        Fit *fit = op->contract.fit ? (Fit *)op->contract.fit : ARENA_NEW(syntax->arena, Fit);
        op->contract.atom = syntax_atom(syntax, op->contract.atom);
        op->contract.part = syntax_part(syntax, op->contract.part);
        SYNTAX_FLAG(syntax, &op->contract, asynchronous);
        syntax_fit(syntax, fit);
        for (int side = 0; side < 2; side++)
            op->contract.expressions[side] =
                syntax_value(syntax, side == ROWS ? "a" : "b", op->contract.expressions[side]);
        op->contract.fit = fit;
        break;
    }
    case TILE_REDUCE:
    case TILE_SCAN:
    case TILE_SORT:
    case TILE_HISTOGRAM:
    case TILE_ROWS:
        syntax_layout(syntax, "input", &op->reduce.input);
        SYNTAX_FLAG(syntax, &op->reduce, across);
        SYNTAX_FLAG(syntax, &op->reduce, clustered);
        SYNTAX_INT(syntax, &op->reduce, threads);
        SYNTAX_FLAG(syntax, &op->reduce, inclusive);
        SYNTAX_FLAG(syntax, &op->reduce, chained);
        break;
    case TILE_GATHER:
        syntax_layout(syntax, "input", &op->gather.input);
        describe_permutation(syntax, op);
        break;
    case TILE_CONVERT:
        syntax_staging(syntax, &op->convert.staging);
        SYNTAX_FLAG(syntax, &op->convert, stays);
        break;
    case TILE_ARGUMENT:
        SYNTAX_INT(syntax, &op->argument, number);
        break;
    default:
        break;
    }
}

static void describe_effect_attributes(Listing *listing, TileOp *op) {
    Syntax *syntax = listing->syntax;
    switch (op->opcode) {
    case TILE_VIEW:
        describe_optional_layout(syntax, "layout", &op->view.layout);
        SYNTAX_INT(syntax, &op->view, offset);
        op->view.position = syntax_value(syntax, "position", op->view.position);
        break;
    case TILE_READ:
    case TILE_WRITE:
    case TILE_COPY:
        op->move.atom = syntax_atom(syntax, op->move.atom);
        op->move.order[0] = syntax_digit(syntax, "first", op->move.order[0]);
        op->move.order[1] = syntax_digit(syntax, "second", op->move.order[1]);
        SYNTAX_INT(syntax, &op->move, round);
        SYNTAX_FLAG(syntax, &op->move, vectors);
        break;
    case TILE_COMMIT:
        SYNTAX_INT(syntax, &op->commit, ahead);
        SYNTAX_INT(syntax, &op->commit, window);
        SYNTAX_INT(syntax, &op->commit, prefetched);
        SYNTAX_FLAG(syntax, &op->commit, early);
        break;
    case TILE_SIGNAL:
    case TILE_WAIT:
        SYNTAX_INT(syntax, &op->sync, pending);
        break;
    case TILE_MARK:
        SYNTAX_INT(syntax, &op->mark, range);
        SYNTAX_FLAG(syntax, &op->mark, ends);
        SYNTAX_FLAG(syntax, &op->mark, at_merge);
        op->mark.payload = syntax_value(syntax, "payload", op->mark.payload);
        break;
    case TILE_FOR:
        syntax_pipelining(syntax, &listing->kernel->frame, &op->loop);
        break;
    case TILE_AT:
        op->expression = syntax_value(syntax, "start", op->expression);
        break;
    case TILE_ITEM:
        use_nest(listing, SYNTAX_INT(syntax, &op->item, nest));
        SYNTAX_FLAG(syntax, &op->item, prefetch);
        break;
    case TILE_MERGE:
        use_nest(listing, 0);
        describe_merge(syntax, op);
        break;
    default:
        break;
    }
}

/* What an operation gives unless its line says otherwise; false if that must always say it. */
static bool usual_result(const TileOp *op, TileType *type) {
    const TileOp *variable = op->opcode == TILE_READ ? op->operands.items[0] : NULL;
    if (variable && variable->opcode == TILE_ALLOC && variable->buffer.kind == BUFFER_REGISTERS)
        *type = tile_type(variable);
    else if (op->opcode == TILE_CONST)
        *type = (TileType){.type = op->expression->type};
    else if (op->opcode == TILE_FOR || op->opcode == TILE_COUNT)
        *type = (TileType){.type = TYPE_I64};
    else if (op->opcode == TILE_COPY)
        *type = (TileType){.type = TYPE_I32};
    else
        return false;
    return true;
}

static void describe_result(Syntax *syntax, TileOp *op) {
    TileType usual;
    bool has_usual = usual_result(op, &usual), has_result = tile_op_info(op->opcode)->has_result;
    bool is_usual = has_usual && op->has_layout && op->type == usual.type &&
                    op->indices == usual.indices && layout_equal(&op->layout, &usual.layout);
    if (!syntax_punctuation(syntax, " : ", !is_usual && (has_result || op->has_layout))) {
        if (has_result && !has_usual)
            syntax_expected(syntax, "':' and the type of the result");
        if (has_usual) {
            op->type = usual.type;
            op->indices = usual.indices;
            op->layout = usual.layout;
            op->has_layout = true;
        }
        return;
    }
    op->type = syntax_type(syntax, op->type);
    if (syntax_parses(syntax) ? syntax_peek(syntax) == '[' : op->indices != 0)
        op->indices = syntax_index_list(syntax, op->indices);
    /* No thread has a part of its own of a single element, or of a buffer in memory. */
    bool needs_none = !op->indices || op->opcode == TILE_VIEW ||
                      (op->opcode == TILE_ALLOC && op->buffer.kind != BUFFER_REGISTERS);
    bool is_obvious = needs_none && layout_equal(&op->layout, &(Layout){0});
    op->has_layout =
        syntax_bare_layout(syntax, &op->layout, op->has_layout && !is_obvious) || needs_none;
}

static void describe_block(Listing *listing, TileBlock *block);

static void describe_regions(Listing *listing, TileOp *op) {
    Syntax *syntax = listing->syntax;
    const TileOpInfo *info = tile_op_info(op->opcode);
    for (size_t i = 0; i < COUNT_OF(info->regions) && info->regions[i]; i++) {
        if (i && !syntax_word(syntax, info->regions[i], i < op->regions.count))
            break;
        if (syntax_parses(syntax))
            tile_open(&(TileBuilder){.kernel = listing->kernel}, op);
        syntax_open(syntax);
        describe_block(listing, op->regions.items[i]);
        syntax_close(syntax);
    }
}

/* A text may number its values as it likes, but must not use a number twice. */
static size_t describe_definition(Listing *listing, const TileOp *op) {
    Syntax *syntax = listing->syntax;
    if (!syntax_punctuation(syntax, "%", op && tile_op_info(op->opcode)->has_result))
        return SIZE_MAX;
    Location location = op ? NOWHERE : syntax_location(syntax);
    size_t number = (size_t)syntax_bounded(syntax, (int)listing->results.count, 0, MOST_TILE_OPS);
    while (listing->results.count <= number)
        LIST_PUSH(syntax->arena, listing->results, NULL);
    if (listing->results.items[number])
        syntax_expected_at(syntax, location, "a number that no other value has");
    syntax_require(syntax, " = ");
    return number;
}

static void describe_op(Listing *listing, TileBlock *block, TileOp *op) {
    Syntax *syntax = listing->syntax;
    Location location = op ? NOWHERE : syntax_location(syntax);
    size_t number = describe_definition(listing, op);
    const char *names[TILE_OPCODE_COUNT + 1] = {0};
    for (TileOpcode opcode = 0; opcode < TILE_OPCODE_COUNT; opcode++)
        names[opcode] = tile_op_info(opcode)->name;
    TileOpcode opcode = syntax_choice(syntax, names, op ? (int)op->opcode : 0);
    if (!op)
        op = tile_emit(&(TileBuilder){listing->kernel, block, .location = location},
                       &(TileOp){.opcode = opcode});
    if (number != SIZE_MAX && !tile_op_info(opcode)->has_result)
        syntax_expected_at(syntax, location, "no name for an operation without a result");

    describe_variant(listing, op);
    if (names_axes_first(op))
        describe_axes(syntax, op);
    if (opcode == TILE_LOAD || opcode == TILE_STORE)
        describe_access(listing, op);
    else if (opcode == TILE_ALLOC)
        describe_alloc(listing, op);
    else if (opcode != TILE_CONST && opcode != TILE_INDEX)
        describe_operands(listing, op);
    describe_value_attributes(syntax, op);
    describe_effect_attributes(listing, op);
    if (!names_axes_first(op))
        SYNTAX_INDICES(syntax, op, axes);
    SYNTAX_INDICES(syntax, op, masked);
    if (op->opcode != TILE_ROLE)
        SYNTAX_INT(syntax, op, role);
    describe_result(syntax, op);

    if (number != SIZE_MAX)
        listing->results.items[number] = op;
    if (number != SIZE_MAX && listing->numbers)
        listing->numbers[op->id] = (int)number;
    describe_regions(listing, op);
    syntax_end_line(syntax);
}

static void describe_block(Listing *listing, TileBlock *block) {
    Syntax *syntax = listing->syntax;
    for (size_t i = 0;
         syntax_parses(syntax) ? syntax_peek(syntax) && *syntax->at != '}' : i < block->ops.count;
         i++)
        describe_op(listing, block, syntax_parses(syntax) ? NULL : block->ops.items[i]);
}

static void describe_shared_memory(Syntax *syntax, TileKernel *kernel) {
    SharedMap *map = &kernel->shared;
    size_t rings = kernel->frame.rings.count + (tile_ticket_ring(&kernel->frame) >= 0);
    for (size_t i = 0; i < rings; i++) {
        TileRing *ring = &kernel->rings[i];
        if (!syntax_word(syntax, "stages",
                         ring->stage_bytes || ring->has_barriers || ring->has_vectors))
            continue;
        const char *names[MOST_RINGS + 2] = {0};
        for (size_t k = 0; k < rings; k++)
            names[k] = tile_ring_schedule(&kernel->frame, (int)k).name;
        i = (size_t)syntax_choice(syntax, names, (int)i);
        ring = &kernel->rings[i];
        SYNTAX_FLAG(syntax, ring, has_barriers);
        SYNTAX_FLAG(syntax, ring, has_vectors);
        SYNTAX_FLAG(syntax, ring, multicast);
        SYNTAX_INT(syntax, ring, stage_bytes);
        SYNTAX_INT(syntax, ring, offset);
        SYNTAX_INT(syntax, ring, barriers);
        syntax_end_line(syntax);
    }
    if (!syntax_word(syntax, "shared", map->bytes))
        return;
    SYNTAX_INT(syntax, map, operands);
    SYNTAX_INT(syntax, map, copies_out);
    SYNTAX_INT(syntax, map, scratch);
    SYNTAX_INT(syntax, map, mailbox);
    SYNTAX_INT(syntax, map, barriers);
    SYNTAX_INT(syntax, map, edge_barriers);
    SYNTAX_INT(syntax, map, edges);
    SYNTAX_INT(syntax, map, inbox_barriers);
    SYNTAX_INT(syntax, map, inboxes);
    SYNTAX_INT(syntax, map, inbox_bytes);
    SYNTAX_INT(syntax, map, bytes);
    syntax_end_line(syntax);
}

/* The tensors of the first nest, less its views and edges. */
static const Program *arguments_of(const NestTiles *nest, const char *name) {
    Program *program = program_copy(nest->program);
    program->name = name;
    while (program->tensors.count && (nest->tensors[program->tensors.count - 1].edge_offset ||
                                      program->tensors.items[program->tensors.count - 1].is_view))
        program->tensors.count--;
    return program;
}

static void describe_kernel(Syntax *syntax, void *object) {
    TileKernel *kernel = object;
    Listing listing = {syntax, kernel, .results = {ARENA_NEW(syntax->arena, TileOp *), 0, 1}};
    if (!syntax_parses(syntax))
        listing.numbers = ARENA_ARRAY(syntax->arena, int, (size_t)kernel->op_count);
    syntax_require(syntax, "kernel");
    const char *name =
        syntax_string(syntax, kernel->frame.program ? kernel->frame.program->name : NULL);
    SYNTAX_FLAG(syntax, kernel, traced);
    SYNTAX_FLAG(syntax, kernel, laid_out);
    syntax_end_line(syntax);

    for (size_t i = 0;
         i < MOST_KERNEL_NESTS && syntax_word(syntax, "nest", i < kernel->nests.count); i++) {
        NestTiles *nest = SYNTAX_ITEM(syntax, kernel->nests, i);
        syntax_open(syntax);
        nest->program = syntax_declarations(syntax, nest->program);
        syntax_tiles(syntax, nest);
        syntax_close(syntax);
        syntax_end_line(syntax);
    }
    use_nest(&listing, 0);
    if (syntax_parses(syntax))
        kernel->frame.program = arguments_of(kernel->nests.items, name);
    syntax_frame(syntax, &kernel->frame);
    describe_shared_memory(syntax, kernel);
    for (size_t i = 0; syntax_word(syntax, "range", i < kernel->ranges.count); i++) {
        TraceRange *range = SYNTAX_ITEM(syntax, kernel->ranges, i);
        range->name = syntax_string(syntax, range->name);
        range->lane = syntax_string(syntax, range->lane);
        SYNTAX_INT(syntax, range, flags);
        syntax_end_line(syntax);
    }
    describe_block(&listing, kernel->body);
}

void tile_print(const TileKernel *kernel, Text *out) {
    syntax_print(describe_kernel, kernel, out);
}

TileKernel *tile_parse(const SourceFile *source, Diagnostics *diagnostics) {
    TileKernel *kernel = ARENA_NEW(diagnostics->arena, TileKernel);
    kernel->arena = diagnostics->arena;
    kernel->body = ARENA_NEW(kernel->arena, TileBlock);
    return syntax_parse(describe_kernel, kernel, source, diagnostics) ? kernel : NULL;
}
