/* mma.sync and wgmma. In every fragment the four lanes of a quad share a row (of B, a column), each
 * holding one word of it. A wgmma is computed when it starts: that nothing touches its operands or
 * results until the wait is checked, here for shared memory and by kernel_verify for registers. */
#include "runtime/emulator/machine.h"

#include <inttypes.h>
#include <string.h>

enum {
    QUAD = 4,
    SIDE = 8,
    DEPTH_BYTES = 32,
    /* The operands of mma.sync, and of wgmma. */
    FIRST_B = 4,
    FIRST_ACCUMULATOR = 6,
    ACCUMULATE = 0,
    DESCRIPTOR_B = 1,
    FIRST_A = 2,
    /* A descriptor has three fields that count 16 bytes, and the swizzle's code. */
    FIELD_MASK = 0x3fff,
    CODE_SHIFT = 62,
    SWIZZLE_ROW_BYTES = 128,
    TRANSPOSE_A = 1,
    TRANSPOSE_B = 2,
};

typedef float Floats __attribute__((vector_size(QUAD * sizeof(float))));

/* Eight rows of A or columns of B, by depth. */
typedef union {
    float numbers[DEPTH_BYTES][SIDE];
    Floats halves[DEPTH_BYTES][2];
} Panel;

/* The tensor cores ignore the lowest 13 bits of a tf32. */
static inline float tf32_of(uint32_t word) {
    return (EmuValue){.word = word & ~0x1fffU}.real;
}

/* From two words of each lane, which hold the lower and the upper half of the depth. */
static inline void read_words(Panel *panel, const EmuThread *lanes, int lower, int upper,
                              const float *values, int bits) {
    int per_word = 32 / bits;
    uint32_t mask = (1U << bits) - 1;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t low = lanes[lane].operands[lower].word, high = lanes[lane].operands[upper].word;
        for (int i = 0; i < per_word; i++, low >>= bits, high >>= bits) {
            int k = lane % QUAD * per_word + i;
            panel->numbers[k][lane / QUAD] = values[low & mask];
            panel->numbers[k + QUAD * per_word][lane / QUAD] = values[high & mask];
        }
    }
}

static void read_fragment(Panel *panel, const EmuThread *lanes, int lower, int upper,
                          const EmuElement *element) {
    if (element->bytes == 1)
        read_words(panel, lanes, lower, upper, element->values, 8);
    else if (element->bytes == 2)
        read_words(panel, lanes, lower, upper, element->values, 16);
    for (int lane = 0; element->bytes == 4 && lane < LANES; lane++) {
        panel->numbers[lane % QUAD][lane / QUAD] = tf32_of(lanes[lane].operands[lower].word);
        panel->numbers[lane % QUAD + QUAD][lane / QUAD] = tf32_of(lanes[lane].operands[upper].word);
    }
}

/* Sixteen rows, from the four operands that start at `first`. */
static void read_fragment_of_a(Panel *a, const EmuThread *lanes, int first,
                               const EmuElement *element) {
    for (int half = 0; half < 2; half++)
        read_fragment(&a[half], lanes, first + half, first + half + 2, element);
}

/* Sums of 32 products of bytes stay below 2^24, so floats serve for integers too. */
static inline void accumulate(EmuValue *accumulators, Floats sums, bool is_float, uint32_t kept) {
    for (int i = 0; is_float && i < QUAD; i++) {
        accumulators[i].real += sums[i];
        accumulators[i].word &= kept;
    }
    for (int i = 0; !is_float && i < QUAD; i++)
        accumulators[i].word += (uint32_t)(int32_t)sums[i];
}

/* Adds a 16 x 8 product to four results of each lane, from `first` on. */
static void multiply(const Panel *a, const Panel *b, const EmuElement *element,
                     const EmuThread *lanes, int first) {
    int depth = DEPTH_BYTES / element->bytes;
    bool is_float = element->is_float;
    /* Tensor cores cut a sum of 8-bit floats to 13 of the 23 bits of its fraction. */
    uint32_t kept = element->bytes == 1 ? ~0x3ffU : ~0U;
    for (int row = 0; row < SIDE; row++, lanes += QUAD) {
        Floats top_left = {0}, top_right = {0}, bottom_left = {0}, bottom_right = {0};
        for (int k = 0; k < depth; k++) {
            float top = a[0].numbers[k][row], bottom = a[1].numbers[k][row];
            top_left += top * b->halves[k][0];
            top_right += top * b->halves[k][1];
            bottom_left += bottom * b->halves[k][0];
            bottom_right += bottom * b->halves[k][1];
        }
        Floats sums[QUAD] = {__builtin_shufflevector(top_left, bottom_left, 0, 1, 4, 5),
                             __builtin_shufflevector(top_left, bottom_left, 2, 3, 6, 7),
                             __builtin_shufflevector(top_right, bottom_right, 0, 1, 4, 5),
                             __builtin_shufflevector(top_right, bottom_right, 2, 3, 6, 7)};
        for (int place = 0; place < QUAD; place++)
            accumulate(lanes[place].results + first, sums[place], is_float, kept);
    }
}

void emu_mma(EmuThread *thread, const EmuSite *site, const EmuValue *operands, EmuValue *results) {
    for (int i = 0; i < QUAD; i++)
        results[i].word = operands[FIRST_ACCUMULATOR + i].word;
    if (!emu_gather_warp(thread, site, operands, results))
        return;
    EmuThread *lanes = thread->warp->lanes;
    Panel a[2], b;
    read_fragment_of_a(a, lanes, 0, site->element);
    read_fragment(&b, lanes, FIRST_B, FIRST_B + 1, site->element);
    multiply(a, &b, site->element, lanes, 0);
    emu_resume_warp(thread);
}

/* A matrix in shared memory. It is made of blocks of eight rows, each of `width` bytes. */
typedef struct {
    uint32_t start, width;
    uint32_t across, down; /* from a block to the next along its rows, and to the next below it */
    bool transposed;       /* those rows are depths, not rows of A or columns of B */
} Matrix;

static Matrix decode(const EmuThread *thread, const EmuSite *site, uint64_t descriptor,
                     bool transposed) {
    static const uint32_t widths[] = {16, 128, 64, 32};
    uint64_t fields = (uint64_t)3 << CODE_SHIFT | (uint64_t)FIELD_MASK * 0x100010001;
    if (descriptor & ~fields)
        EMU_FAIL(thread, EMU_FAULT_DESCRIPTOR, site,
                 "has the descriptor %#" PRIx64 ", with bits outside its fields", descriptor);
    uint32_t leading = (descriptor >> 16 & FIELD_MASK) * SHARED_LINE;
    uint32_t stride = (descriptor >> 32 & FIELD_MASK) * SHARED_LINE;
    uint32_t width = widths[descriptor >> CODE_SHIFT];
    bool swapped = transposed && width == SHARED_LINE;
    return (Matrix){(descriptor & FIELD_MASK) * SHARED_LINE, width, swapped ? stride : leading,
                    swapped ? leading : stride, transposed};
}

static const uint8_t *read_line(ProxyRead *read, const Matrix *matrix, uint32_t row,
                                uint32_t byte) {
    uint32_t within = matrix->width - 1;
    uint32_t address = matrix->start + row / SIDE * matrix->down + row % SIDE * matrix->width +
                       (byte >> __builtin_ctz(matrix->width)) * matrix->across + (byte & within);
    address ^= address / SWIZZLE_ROW_BYTES * SHARED_LINE & within;
    return emu_shared_lend(read, read->thread->cta->shared_base - SHARED_BASE + address,
                           SHARED_LINE, SHARED_LINE);
}

/* Spreads the numbers of a line `step` floats apart. */
static inline void widen_line(float *numbers, size_t step, const uint8_t *line,
                              const EmuElement *element) {
    uint16_t halves[SIDE];
    memcpy(halves, line, sizeof halves);
    for (size_t i = 0; element->bytes == 2 && i < SIDE; i++)
        numbers[i * step] = element->values[halves[i]];
    for (size_t i = 0; element->bytes == 1 && i < SHARED_LINE; i++)
        numbers[i * step] = element->values[line[i]];
    for (size_t i = 0; element->bytes == 4 && i < QUAD; i++)
        numbers[i * step] = tf32_of(halves[2 * i] | (uint32_t)halves[2 * i + 1] << 16);
}

static void read_panel(Panel *panel, ProxyRead *read, const Matrix *matrix, uint32_t index) {
    const EmuElement *element = read->site->element;
    size_t per_line = SHARED_LINE / (size_t)element->bytes;
    for (uint32_t i = 0; i < 2 * SIDE; i++)
        if (matrix->transposed)
            widen_line(panel->numbers[i], 1, read_line(read, matrix, i, index * SHARED_LINE),
                       element);
        else
            widen_line((float *)panel + i % 2 * per_line * SIDE + i / 2, SIDE,
                       read_line(read, matrix, index * SIDE + i / 2, i % 2 * SHARED_LINE), element);
}

/* The stamp of a group's product, after checking that its threads agree on what that is. */
static Stamp begin_product(EmuThread *first, const EmuSite *site, bool a_is_shared) {
    Stamp stamp = first->streams[AGENT_PRODUCTS].stamp;
    if (stamp.agent == NO_AGENT)
        stamp.agent = emu_agent_create(first->cta, AGENT_PRODUCTS);
    for (EmuThread *thread = first; thread < first + GROUP_THREADS; thread++) {
        const EmuValue *mine = thread->operands, *theirs = first->operands;
        if (mine[ACCUMULATE].word != theirs[ACCUMULATE].word ||
            mine[DESCRIPTOR_B].wide != theirs[DESCRIPTOR_B].wide ||
            (a_is_shared && mine[FIRST_A].wide != theirs[FIRST_A].wide))
            EMU_FAIL(thread, EMU_FAULT_DIVERGENCE, site,
                     "differs from thread %u in a descriptor, or in whether to accumulate",
                     first->index);
        if (thread->streams[AGENT_PRODUCTS].stamp.time != stamp.time)
            EMU_FAIL(thread, EMU_FAULT_DIVERGENCE, site,
                     "has not committed as many groups of products as thread %u", first->index);
        thread->streams[AGENT_PRODUCTS].stamp = stamp;
    }
    return stamp;
}

void emu_group_mma(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                   EmuValue *results) {
    if (!operands[ACCUMULATE].word)
        memset(results, 0, (size_t)site->result_count * sizeof *results);
    EmuThread *first = emu_gather_group(thread, site, operands, results);
    if (!first)
        return;
    bool a_is_shared = site->operand_count == FIRST_A + 1;
    ProxyRead read = {first, GROUP_WARPS, site, .stamp = begin_product(first, site, a_is_shared)};
    Panel a[2 * GROUP_WARPS], b;
    if (a_is_shared) {
        Matrix matrix = decode(first, site, operands[FIRST_A].wide, site->mode & TRANSPOSE_A);
        for (uint32_t i = 0; i < 2 * GROUP_WARPS; i++)
            read_panel(&a[i], &read, &matrix, i);
    }
    for (ptrdiff_t warp = 0; !a_is_shared && warp < GROUP_WARPS; warp++)
        read_fragment_of_a(&a[2 * warp], first + warp * LANES, FIRST_A, site->element);

    Matrix matrix = decode(first, site, operands[DESCRIPTOR_B].wide, site->mode & TRANSPOSE_B);
    for (int i = 0; i < site->result_count / QUAD; i++) {
        read_panel(&b, &read, &matrix, (uint32_t)i);
        for (ptrdiff_t warp = 0; warp < GROUP_WARPS; warp++)
            multiply(&a[2 * warp], &b, site->element, first + warp * LANES, QUAD * i);
    }
    emu_resume_group(thread);
}
