/* The list of stages: their order, and all but the folds. */
#include "compiler/front/checker.h"

#include <string.h>

typedef enum { KEY_MAP, KEY_RESHARE, KEY_PARTIAL, KEY_REDUCE, KEY_FINALIZE, KEY_COUNT } StageKey;

static const char *const stage_keys[KEY_COUNT] = {"map", "reshare", "partial", "reduce",
                                                  "finalize"};

/* An item of the list. Its key is KEY_COUNT if it is malformed. */
typedef struct {
    StageKey key;
    Location location;
    const Node *node;
} Item;

void enter_stage(Checker *checker, int number, const char *key) {
    checker->stage_number = number;
    checker->stage_name = arena_format(checker->arena, "%d.%s", number, key);
}

bool has_fields(const Node *stage) {
    return stage->kind == NODE_MAPPING && stage->entries.count &&
           !strchr(stage->entries.items[0].key->text, '=');
}

bool require_field(Checker *checker, const Node *field, const char *key, Location location) {
    if (field)
        return true;
    checker->lost_names = true;
    ERROR_AT(checker, location, "this stage has no '%s'", key);
    return HINT(checker, "add '%s:' under it, indented", key);
}

Binding *check_over_axis(Checker *checker, const Node *over) {
    if (!node_expect(over, NODE_SCALAR, "'over'", checker->diagnostics) ||
        check_axis(checker, over->text, over->location, "'over'") < 0)
        return NULL;
    return find_binding(checker, over->text);
}

static Item read_item(Checker *checker, const Node *node) {
    Item item = {.key = KEY_COUNT, .location = node->location};
    const Node *values[KEY_COUNT];
    if (node->kind != NODE_MAPPING || !node->entries.count) {
        ERROR_AT(checker, node->location, "a stage starts with its kind");
        HINT(checker, "write '- map: |', or one of partial, reduce, finalize and reshare");
    } else if (node->entries.count > 1) {
        const Node *second = node->entries.items[1].key;
        ERROR_AT(checker, second->location, "a stage has one key, but '%s' is a second",
                 second->text);
        HINT(checker, "indent it further to put it in '%s', or start a new stage with '- '",
             node->entries.items[0].key->text);
    } else if (node_fields(node, stage_keys, KEY_COUNT, values, checker->diagnostics)) {
        for (item.key = 0; !values[item.key];)
            item.key++;
        item.node = values[item.key];
    }
    return item;
}

/* Lets the named temporaries of the stage that has just ended live on. */
static void check_reshare(Checker *checker, const Node *names, Stage *stage) {
    const Node *list = as_list(checker, names, "'reshare'");
    for (size_t i = 0; i < list->entries.count; i++) {
        const Node *name = list->entries.items[i].value;
        if (!node_expect(name, NODE_SCALAR, "what is reshared", checker->diagnostics))
            continue;
        Binding *binding = names_find(&checker->names, name->text);
        if (!binding) {
            report_unknown(checker, name->text, name->location);
        } else if (binding->kind != BINDING_TEMPORARY || binding->stage != checker->stage_number) {
            REFUSE(checker, name->location, "only what that 'map' defines needs resharing",
                   "'%s' is not a temporary of the stage before", name->text);
        } else if (!binding->used) {
            binding->used = true;
            note_kept(checker, binding, name->location);
            LIST_PUSH(checker->arena, stage->reshared, binding->operand.value);
        }
    }
}

/* A `map` or a `finalize`. Returns whether it has an `over`, and so takes `reshare` if given. */
static bool check_map(Checker *checker, const Item *item, const Node *reshare) {
    static const char *const keys[] = {"body", "over"};
    const Node *fields[COUNT_OF(keys)] = {item->node};
    Stage stage = {.kind = STAGE_MAP, .location = item->location, .over = -1};
    if (has_fields(item->node))
        node_fields(item->node, keys, item->key == KEY_MAP ? 2 : 1, fields, checker->diagnostics);
    const Binding *over = fields[1] ? check_over_axis(checker, fields[1]) : NULL;
    stage.over = over ? over->ref : -1;

    size_t first = checker->bindings.count;
    if (require_field(checker, fields[0], "body", item->location))
        check_body(checker, fields[0], &stage.body);
    if (fields[1]) {
        check_reshare(checker, reshare, &stage);
        expire_temporaries(checker, first);
    }
    LIST_PUSH(checker->arena, checker->program->stages, stage);
    return fields[1];
}

static void report_misplaced(Checker *checker, const Item *item) {
    static const char *const rules[][2] = {
        [KEY_RESHARE] = {"a 'map' with 'over'", "other maps' temporaries live on without it"},
        [KEY_REDUCE] = {"a 'partial'", "it merges the state that the 'partial' declares"},
        [KEY_FINALIZE] = {"a 'partial' or its 'reduce'", "elsewhere, write 'map'"},
    };
    ERROR_AT(checker, item->location, "'%s' must come right after %s", stage_keys[item->key],
             rules[item->key][0]);
    HINT(checker, "%s", rules[item->key][1]);
}

/* Checks an item, with the next one if that belongs to it. Returns how many it took. */
static size_t check_item(Checker *checker, const Item *item, StageKey before) {
    const Item *next = item + 1;
    if (item->key == KEY_PARTIAL) {
        const Node *reduce = next->key == KEY_REDUCE ? next->node : NULL;
        check_fold(checker, item->location, item->node, reduce);
        return reduce ? 2 : 1;
    }
    if (item->key == KEY_RESHARE || item->key == KEY_REDUCE) {
        if (before != KEY_COUNT || checker->stage_number == 0)
            report_misplaced(checker, item);
        return 1;
    }
    if (item->key == KEY_FINALIZE && (checker->stage_number == 0 || before == KEY_MAP ||
                                      before == KEY_RESHARE || before == KEY_FINALIZE))
        report_misplaced(checker, item);
    const Node *reshare = next->key == KEY_RESHARE ? next->node : NULL;
    return check_map(checker, item, reshare) && reshare ? 2 : 1;
}

static void warn_of_unwritten(Checker *checker) {
    for (size_t i = 0; i < checker->program->tensors.count; i++) {
        const Tensor *tensor = &checker->program->tensors.items[i];
        if (tensor->role == ROLE_OUTPUT && !find_binding(checker, tensor->name)->used) {
            diagnose(checker->diagnostics, SEVERITY_WARNING, tensor->location,
                     "nothing is stored to output '%s'", tensor->name);
            const char *meant = similar_binding(checker, tensor->name, 1U << BINDING_TEMPORARY);
            if (meant)
                HINT(checker, "is the temporary '%s' a misspelling of it?", meant);
        }
    }
}

void check_stages(Checker *checker, const Node *stages) {
    if (!node_expect(stages, NODE_LIST, "'stages'", checker->diagnostics))
        return;
    size_t count = stages->entries.count;
    if (!count)
        REFUSE(checker, stages->location, "add '- map: |', with statements under it",
               "'stages' is empty");
    Item *items = ARENA_ARRAY(checker->arena, Item, count + 1);
    for (size_t i = 0; i < count; i++)
        items[i] = read_item(checker, stages->entries.items[i].value);
    items[count].key = KEY_COUNT;

    checker->place = PLACE_STAGE;
    for (size_t i = 0; i < count;) {
        if (items[i].key == KEY_COUNT) {
            checker->lost_names = true;
            i++;
            continue;
        }
        enter_stage(checker, (int)i, stage_keys[items[i].key]);
        i += check_item(checker, &items[i], i ? items[i - 1].key : KEY_COUNT);
    }
    close_traces(checker, "outside any fold");
    /* A statement with an error may be the one that would bound an axis. */
    if (diagnostics_failed(checker->diagnostics))
        return;
    check_kept_extents(checker);
    warn_of_unwritten(checker);
}
