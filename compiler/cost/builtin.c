#include "compiler/cost/builtin.h"

#include <string.h>

/* The Makefile knows that this object depends on the files. The symbols are global because
 * link-time optimization may part them from their users. */
#define EMBED(symbol, path)                                                                        \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ": .incbin \"" path               \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char symbol[]

EMBED(h100_text, "policy-records/h100.json");
EMBED(h200_text, "policy-records/h200.json");
EMBED(records_text, "policy-records/records.json");

static const SourceFile *as_file(Arena *arena, const char *path, const char *text) {
    return arena_copy(arena, &(SourceFile){path, text, strlen(text)}, 1, sizeof(SourceFile));
}

const SourceFile *builtin_cost_model(Arena *arena, const char *card) {
    const char *text = !card || strcmp(card, "h100") == 0 ? h100_text
                       : strcmp(card, "h200") == 0        ? h200_text
                                                          : NULL;
    return text ? as_file(arena, "<the built-in cost model>", text) : NULL;
}

const SourceFile *builtin_records(Arena *arena) {
    return as_file(arena, "<the built-in records>", records_text);
}
