/* Warpgroup products give the right sums in every layout, and whole main loops stay asynchronous:
 * rig_run fails on any message of ptxas. */
#include "tests/unit/group_rig.h"

#include "ir/thread/opcode.h"

#include <string.h>

enum { TILE = 64, TILE_BYTES = TILE * TILE * 2, ROW_BYTES = 128, STEP_BYTES = 32 };

static int number_at(Type type, int row, int k) {
    int number = (int)((uint32_t)(row * 1000 + k + 1) * 0x9e3779b1U >> 13) % 5;
    return type == TYPE_U8 ? 50 * number : number - 2;
}

static void put_number(Rig *rig, int offset, Type type, int number) {
    uint64_t bits =
        type_encode(type, type_is_float(type) ? (Number){.real = (float)number} : (Number){number});
    memcpy((char *)rig->words[INPUT] + offset, &bits, (size_t)type_bytes(type));
}

static int dot(Type type, int row, int other_row, int depth) {
    int sum = 0;
    for (int k = 0; k < depth; k++)
        sum += number_at(type, row, k) * number_at(type, other_row, k);
    return sum;
}

typedef struct {
    Type type;
    int columns, width, mode;
    bool a_in_registers;
    int start; /* of each matrix, past a multiple of 1024 */
} LayoutCase;

enum { LEADING = 4096, STRIDE = 1024, MATRIX_BYTES = 16384, WORDS_OF_A = 2 * MATRIX_BYTES };

/* The canonical layouts of the PTX manual, in its terms: T elements make 16 bytes. */
static int canonical_offset(const LayoutCase *c, bool transposed, int mn, int k) {
    int bytes = type_bytes(c->type), t = 16 / bytes, chunks = c->width / 16;
    if (!transposed)
        return mn % 8 * c->width + mn / 8 * STRIDE + k % t * bytes +
               k / t * (chunks > 1 ? 16 : 256);
    if (chunks == 1)
        return mn % t * bytes + mn / t * STRIDE + k % 8 * 16 + k / 8 * 256;
    return mn % t * bytes + mn / t % chunks * 16 + mn / t / chunks * LEADING + k % 8 * c->width +
           k / 8 * STRIDE;
}

/* Lays out rows `first` on in the input, as they are to lie in shared memory at `base`. */
static Reg place_matrix(Rig *rig, const LayoutCase *c, bool transposed, int base, int first,
                        int rows) {
    for (int mn = 0; mn < rows; mn++)
        for (int k = 0; k < STEP_BYTES / type_bytes(c->type); k++) {
            int at = base + c->start + canonical_offset(c, transposed, mn, k);
            at ^= (at >> 7 & (c->width / 16 - 1)) << 4;
            put_number(rig, at, c->type, number_at(c->type, first + mn, k));
        }
    return rig_descriptor(rig, rig_shared(rig, I32(0), 0, base + c->start), c->width,
                          c->width > 16 ? LEADING : 256, STRIDE);
}

static Regs load_words_of_a(Rig *rig, Type type) {
    int bytes = type_bytes(type), each = 4 / bytes;
    for (int thread = 0; thread < GROUP_SIZE; thread++)
        for (int i = 0; i < 4 * each; i++) {
            int word = i / each, k = (word / 2 * 4 + thread % 4) * each + i % each;
            put_number(rig, WORDS_OF_A + 16 * thread + i * bytes, type,
                       number_at(type, accumulator_row(thread, 2 * word), k));
        }
    Reg first = EMIT(REG_I32, 4, T_LOAD_GLOBAL, .immediate = 16,
                     OPERANDS(ALWAYS, rig_global(rig, INPUT, rig->thread, 16, WORDS_OF_A)));
    return (Regs){4, {first, first + 1, first + 2, first + 3}};
}

static void copy_input_to_shared(Rig *rig) {
    Reg piece = BINARY(T_MULTIPLY, rig_begin_loop(rig, rig->kernel.shared_bytes / 16 / GROUP_SIZE),
                       I32(GROUP_SIZE));
    piece = BINARY(T_ADD, piece, rig->thread);
    DO(T_COPY_ASYNC, .immediate = 16,
       OPERANDS(ALWAYS, rig_shared(rig, piece, 16, 0), rig_global(rig, INPUT, piece, 16, 0),
                ALWAYS));
    rig_end_loop(rig);
    DO(T_COPY_COMMIT);
    DO(T_COPY_WAIT);
    DO(T_PROXY_FENCE);
    rig_barrier(rig);
}

/* The first product ignores its accumulators, and the second doubles it. */
static void check_layout(Rig *rig, LayoutCase c) {
    bool real = type_is_float(c.type);
    int count = c.columns / 2;
    rig->kernel.threads = GROUP_SIZE;
    rig->kernel.shared_bytes = 2 * MATRIX_BYTES;
    copy_input_to_shared(rig);
    Regs a = c.a_in_registers
                 ? load_words_of_a(rig, c.type)
                 : ONE_REG(place_matrix(rig, &c, c.mode & GROUP_TRANSPOSE_A, 0, 0, TILE));
    Reg b = place_matrix(rig, &c, c.mode & GROUP_TRANSPOSE_B, MATRIX_BYTES, TILE, c.columns);
    Regs sums = {.count = count};
    for (int i = 0; i < count; i++)
        sums.regs[i] = emit_constant(rig->builder, real ? REG_F32 : REG_I32, -1);
    sums = rig_tie(rig, T_GROUP_FENCE, 0, sums);
    for (int i = 0; i < 2; i++)
        sums = rig_product(rig, c.type, c.mode, sums, emit_bool(rig->builder, i), a, b);
    DO(T_GROUP_COMMIT);
    rig_output_regs(rig, rig_tie(rig, T_GROUP_WAIT, 0, sums));
    rig_run(rig);
    for (int at = 0; at < GROUP_SIZE * count; at++) {
        int thread = at / count, n = at % count;
        int sum = 2 * dot(c.type, accumulator_row(thread, n), TILE + accumulator_column(thread, n),
                          STEP_BYTES / type_bytes(c.type));
        uint32_t got = rig->words[OUTPUT][at];
        if (real ? real_of_bits(got) != (float)sum : got != (uint32_t)sum)
            fail_msg("%s, width %d, mode %d: accumulator %d of thread %d is %#x, not %d",
                     type_name(c.type), c.width, c.mode, n, thread, got, sum);
    }
    rig_restart(rig);
}

RIG_TEST(every_swizzle_and_major) {
    for (int width = 16; width <= 128; width *= 2)
        for (int mode = 0; mode < 4; mode++)
            check_layout(rig, (LayoutCase){mode % 2 ? TYPE_F16 : TYPE_BF16, width == 128 ? 104 : 40,
                                           width, .mode = mode});
}

RIG_TEST(every_type_from_either_place) {
    static const Type types[] = {TYPE_BF16, TYPE_F8E4M3, TYPE_F8E5M2, TYPE_I8, TYPE_U8};
    for (int i = 0; i < 2 * (int)COUNT_OF(types); i++)
        check_layout(
            rig, (LayoutCase){types[i / 2], i % 2 ? 8 : 48, 16 << i % 4, .a_in_registers = i % 2});
    check_layout(rig, (LayoutCase){TYPE_F16, 128, 128, GROUP_TRANSPOSE_B, .a_in_registers = true});
}

/* The swizzle follows the address, so a matrix may start at any row. */
RIG_TEST(matrices_start_within_a_swizzle) {
    check_layout(rig, (LayoutCase){TYPE_BF16, 16, 128, .start = 3 * 128 + 64});
    check_layout(rig, (LayoutCase){TYPE_BF16, 16, 64, .start = 3 * 64 + 32});
}

/* Makes the input a matrix of bf16, with a map for tiles of it. */
static void fill_tiles(Rig *rig, int rows, int depth) {
    for (int i = 0; i < rows * depth; i++)
        put_number(rig, 2 * i, TYPE_BF16, number_at(TYPE_BF16, i / depth, i % depth));
    rig->map = (EmuTensorMap){(uintptr_t)rig->words[INPUT],
                              {(uint64_t)depth, (uint64_t)rows},
                              {2, 2 * (uint64_t)depth},
                              {TILE, TILE},
                              2,
                              ROW_BYTES};
}

static Reg tile_descriptor(Rig *rig, Reg tile, int offset) {
    return rig_descriptor(rig, rig_shared(rig, tile, TILE_BYTES, offset), ROW_BYTES, 16,
                          8 * ROW_BYTES);
}

/* A stage has two tiles of A and four of B. */
enum {
    GEMM_STEPS = 5,
    STAGES = 2,
    STAGE_TILES = 6,
    FULL = STAGES * STAGE_TILES * TILE_BYTES,
    EMPTY = FULL + 8 * STAGES
};

static Reg stage_of(Rig *rig, Reg step) {
    return BINARY(T_REMAINDER, step, I32(STAGES));
}

static void wait_for_stage(Rig *rig, int barriers, Reg step, int flip) {
    Reg parity =
        BINARY(T_AND, BINARY(T_ADD, BINARY(T_DIVIDE, step, I32(STAGES)), I32(flip)), I32(1));
    DO(T_MBARRIER_WAIT, OPERANDS(rig_shared(rig, stage_of(rig, step), 8, barriers), parity));
}

/* In a cluster, each CTA fetches half of B for both. */
static void produce(Rig *rig) {
    DO(T_SET_REGISTERS, .immediate = 40);
    Reg leader = THREAD_IS(2 * GROUP_SIZE);
    block_open(rig->builder);
    Reg step = rig_begin_loop(rig, GEMM_STEPS), stage = stage_of(rig, step),
        full = rig_shared(rig, stage, 8, FULL);
    wait_for_stage(rig, EMPTY, step, 1);
    DO(T_MBARRIER_EXPECT, OPERANDS(ALWAYS, full, I32(STAGE_TILES * TILE_BYTES)));
    for (int tile = 0; tile < STAGE_TILES; tile++) {
        bool shared = rig->kernel.cluster && tile >= 2;
        Reg mine = BINARY(T_EQUAL, BINARY(T_AND, EMIT(REG_I32, 1, T_CTA), I32(1)), I32(tile % 2));
        DO(T_COPY_TENSOR, .mode = tile / 4, .immediate = shared ? 3 : 0,
           OPERANDS(shared ? mine : ALWAYS,
                    rig_shared(rig, stage, STAGE_TILES * TILE_BYTES, tile * TILE_BYTES),
                    rig_parameter(rig, MAP), full, BINARY(T_MULTIPLY, step, I32(TILE)),
                    I32(tile * TILE)));
    }
    rig_end_loop(rig);
    rig_end_if(rig, leader);
    DO(T_SYNC_WARP);
}

static void free_stage(Rig *rig, Reg condition, Reg step) {
    Reg empty = rig_shared(rig, stage_of(rig, step), 8, EMPTY),
        rank = BINARY(T_AND, rig->thread, I32(GROUP_SIZE - 1));
    condition =
        emit_and(rig->builder, condition, BINARY(T_LESS, rank, I32(rig->kernel.cluster ? 2 : 1)));
    if (rig->kernel.cluster)
        DO(T_MBARRIER_ARRIVE, .mode = BARRIER_REMOTE,
           OPERANDS(condition, BINARY(T_MAP_SHARED, empty, BINARY(T_AND, rank, I32(1)))));
    else
        DO(T_MBARRIER_ARRIVE, OPERANDS(condition, empty));
}

static void consume(Rig *rig, int pending) {
    DO(T_SET_REGISTERS, .mode = 1, .immediate = 232);
    Regs carried = rig_variables(rig, rig_zeros(rig, REG_F32, MOST_ACCUMULATORS));
    Reg step = rig_begin_loop(rig, GEMM_STEPS),
        first = BINARY(T_MULTIPLY, stage_of(rig, step), I32(STAGE_TILES));
    Reg own = BINARY(T_ADD, first, BINARY(T_DIVIDE, rig->thread, I32(GROUP_SIZE)));
    wait_for_stage(rig, FULL, step, 0);
    Regs sums = rig_tie(rig, T_GROUP_FENCE, 0, rig_read(rig, carried));
    rig_line(rig, 2);
    for (int at = 0; at < ROW_BYTES; at += STEP_BYTES)
        sums = rig_product(rig, TYPE_BF16, 0, sums, ALWAYS, ONE_REG(tile_descriptor(rig, own, at)),
                           tile_descriptor(rig, first, 2 * TILE_BYTES + at));
    rig_line(rig, 1);
    DO(T_GROUP_COMMIT);
    rig_write(rig, carried, sums);
    DO(T_GROUP_WAIT, .immediate = pending);
    free_stage(rig, BINARY(T_LESS, I32(0), step), BINARY(T_ADD, step, I32(STAGES - 1)));
    rig_end_loop(rig);
    rig_output_regs(rig, rig_tie(rig, T_GROUP_WAIT, 0, rig_read(rig, carried)));
}

static void build_gemm(Rig *rig, int cluster, int pending) {
    rig->kernel.threads = 3 * GROUP_SIZE;
    rig->kernel.shared_bytes = EMPTY + 8 * STAGES;
    rig->kernel.cluster = cluster;
    rig->ctas = cluster ? 2 : 1;
    fill_tiles(rig, STAGE_TILES * TILE, GEMM_STEPS * TILE);
    for (int stage = 0; stage < STAGES; stage++) {
        rig_mbarrier(rig, FULL + 8 * stage, 1);
        rig_mbarrier(rig, EMPTY + 8 * stage, cluster ? 4 : 2);
    }
    if (cluster)
        DO(T_CLUSTER_BARRIER);
    rig_line(rig, 1);
    block_open(rig->builder);
    produce(rig);
    Block *producer = block_close(rig->builder);
    block_open(rig->builder);
    consume(rig, pending);
    Block *consumer = block_close(rig->builder);
    emit_if(rig->builder, THREAD_BELOW(2 * GROUP_SIZE), consumer, producer);
    if (cluster)
        DO(T_CLUSTER_BARRIER);
}

RIG_TEST(gemm_main_loop) {
    for (int cluster = 0; cluster <= 2; cluster += 2, rig_restart(rig)) {
        build_gemm(rig, cluster, 1);
        rig_run(rig);
        for (int at = 0; at < 2 * GROUP_SIZE * MOST_ACCUMULATORS; at++) {
            int thread = at / MOST_ACCUMULATORS, n = at % MOST_ACCUMULATORS;
            int sum = dot(TYPE_BF16, accumulator_row(thread, n),
                          2 * TILE + accumulator_column(thread, n), GEMM_STEPS * TILE);
            assert_true(real_of_bits(rig->words[OUTPUT][at]) == (float)sum);
        }
    }
}

RIG_TEST(a_stage_is_freed_too_early) {
    for (int cluster = 0; cluster <= 2; cluster += 2) {
        build_gemm(rig, cluster, 2);
        rig_expect_fault(rig, EMU_FAULT_RACE, 1, 2,
                         "has not waited for a warpgroup product that reads it");
    }
}

enum { KEY_TILES = 4, SCORES = TILE / 2, WEIGHTS = SCORES / 2 };

/* The tile's rows are the depth. */
static Regs add_values(Rig *rig, Regs sums, Regs weights, Reg tile) {
    for (int i = 0; i < WEIGHTS / 4; i++)
        sums = rig_product(rig, TYPE_BF16, GROUP_TRANSPOSE_B, sums, ALWAYS,
                           regs_slice(weights, 4 * i, 4),
                           tile_descriptor(rig, tile, i * 16 * ROW_BYTES));
    DO(T_GROUP_COMMIT);
    return sums;
}

/* The state is the sums and the weights of the tile before. */
static void attend(Rig *rig, Regs state, Reg before) {
    Reg keys = BINARY(T_ADD, before, I32(1));
    Regs scores = rig_tie(rig, T_GROUP_FENCE, 0, rig_zeros(rig, REG_F32, SCORES));
    for (int at = 0; at < ROW_BYTES; at += STEP_BYTES)
        scores =
            rig_product(rig, TYPE_BF16, 0, scores, emit_bool(rig->builder, at),
                        ONE_REG(tile_descriptor(rig, I32(0), at)), tile_descriptor(rig, keys, at));
    DO(T_GROUP_COMMIT);
    Regs old = rig_tie(rig, T_GROUP_FENCE, 0, rig_read(rig, state)),
         weights = regs_slice(old, SCORES, WEIGHTS);
    Regs sums = add_values(rig, regs_slice(old, 0, SCORES), weights, before);
    scores = rig_tie(rig, T_GROUP_WAIT, 1, scores);
    for (int i = 0; i < SCORES; i++)
        scores.regs[i] = BINARY(T_MAX, scores.regs[i], emit_f32(rig->builder, 0));
    Regs next = rig_tie(rig, T_GROUP_WAIT, 0, regs_join(sums, weights));
    for (int i = 0; i < WEIGHTS; i++)
        next.regs[SCORES + i] = EMIT(REG_I32, 1, T_NARROW_PAIR, TYPE_BF16,
                                     OPERANDS(scores.regs[2 * i], scores.regs[2 * i + 1]));
    rig_write(rig, state, next);
}

/* max(Q K', 0) K, where tile 0 is Q. The scores are at most 256, which bf16 holds exactly. */
RIG_TEST(attention_main_loop) {
    enum { TILES = 1 + KEY_TILES };
    rig->kernel.threads = GROUP_SIZE;
    rig->kernel.shared_bytes = TILES * TILE_BYTES + 8;
    fill_tiles(rig, TILES * TILE, TILE);
    Reg full = rig_mbarrier(rig, TILES * TILE_BYTES, 1);
    DO(T_MBARRIER_EXPECT, OPERANDS(THREAD_IS(0), full, I32(TILES * TILE_BYTES)));
    for (int tile = 0; tile < TILES; tile++)
        DO(T_COPY_TENSOR, OPERANDS(THREAD_IS(0), rig_shared(rig, I32(tile), TILE_BYTES, 0),
                                   rig_parameter(rig, MAP), full, I32(0), I32(tile * TILE)));
    DO(T_MBARRIER_WAIT, OPERANDS(full, I32(0)));
    Regs state = rig_variables(
        rig, regs_join(rig_zeros(rig, REG_F32, SCORES), rig_zeros(rig, REG_I32, WEIGHTS)));
    attend(rig, state, rig_begin_loop(rig, KEY_TILES));
    rig_end_loop(rig);
    Regs last = rig_tie(rig, T_GROUP_FENCE, 0, rig_read(rig, state));
    Regs sums = add_values(rig, regs_slice(last, 0, SCORES), regs_slice(last, SCORES, WEIGHTS),
                           I32(KEY_TILES));
    rig_output_regs(rig, rig_tie(rig, T_GROUP_WAIT, 0, sums));
    rig_run(rig);
    for (int at = 0; at < GROUP_SIZE * SCORES; at++) {
        int thread = at / SCORES, n = at % SCORES, sum = 0;
        for (int key = TILE; key < TILES * TILE; key++) {
            int score = dot(TYPE_BF16, accumulator_row(thread, n), key, TILE);
            sum += score > 0 ? score * number_at(TYPE_BF16, key, accumulator_column(thread, n)) : 0;
        }
        assert_true(real_of_bits(rig->words[OUTPUT][at]) == (float)sum);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(every_swizzle_and_major),         RIG_CASE(every_type_from_either_place),
        RIG_CASE(matrices_start_within_a_swizzle), RIG_CASE(gemm_main_loop),
        RIG_CASE(a_stage_is_freed_too_early),      RIG_CASE(attention_main_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
