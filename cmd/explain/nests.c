#include "cmd/explain/nests.h"

#include "cmd/explain/svg.h"
#include "ir/schedule/kernel.h"

#include <string.h>

enum { WIDTH = 1060, LABELS = 140, NEST_HEIGHT = 44, ROW = 24, GAP = 6 };

static const char *time_words(const json_t *object, const char *key, Arena *arena) {
    return json_is_number(json_object_get(object, key))
               ? arena_format(arena, "%.2f us", member_number(object, key))
               : "";
}

static const char *parallel_words(const json_t *nest, Arena *arena) {
    const json_t *parallel = json_object_get(nest, "parallel");
    Text text = {.arena = arena};
    for (size_t i = 0; i < json_array_size(parallel); i++) {
        const json_t *index = json_array_get(parallel, i);
        text_format(&text, "%s%s", i ? ", " : "", member_string(index, "name"));
        if (member_number(index, "tile") > 0)
            text_format(&text, " (tile %.0f)", member_number(index, "tile"));
    }
    return text_string(&text);
}

static bool lists(const json_t *nest, const char *key, const json_t *name) {
    const json_t *names = json_object_get(nest, key);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name))
            return true;
    return false;
}

static Box cell_at(size_t nest, size_t count, double y, double height) {
    double width = (double)(WIDTH - LABELS) / (double)count;
    return (Box){LABELS + (double)nest * width, y, width - GAP, height};
}

/* A line through its lifetime, with a box under each nest that uses it. */
static void draw_temporary(Text *shapes, const json_t *temporary, const json_t *kernels, double y,
                           size_t colour) {
    const json_t *name = json_object_get(temporary, "name");
    const char *tip = arena_format(shapes->arena, "%s: %s", member_string(temporary, "name"),
                                   member_string(temporary, "type"));
    const char *fill = svg_colour(colour, shapes->arena);
    double end = 0;
    svg_label(shapes, LABELS - GAP, y + ROW / 2.0, "end", member_string(temporary, "name"));
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        bool writes = lists(json_array_get(kernels, i), "writes", name);
        if (!writes && !lists(json_array_get(kernels, i), "reads", name))
            continue;
        Box box = cell_at(i, json_array_size(kernels), y, ROW - 2);
        if (end > 0)
            svg_box(shapes, (Box){end, y + ROW / 2.0 - 3, box.x - end, 4}, fill, tip);
        svg_box(shapes, box, fill, tip);
        svg_label_within(shapes, box, writes ? "written" : "read");
        end = box.x + box.width;
    }
}

static size_t buffer_of(const json_t *temporaries, size_t number) {
    const char *buffer = member_string(json_array_get(temporaries, number), "buffer");
    for (size_t i = 0; i < number; i++)
        if (strcmp(member_string(json_array_get(temporaries, i), "buffer"), buffer) == 0)
            return i;
    return number;
}

static void draw_nests(Document *document, const json_t *kernels, const json_t *temporaries) {
    Arena *arena = document->arena;
    Text shapes = {.arena = arena};
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *nest = json_array_get(kernels, i);
        Box box = cell_at(i, json_array_size(kernels), 0, NEST_HEIGHT);
        svg_box(&shapes, box, "#dfe4ea", member_words(nest, "statements", arena));
        box.height /= 2;
        svg_label_within(&shapes, box, arena_format(arena, "nest %zu", i));
        box.y += box.height;
        svg_label_within(&shapes, box, time_words(nest, "cost_us", arena));
    }
    double y = NEST_HEIGHT + GAP;
    for (size_t i = 0; i < json_array_size(temporaries); i++) {
        draw_temporary(&shapes, json_array_get(temporaries, i), kernels, y,
                       buffer_of(temporaries, i));
        y += ROW;
    }
    document_picture(
        document, svg_finish(&shapes, WIDTH, y),
        "The nests in the order that they run. Temporaries of one colour share their bytes.");
}

static Table *tabulate_choice(Document *document, const json_t *nests) {
    Arena *arena = document->arena;
    const json_t *candidates = json_object_get(nests, "candidates");
    Table *table = document_table(document);
    TABLE_ROW(document, table, ROW_PLAIN, "reason", member_string(nests, "reason"));
    if (*time_words(nests, "cost_us", arena))
        TABLE_ROW(document, table, ROW_PLAIN, "the choice", time_words(nests, "cost_us", arena));
    if (*time_words(nests, "roofline_cost_us", arena))
        TABLE_ROW(document, table, ROW_PLAIN, "the roofline",
                  time_words(nests, "roofline_cost_us", arena));
    for (size_t i = 0; i < json_array_size(candidates); i++)
        TABLE_ROW(document, table, ROW_PLAIN, member_string(json_array_get(candidates, i), "id"),
                  time_words(json_array_get(candidates, i), "cost_us", arena));
    return table;
}

static void add_line(Document *document, Table *table, const char *label, const char *words) {
    if (*words)
        TABLE_ROW(document, table, ROW_PLAIN, label, words);
}

/* A line for each kind. */
static void tabulate_edges(Document *document, Table *table, const json_t *nest) {
    const json_t *edges = json_object_get(nest, "edges");
    for (const char *const *kind = edge_names; *kind; kind++) {
        Text names = {.arena = document->arena};
        for (size_t i = 0; i < json_array_size(edges); i++)
            if (strcmp(member_string(json_array_get(edges, i), "kind"), *kind) == 0)
                text_format(&names, "%s%s", names.length ? ", " : "",
                            member_string(json_array_get(edges, i), "name"));
        add_line(document, table, arena_format(document->arena, "edges: %s", *kind),
                 text_string(&names));
    }
}

static void tabulate_nest(Document *document, Table *table, const json_t *nests, size_t number) {
    static const char *const lists[] = {"reduces", "reads", "writes"};
    Arena *arena = document->arena;
    const json_t *nest = json_array_get(json_object_get(nests, "kernels"), number);
    const json_t *statements = json_object_get(nest, "statements");
    TABLE_ROW(document, table, ROW_HEADING,
              arena_format(arena, "nest %zu%s", number,
                           (double)number == member_number(nests, "lead") ? ", the lead" : ""));
    add_line(document, table, "cost", time_words(nest, "cost_us", arena));
    add_line(document, table, "only if", member_string(nest, "condition"));
    add_line(document, table, "parallel", parallel_words(nest, arena));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (json_array_size(json_object_get(nest, lists[i])))
            add_line(document, table, lists[i], member_words(nest, lists[i], arena));
    tabulate_edges(document, table, nest);
    for (size_t i = 0; i < json_array_size(statements); i++)
        if (json_is_string(json_array_get(statements, i)))
            TABLE_ROW(document, table, ROW_MINOR, "",
                      json_string_value(json_array_get(statements, i)));
}

void explain_nests(Document *document, const json_t *artifact) {
    json_t *nests = json_object_get(artifact, "nests");
    const json_t *kernels = json_object_get(nests, "kernels");
    if (!nests)
        return;
    document_section(document, "Nests", false);
    Table *table = tabulate_choice(document, nests);
    if (json_array_size(kernels) < 2) {
        tabulate_edges(document, table, json_array_get(kernels, 0));
        return;
    }
    draw_nests(document, kernels, json_object_get(nests, "temporaries"));
    table = document_table(document);
    for (size_t i = 0; i < json_array_size(kernels); i++)
        tabulate_nest(document, table, nests, i);
    members_tabulate(document, nests, "candidates cost_us kernels lead reason roofline_cost_us");
}
