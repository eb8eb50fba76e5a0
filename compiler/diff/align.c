/* A longest common subsequence, weighted, of what lies between the equal starts and ends. */
#include "compiler/diff/align.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The table holds two graphs of the largest size, and its scores then fit 16 bits. */
enum { SAME_KIND = 1, SAME_TEXT = 3, MOST_CELLS = 4097 * 4097 };

static int likeness(const LabelList *sides, size_t old, size_t new) {
    Label before = sides[OLD].items[old], after = sides[NEW].items[new];
    return strcmp(before.kind, after.kind)   ? 0
           : strcmp(before.text, after.text) ? SAME_KIND
                                             : SAME_TEXT;
}

/* At [i * width + j]: the best score of the items from `start + i` and `start + j` on. NULL if
 * there are too many. */
static const uint16_t *tabulate(const LabelList *sides, size_t start, size_t height, size_t width,
                                Arena *arena) {
    if (height * width > MOST_CELLS)
        return NULL;
    uint16_t *scores = ARENA_ARRAY(arena, uint16_t, height * width);
    for (size_t i = height - 1; i-- > 0;)
        for (size_t j = width - 1; j-- > 0;) {
            uint16_t *cell = &scores[i * width + j];
            int paired = cell[width + 1] + likeness(sides, start + i, start + j);
            int skipped = cell[1] > cell[width] ? cell[1] : cell[width];
            *cell = (uint16_t)(paired > skipped ? paired : skipped);
        }
    return scores;
}

PairList align(const LabelList *sides, Arena *arena) {
    size_t start = 0, old_end = sides[OLD].count, new_end = sides[NEW].count;
    while (start < old_end && start < new_end && likeness(sides, start, start) == SAME_TEXT)
        start++;
    while (start < old_end && start < new_end &&
           likeness(sides, old_end - 1, new_end - 1) == SAME_TEXT)
        old_end--, new_end--;
    size_t width = new_end - start + 1;
    const uint16_t *scores = tabulate(sides, start, old_end - start + 1, width, arena);

    PairList pairs = {0};
    for (size_t i = 0, j = 0; i < sides[OLD].count || j < sides[NEW].count;) {
        bool takes_old = i < old_end || j >= new_end, takes_new = j < new_end || i >= old_end;
        if (i >= start && i < old_end && j < new_end) {
            int score = likeness(sides, i, j);
            const uint16_t *cell = scores ? &scores[(i - start) * width + j - start] : NULL;
            if (!score || (cell && *cell != cell[width + 1] + score)) {
                takes_old = cell ? *cell == cell[width] : old_end - i > new_end - j;
                takes_new = !takes_old;
            }
        }
        LIST_PUSH(arena, pairs,
                  (Pair){{takes_old ? (int)i : UNPAIRED, takes_new ? (int)j : UNPAIRED}});
        i += takes_old;
        j += takes_new;
    }
    return pairs;
}
