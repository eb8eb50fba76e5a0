/* A short range that moves with the tasks, such as max(i - 1, 0) .. min(i + 2, H), becomes a window
 * of constant length and a mask. A tile of tasks would otherwise go through all their ranges. */
#include "compiler/search/nests/rewrites.h"

enum { LONGEST_WINDOW = 16 };

typedef struct {
    const Value *start;
    int64_t length;
} Window;

/* One that holds the range. Its start is NULL if there is none. */
static Window window_around(const Value *low, const Value *high) {
    int64_t first, end;
    if (low->free && value_less_offset(low, &first) == value_less_offset(high, &end) &&
        end > first && end - first <= LONGEST_WINDOW)
        return (Window){low, end - first};
    Window window = {0};
    for (int side = 0; side < 2 && !window.start; side++)
        if (low->op == OP_MAX)
            window = window_around(low->operands[side], high);
        else if (high->op == OP_MIN)
            window = window_around(low, high->operands[side]);
    return window;
}

static const Value *over_window(Draft *draft, const Value *reduction, int axis) {
    Program *program = draft->program;
    Index range = program->indices.items[axis];
    Window window = window_around(range.low, range.high);
    int tap = window.start && range.kind == INDEX_AXIS
                  ? add_axis(draft, arena_format(program->arena, "%s_tap", range.name),
                             value_integer(program, window.length))
                  : -1;
    if (tap < 0)
        return reduction;
    const Value *position = value_binary(program, OP_ADD, window.start, value_index(program, tap));
    const Value *term = value_replace_index(program, reduction->operands[0], axis, position);
    if (!term)
        return reduction;
    int64_t offset;
    bool is_exact = window.start == range.low &&
                    value_less_offset(range.high, &offset) == value_less_offset(range.low, &offset);
    if (!is_exact)
        term = value_select(program, value_inside(program, axis, position), term,
                            value_constant(program, term->type, reduction_identity(reduction)));
    return value_reduce(program, reduction->op,
                        (reduction->bound & ~INDEX_BIT(axis)) | INDEX_BIT(tap), term);
}

static const Value *use_windows(Program *program, const Value *value, const Value *original,
                                void *draft) {
    (void)program;
    FOR_EACH_INDEX (axis, is_plain_reduction(value) ? original->bound : 0)
        value = over_window(draft, value, axis);
    return value;
}

void fix_windows(Draft *draft) {
    program_rewrite(draft->program, use_windows, draft);
}
