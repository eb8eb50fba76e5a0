/* The laws of the layout algebra, on random tiles and layouts. */
#include "ir/eval/random.h"
#include "ir/layout/layout.h"
#include "ir/layout/shared.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <limits.h>

enum { TRIALS = 300, RANK = 3, MOST_ELEMENTS = 4096 };

static const int tile_indices[RANK] = {0, 5, MAX_INDICES - 1};

typedef struct {
    Random random;
    int sizes[MAX_INDICES];
    IndexSet indices;
    int elements;
    int thread_bits;
    Layout layout;
} Sample;

static int below(Sample *sample, int limit) {
    return (int)random_below(&sample->random, limit);
}

static Digit any_digit(Sample *sample) {
    int index = tile_indices[below(sample, RANK)];
    return (Digit){index, 1 << below(sample, 7)};
}

static IndexSet any_subset(Sample *sample) {
    IndexSet subset = 0;
    FOR_EACH_INDEX (index, sample->indices)
        subset |= below(sample, 2) ? INDEX_BIT(index) : 0;
    return subset;
}

static Sample sample_of(int seed) {
    static const int sizes[] = {1, 2, 3, 4, 8, 12, 16, 24, 32, 40, 64, 80, 128, 229};
    Sample sample = {.random = random_stream((uint64_t)seed, 0), .elements = 1};
    for (int i = 0; i < RANK; i++) {
        int size = sizes[below(&sample, COUNT_OF(sizes))];
        sample.sizes[tile_indices[i]] = sample.elements * size <= MOST_ELEMENTS ? size : 1;
        sample.elements *= sample.sizes[tile_indices[i]];
        sample.indices |= INDEX_BIT(tile_indices[i]);
    }
    sample.thread_bits = 5 + below(&sample, MAX_THREAD_BITS - 4);
    for (int tries = 0; tries < 30; tries++) {
        Digit digit = any_digit(&sample);
        if (layout_leaves(&sample.layout, sample.sizes, digit))
            sample.layout.bits[below(&sample, sample.thread_bits)] = digit;
    }
    return sample;
}

/* What a layout means, by its definition. */
static Point place_in_thread(const Fragment *fragment, int number, int thread) {
    Point point = fragment_point(fragment, number);
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++) {
        Digit digit = fragment->layout.bits[bit];
        point.at[digit.index] += (thread >> bit & 1) * digit.weight;
    }
    return point;
}

static int row_major(const Sample *sample, const Point *point) {
    int element = 0;
    FOR_EACH_INDEX (index, sample->indices) {
        assert_in_range(point->at[index], 0, sample->sizes[index] - 1);
        element = element * sample->sizes[index] + point->at[index];
    }
    return element;
}

static void test_the_threads_of_the_mask_hold_each_element_once(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        Fragment fragment = fragment_make(&sample.layout, sample.indices, sample.sizes);
        unsigned mask = layout_thread_mask(&sample.layout, sample.indices);
        int holders[MOST_ELEMENTS] = {0};
        for (int thread = 0; thread < 1 << sample.thread_bits; thread++) {
            for (int i = 0; i < fragment.count && !(thread & ~mask); i++) {
                Point point = place_in_thread(&fragment, i, thread);
                holders[row_major(&sample, &point)]++;
            }
        }
        assert_int_equal((int)tile_elements(sample.indices, sample.sizes), sample.elements);
        for (int element = 0; element < sample.elements; element++)
            assert_int_equal(holders[element], 1);
    }
}

static void test_registers_count_row_major_and_are_found_by_place(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        Fragment fragment = fragment_make(&sample.layout, sample.indices, sample.sizes);
        int thread = below(&sample, 1 << sample.thread_bits), previous = -1;
        for (int i = 0; i < fragment.count; i++) {
            Point point = place_in_thread(&fragment, i, thread);
            assert_int_equal(fragment_register(&fragment, &point), i);
            assert_true(row_major(&sample, &point) > previous);
            previous = row_major(&sample, &point);
        }
    }
}

/* A thread has the element of a value with fewer indices that each of its own elements needs. */
static void test_broadcasting_stays_within_a_thread(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        IndexSet kept = any_subset(&sample);
        Fragment whole = fragment_make(&sample.layout, sample.indices, sample.sizes);
        Fragment part = fragment_make(&sample.layout, kept, sample.sizes);
        int thread = below(&sample, 1 << sample.thread_bits);
        for (int i = 0; i < whole.count; i++) {
            Point first = fragment_point(&whole, i), wanted = place_in_thread(&whole, i, thread);
            Point held = place_in_thread(&part, fragment_register(&part, &first), thread);
            FOR_EACH_INDEX (index, sample.indices)
                assert_int_equal(held.at[index], kept & INDEX_BIT(index) ? wanted.at[index] : 0);
        }
    }
}

static void test_restrictions_compose_as_their_sets_do(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        const Layout *layout = &sample.layout;
        IndexSet first = any_subset(&sample), second = any_subset(&sample);
        Layout once = layout_restrict(layout, first), twice = layout_restrict(&once, second);
        Layout both = layout_restrict(layout, first & second);
        assert_true(layout_equal(&twice, &both));
        assert_true(layout_is_valid(&once, sample.sizes));
        assert_int_equal(layout_equal(&once, layout), !layout_thread_mask(layout, ~first));
        assert_int_equal(layout_thread_mask(layout, first | second),
                         layout_thread_mask(layout, first) | layout_thread_mask(layout, second));
        FOR_EACH_INDEX (index, first)
            assert_int_equal(__builtin_popcount((unsigned)layout_digit_mask(&once, index)),
                             __builtin_popcount(layout_thread_mask(layout, INDEX_BIT(index))));
    }
}

static void test_a_layout_stays_valid_only_with_a_digit_that_it_leaves(void **state) {
    (void)state;
    int taken = 0;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        Digit *slot = &sample.layout.bits[below(&sample, MAX_THREAD_BITS)];
        *slot = (Digit){0};
        Digit digit = any_digit(&sample);
        bool leaves = sample.sizes[digit.index] % (2 * digit.weight) == 0;
        for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
            leaves &= !digit_equal(sample.layout.bits[bit], digit);
        assert_int_equal(layout_leaves(&sample.layout, sample.sizes, digit), leaves);
        *slot = digit;
        assert_int_equal(layout_is_valid(&sample.layout, sample.sizes), leaves);
        taken += leaves;
    }
    assert_in_range(taken, 1, TRIALS - 1);
    assert_false(layout_is_valid(&(Layout){{{0, 3}}}, (int[]){24}));
}

static void test_a_huge_fragment_saturates(void **state) {
    (void)state;
    const int sizes[] = {1 << 16, 1 << 16, 3};
    assert_int_equal(fragment_make(&(Layout){0}, 7, sizes).count, INT_MAX);
}

typedef struct {
    int box[MAX_INDICES];
    int inner, rows;
    SharedLayout layout;
} Stored;

static Stored store_sample(Sample *sample) {
    Stored stored = {0};
    FOR_EACH_INDEX (index, sample->indices) {
        int boxes = 1 + below(sample, 4);
        stored.box[index] = sample->sizes[index] / (sample->sizes[index] % boxes ? 1 : boxes);
    }
    stored.inner = below(sample, 8) ? tile_indices[below(sample, RANK)] : -1;
    stored.rows = below(sample, 8) ? tile_indices[below(sample, RANK)] : -1;
    stored.layout = shared_layout_make(sample->indices, sample->sizes, stored.box, stored.inner,
                                       stored.rows, 1 << below(sample, 4));
    return stored;
}

static int offset_of(const SharedLayout *layout, const Point *point) {
    int offset = 0;
    for (int i = 0; i < layout->digit_count; i++) {
        const SharedDigit *digit = &layout->digits[i];
        offset += point->at[digit->index] / digit->weight % digit->count * digit->stride;
    }
    if (!layout->swizzle)
        return offset;
    return offset ^ offset / SWIZZLE_LINE % (layout->swizzle / SWIZZLE_PIECE) * SWIZZLE_PIECE;
}

static void test_a_shared_tile_fills_its_bytes_exactly(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        SharedLayout layout = store_sample(&sample).layout;
        Fragment all = fragment_make(&(Layout){0}, sample.indices, sample.sizes);
        bool filled[MOST_ELEMENTS] = {0};
        assert_int_equal(layout.bytes, sample.elements * layout.element_bytes);
        for (int i = 0; i < all.count; i++) {
            Point point = fragment_point(&all, i);
            int offset = offset_of(&layout, &point);
            assert_in_range(offset, 0, layout.bytes - 1);
            assert_int_equal(offset % layout.element_bytes, 0);
            assert_false(filled[offset / layout.element_bytes]);
            filled[offset / layout.element_bytes] = true;
        }
    }
}

/* TMA writes a box as one block. */
static void test_a_box_is_one_block(void **state) {
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        Sample sample = sample_of(seed);
        Stored stored = store_sample(&sample);
        const SharedLayout *layout = &stored.layout;
        int row = stored.inner < 0 ? 1 : stored.box[stored.inner] * layout->element_bytes;
        if (row % SWIZZLE_PIECE == 0)
            stored.box[stored.inner] =
                (layout->swizzle ? layout->swizzle : SWIZZLE_PIECE) / layout->element_bytes;
        Fragment box = fragment_make(&(Layout){0}, sample.indices, stored.box);
        assert_int_equal(shared_box_bytes(layout), box.count * layout->element_bytes);
        for (int i = 0; i < box.count; i++) {
            Point point = fragment_point(&box, i);
            assert_true(offset_of(layout, &point) < shared_box_bytes(layout));
        }
    }
}

static void test_eight_rows_of_a_piece_share_no_bank(void **state) {
    (void)state;
    int swizzles = 0;
    for (int seed = 0; seed < 10 * TRIALS; seed++) {
        Sample sample = sample_of(seed);
        Stored stored = store_sample(&sample);
        if (!stored.layout.swizzle || stored.rows < 0 || stored.rows == stored.inner ||
            stored.box[stored.rows] % 8)
            continue;
        Point point = {0};
        FOR_EACH_INDEX (index, sample.indices)
            point.at[index] = below(&sample, sample.sizes[index]);
        point.at[stored.rows] &= ~7;
        int banks = 0;
        for (int row = 0; row < 8; row++, point.at[stored.rows]++)
            banks |= 1 << offset_of(&stored.layout, &point) % SWIZZLE_LINE / SWIZZLE_PIECE;
        assert_int_equal(banks, 0xff);
        swizzles |= stored.layout.swizzle;
    }
    assert_int_equal(swizzles, 32 | 64 | 128);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_threads_of_the_mask_hold_each_element_once),
        cmocka_unit_test(test_registers_count_row_major_and_are_found_by_place),
        cmocka_unit_test(test_broadcasting_stays_within_a_thread),
        cmocka_unit_test(test_restrictions_compose_as_their_sets_do),
        cmocka_unit_test(test_a_layout_stays_valid_only_with_a_digit_that_it_leaves),
        cmocka_unit_test(test_a_huge_fragment_saturates),
        cmocka_unit_test(test_a_shared_tile_fills_its_bytes_exactly),
        cmocka_unit_test(test_a_box_is_one_block),
        cmocka_unit_test(test_eight_rows_of_a_piece_share_no_bank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
