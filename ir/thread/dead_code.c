/* Dead code removal: marks what the effects need, then sweeps the rest away. */
#include "ir/thread/builder.h"
#include "ir/thread/opcode.h"

/* One instruction. Nodes are numbered from 1 in program order; 0 is none. */
typedef struct {
    const Instruction *instruction;
    uint32_t parent;     /* the if or loop that holds it */
    uint32_t next_write; /* links a variable to all its writes */
    bool live;
} Node;

typedef struct {
    Arena *arena;
    LIST(Node) nodes;
    uint32_t *definers; /* each register's node */
    LIST(uint32_t) pending;
    size_t live;
} Marker;

static void mark(Marker *marker, uint32_t node) {
    if (!node || marker->nodes.items[node].live)
        return;
    marker->nodes.items[node].live = true;
    marker->live++;
    LIST_PUSH(marker->arena, marker->pending, node);
}

static void collect(Marker *marker, const Block *block, uint32_t parent) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        uint32_t node = (uint32_t)marker->nodes.count;
        LIST_PUSH(marker->arena, marker->nodes, (Node){instruction, .parent = parent});
        for (int result = 0; result < instruction->result_count; result++)
            marker->definers[instruction->result + result] = node;

        if (instruction->opcode == T_WRITE) {
            Node *variable = &marker->nodes.items[marker->definers[instruction->operands[0]]];
            marker->nodes.items[node].next_write = variable->next_write;
            variable->next_write = node;
        } else if (opcode_info(instruction->opcode)->effect == EFFECT_ACTS) {
            mark(marker, node);
        }
        collect(marker, instruction->body, node);
        collect(marker, instruction->otherwise, node);
    }
}

static void propagate(Marker *marker) {
    while (marker->pending.count) {
        const Node *node = &marker->nodes.items[marker->pending.items[--marker->pending.count]];
        mark(marker, node->parent);
        mark(marker, node->next_write);
        for (int i = 0; i < node->instruction->operand_count; i++)
            mark(marker, marker->definers[node->instruction->operands[i]]);
    }
}

/* `node` is that of the block's first instruction. Returns the one after its last. */
static const Node *sweep(Block *block, const Node *node) {
    if (!block)
        return node;
    size_t kept = 0;
    for (size_t i = 0; i < block->instructions.count; i++) {
        Instruction *instruction = block->instructions.items[i];
        if (node->live)
            block->instructions.items[kept++] = instruction;
        node = sweep(instruction->otherwise, sweep(instruction->body, node + 1));
        if (instruction->otherwise && !instruction->otherwise->instructions.count)
            instruction->otherwise = NULL;
    }
    block->instructions.count = kept;
    return node;
}

void code_remove_dead(Arena *arena, Code *code) {
    Marker marker = {arena, .definers = ARENA_ARRAY(arena, uint32_t, code->registers.count)};
    LIST_PUSH(arena, marker.nodes, (Node){0});
    collect(&marker, code->entry, 0);
    propagate(&marker);
    sweep(code->entry, marker.nodes.items + 1);
    code->length = marker.live;
}
