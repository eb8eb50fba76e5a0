#include "compiler/driver/outline.h"

#include "ir/index/build.h"

const char *outline_value(const Program *program, const Value *value) {
    Text text = {.arena = program->arena};
    value_print(program, value, &text);
    return text_string(&text);
}

static void add_statements(json_t *lines, const StatementList *statements) {
    for (size_t i = 0; i < statements->count; i++)
        json_array_append_new(lines, json_string(statements->items[i]->text));
}

static json_t *describe_state(const Program *program, const State *state) {
    Text axes = {.arena = program->arena};
    FOR_EACH_INDEX (axis, state->axes)
        text_format(&axes, "%s%s", axes.length ? ", " : "[", program->indices.items[axis].name);
    return json_sprintf("state %s%s%s: %s", state->name, text_string(&axes), axes.length ? "]" : "",
                        outline_value(program, state->initial));
}

static void add_stage(json_t *lines, const Program *program, const Stage *stage) {
    const char *kind = stage->kind == STAGE_FOLD ? "partial" : "map";
    json_array_append_new(lines, stage->over < 0
                                     ? json_string(kind)
                                     : json_sprintf("%s: over %s%s", kind,
                                                    program->indices.items[stage->over].name,
                                                    stage->stepped ? ", step 1" : ""));
    for (int i = 0; i < stage->state_count; i++)
        json_array_append_new(
            lines, describe_state(program, &program->states.items[stage->first_state + i]));
    add_statements(lines, &stage->body);
    if (stage->mergeable)
        json_array_append_new(lines, json_string("reduce"));
    add_statements(lines, &stage->merge);
}

json_t *outline_program(const Program *program) {
    json_t *lines = json_array();
    for (size_t i = 0; i < program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        if (index->kind != INDEX_CHUNK)
            json_array_append_new(
                lines, json_sprintf("%s %s: %s .. %s", index->kind == INDEX_TASK ? "task" : "axis",
                                    index->name, outline_value(program, index->low),
                                    outline_value(program, index->high)));
    }
    for (size_t i = 0; i < program->stages.count; i++)
        add_stage(lines, program, &program->stages.items[i]);
    return lines;
}
