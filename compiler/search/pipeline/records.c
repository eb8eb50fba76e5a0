/* Copies rows of whole records by TMA, for all the loads of their fields. The map takes the last
 * two dimensions as one. A box starts at the vector in which its first record does, and has no
 * swizzle, so a field is read at a plain offset into its row. */
#include "compiler/emit/sandbox.h"
#include "compiler/search/freeze.h"

/* The bytes of a box's row that hold `bytes` of records wherever they start. An odd number of
 * vectors puts neighbouring rows into different banks. */
static int row_bytes(int bytes) {
    int before = bytes % VECTOR_BYTES ? VECTOR_BYTES - (bytes & -bytes) : 0;
    return round_up(bytes + before, VECTOR_BYTES) | VECTOR_BYTES;
}

/* The records in a row of one box; 0 if chunks do not end where records do. */
static int records_in_box(const Sketch *sketch, const Access *access) {
    int chunk, steps = record_steps(sketch->program, access, &chunk);
    int bytes = record_length(sketch->program, access) * type_bytes(access->load->type);
    int size = sketch->tiling.sizes[chunk], count = 1;
    while (size % (2 * count * steps) == 0 && row_bytes(2 * count * bytes) <= LONGEST_BOX)
        count *= 2;
    return (size % steps && steps % size) || row_bytes(bytes) > LONGEST_BOX ? 0 : count;
}

/* Of the element at which the first record of the load's box starts, along the two dimensions. */
static const Value *first_element(const Sketch *sketch, const Access *access) {
    Program *program = sketch->program;
    int chunk, steps = record_steps(program, access, &chunk),
               count = records_in_box(sketch, access);
    const Value *box =
        value_with(program, OP_FLOOR_DIVIDE, value_index(program, chunk), (int64_t)count * steps);
    return value_with(program, OP_MULTIPLY, box, (int64_t)count * record_length(program, access));
}

const Value *record_box_start(const Sketch *sketch, const Access *access) {
    int vector = VECTOR_BYTES / type_bytes(access->load->type);
    const Value *vectors =
        value_with(sketch->program, OP_FLOOR_DIVIDE, first_element(sketch, access), vector);
    return value_with(sketch->program, OP_MULTIPLY, vectors, vector);
}

const Value *record_position(const Sketch *sketch, const Access *access) {
    Program *program = sketch->program;
    int last = access->load->operand_count - 1, length = record_length(program, access);
    const Value *field = access->subscripts[last];
    const Value *record = value_with(program, OP_MODULO, access->subscripts[last - 1],
                                     records_in_box(sketch, access));
    const Value *position = value_binary(
        program, OP_ADD,
        value_with(program, OP_MODULO, first_element(sketch, access),
                   VECTOR_BYTES / type_bytes(access->load->type)),
        value_binary(program, OP_ADD, value_with(program, OP_MULTIPLY, record, length), field));
    const Value *inside = value_binary(
        program, OP_AND, value_binary(program, OP_LESS_EQUAL, value_integer(program, 0), field),
        value_with(program, OP_LESS, field, length));
    return value_select(program, inside, position, value_integer(program, -1));
}

static bool has_aligned_rows(Sketch *sketch, const Tensor *tensor) {
    Sandbox *sandbox = sketch_sandbox(sketch, NULL);
    bool aligned = tensor->align % VECTOR_BYTES == 0;
    for (int d = 0; d < tensor->rank - 2; d++) {
        Reg stride = sandbox_evaluate(sandbox, tensor->strides[d], 0, NULL);
        int64_t divisor = int_facts(sandbox_builder(sandbox), stride).divisor;
        aligned &= divisor % VECTOR_BYTES * type_bytes(tensor->type) % VECTOR_BYTES == 0;
    }
    return aligned;
}

static void add_digit(SharedLayout *layout, int index, int weight, int count) {
    if (count > 1)
        layout->digits[layout->digit_count++] = (SharedDigit){index, weight, count, layout->bytes};
    layout->bytes *= count;
}

/* Gives the map and the layout the dimensions before the records. False unless each is subscripted
 * by an index of its own, or is the same for the whole tile. */
static bool add_rows(const Sketch *sketch, const Access *access, Boxes *boxes) {
    const Tensor *tensor = &sketch->program->tensors.items[access->tensor];
    TensorMap *map = &boxes->map;
    IndexSet taken = 0;
    for (int d = tensor->rank - 3; d >= 0; d--, map->rank++) {
        const Value *subscript = access->subscripts[d];
        double rows = tile_elements(subscript->free, sketch->tiling.sizes);
        if (rows > 1 &&
            (subscript->op != OP_INDEX || rows > LONGEST_BOX || (taken & subscript->free)))
            return false;
        taken |= subscript->free;
        boxes->dimensions[map->rank] = d;
        map->box[map->rank] = (int)rows;
        map->extents[map->rank] = tensor->shape[d];
        map->strides[map->rank] = tensor->strides[d];
        add_digit(&boxes->layout, subscript->ref, 1, (int)rows);
    }
    return !(taken & sketch->tiling.looped);
}

bool find_record_boxes(Sketch *sketch, const Access *access, Boxes *boxes) {
    Program *program = sketch->program;
    const Tensor *tensor = &program->tensors.items[access->tensor];
    int last = tensor->rank - 1, bytes = type_bytes(tensor->type), chunk;
    int count = records_in_box(sketch, access), steps = record_steps(program, access, &chunk);
    if (!count || last > MAX_MAP_RANK || !target_has_atom(sketch->target, ATOM_TMA) ||
        !has_aligned_rows(sketch, tensor))
        return false;
    int row = row_bytes(count * record_length(program, access) * bytes);
    *boxes = (Boxes){.layout = {.element_bytes = bytes, .bytes = row},
                     .map = {.tensor = access->tensor,
                             .rank = 1,
                             .promotion_bytes = SWIZZLE_LINE,
                             .box = {row / bytes},
                             .extents = {value_binary(program, OP_MULTIPLY, tensor->shape[last - 1],
                                                      tensor->shape[last])},
                             .strides = {tensor->strides[last]}},
                     .dimensions = {last}};
    SharedLayout *layout = &boxes->layout;
    if (!add_rows(sketch, access, boxes) || layout->bytes % SWIZZLE_LINE)
        return false;
    int box_count = greatest(sketch->tiling.sizes[chunk] / (count * steps), 1);
    layout->box_digits = layout->digit_count;
    add_digit(layout, chunk, count * steps, box_count);
    return box_count <= MOST_BOXES;
}
