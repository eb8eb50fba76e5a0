#include "ir/eval/memo.h"

enum { MAX_CAPACITY = 1 << 23 };

void memo_reset(Memo *memo, uint64_t size, bool with_tallies, Arena *arena) {
    memo->base += memo->size;
    memo->size = size;
    uint64_t capacity = memo->capacity ? memo->capacity : 1;
    while (capacity < size && capacity < MAX_CAPACITY)
        capacity *= 2;
    if (capacity == memo->capacity)
        return;
    memo->capacity = capacity;
    memo->entries = ARENA_ARRAY(arena, MemoEntry, capacity);
    memo->tallies = with_tallies ? ARENA_ARRAY(arena, Tally, capacity) : NULL;
}
