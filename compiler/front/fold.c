/* Checks a `partial` and its `reduce`, which together make one fold. */
#include "compiler/front/checker.h"

typedef enum { FIELD_OVER, FIELD_STEP, FIELD_STATE, FIELD_BODY, FIELD_COUNT } Field;

typedef struct {
    Stage stage;
    Binding *over;
    LIST(Binding *) states; /* in the order of the program's, from stage.first_state on */
} Fold;

static State *state_of(const Checker *checker, const Binding *binding) {
    return &checker->program->states.items[binding->ref];
}

static bool check_step(Checker *checker, const Node *step) {
    const Value *value = step ? check_node(checker, step, "'step'").value : NULL;
    int64_t integer;
    if (value && (!value_is_integer(value, &integer) || integer != 1)) {
        ERROR_AT(checker, step->location, "'step' can only be 1");
        HINT(checker, "leave it out, and the compiler picks the chunks");
    }
    return step;
}

static const Term *parse_state_name(Checker *checker, const Node *key) {
    const Term *target = parse_expression(&checker->syntax, key, "a state's name");
    if (target && ((target->kind != TERM_NAME && target->kind != TERM_SUBSCRIPT) ||
                   target->version != STATE_CURRENT)) {
        REFUSE(checker, key->location, "its initial value follows the colon: 'o[d]: 0'",
               "a state is declared as NAME or NAME[AXES]");
        target = NULL;
    }
    checker->lost_names |= !target;
    return target;
}

static void check_initial(Checker *checker, const Fold *fold, const Node *node, State *state) {
    checker->scope = state->axes;
    Operand initial = check_node(
        checker, node, arena_format(checker->arena, "the initial value of '%s'", state->name));
    if (!initial.value)
        return;
    if (initial.is_cast || (initial.literal && initial.value->type == TYPE_BOOL))
        state->type = initial.value->type;
    state->initial = operand_cast(checker, state->type, initial);
    if (fold->stage.mergeable && traits_of(checker, state->initial).loaded) {
        ERROR_AT(checker, node->location, "with a 'reduce', the initial value cannot be loaded");
        HINT(checker, "every part of the range starts from it: start from a neutral value, and "
                      "bring the loaded one in at 'finalize'");
    }
}

/* Adds the state to the program, and returns its binding, which is not yet in sight. */
static Binding read_state(Checker *checker, const Fold *fold, const Term *target,
                          const Node *initial) {
    Binding binding = {.name = target->name, .location = target->location};
    binding.broken = !check_axis_list(checker, target, &binding.axes);
    State state = {binding.name, binding.location, TYPE_F32, binding.axes.set,
                   .stage = (int)checker->program->stages.count};
    if (state.axes & INDEX_BIT(fold->over->ref)) {
        binding.broken = true;
        ERROR_AT(checker, target->location, "state '%s' cannot have the axis that is folded",
                 target->name);
        HINT(checker, "state sums up the range so far; store what belongs to each '%s'",
             fold->over->name);
    } else if (!binding.broken) {
        note_kept(checker, &binding, target->location);
        check_initial(checker, fold, initial, &state);
    }
    binding.ref = (int)checker->program->states.count;
    LIST_PUSH(checker->arena, checker->program->states, state);
    return binding;
}

/* The initial values see the names as they were before the fold. */
static void declare_states(Checker *checker, Fold *fold, const Node *states) {
    LIST(Binding) read = {0};
    size_t count = states && has_entries(checker, states, "'state'") ? states->entries.count : 0;
    for (size_t i = 0; i < count; i++) {
        const Entry *entry = &states->entries.items[i];
        if (checker->program->states.count == LIMIT_STATES) {
            REFUSE(checker, entry->key->location, "let an axis tell states of one kind apart",
                   "the program has more than %d states", LIMIT_STATES);
            checker->lost_names = true;
            break;
        }
        const Term *target = parse_state_name(checker, entry->key);
        if (target)
            LIST_PUSH(checker->arena, read, read_state(checker, fold, target, entry->value));
    }
    for (size_t i = 0; i < read.count; i++) {
        const Binding *model = &read.items[i];
        Binding *binding = declare(checker, BINDING_STATE, model->name, model->location);
        binding->ref = model->ref;
        binding->axes = model->axes;
        binding->broken = model->broken || find_binding(checker, model->name) != binding;
        LIST_PUSH(checker->arena, fold->states, binding);
    }
    fold->stage.state_count = (int)read.count;
}

static void show_states_as(Checker *checker, const Fold *fold, StateVersion version) {
    for (size_t i = 0; i < fold->states.count; i++) {
        Binding *binding = fold->states.items[i];
        checker->program->location = binding->location;
        binding->operand = (Operand){.value = value_state(checker->program, binding->ref, version)};
        binding->used = false;
    }
}

/* A body that runs many times: its temporaries and its trace ranges end with it. */
static bool check_repeated_body(Checker *checker, const Node *body, StatementList *statements) {
    size_t first = checker->bindings.count;
    StatementList outer_traces = checker->open_traces;
    checker->open_traces = (StatementList){0};
    bool read = check_body(checker, body, statements);
    close_traces(checker, "in the same body");
    checker->open_traces = outer_traces;
    expire_temporaries(checker, first);
    return read;
}

static void check_stays_in_chunk(Checker *checker, const Fold *fold, const Value *value) {
    const Value *stray = value ? traits_of(checker, value).stray : NULL;
    if (!stray)
        return;
    const char *axis = fold->over->name;
    ERROR_AT(checker, stray->location, "this may read a temporary outside the chunk of '%s'", axis);
    HINT(checker,
         "keep the subscript from begin(%s) to end(%s) - 1, carry the value in state, or "
         "read the tensor itself",
         axis, axis);
}

static void check_stores_stay_in_chunk(Checker *checker, const Fold *fold) {
    for (size_t i = 0; i < fold->stage.body.count; i++) {
        const Statement *statement = fold->stage.body.items[i];
        check_stays_in_chunk(checker, fold, statement->guard);
        if (statement->kind == STATEMENT_DEFINE ||
            (statement->guard && traits_of(checker, statement->guard).knows_chunk))
            continue;
        check_stays_in_chunk(checker, fold, statement->value);
        for (int k = 0; k < MAX_RANK; k++)
            check_stays_in_chunk(checker, fold, statement->subscripts[k]);
    }
}

static void check_partial_body(Checker *checker, Fold *fold, const Node *body) {
    int axis = fold->over->ref;
    fold->over->ref = fold->stage.over;
    show_states_as(checker, fold, STATE_CURRENT);
    check_repeated_body(checker, body, &fold->stage.body);
    fold->over->ref = axis;
    for (size_t i = 0; i < fold->states.count; i++) {
        const Binding *binding = fold->states.items[i];
        state_of(checker, binding)->next = binding->operand.value;
        check_stays_in_chunk(checker, fold, binding->operand.value);
    }
    check_stores_stay_in_chunk(checker, fold);
}

static void check_reduce(Checker *checker, Fold *fold, const Node *reduce) {
    static const char *const keys[] = {"body"};
    const Node *body = reduce;
    enter_stage(checker, checker->stage_number + 1, "reduce");
    if (has_fields(reduce))
        node_fields(reduce, keys, 1, &body, checker->diagnostics);
    if (!require_field(checker, body, "body", reduce->location))
        return;
    show_states_as(checker, fold, STATE_LEFT);
    checker->merging = true;
    bool read = check_repeated_body(checker, body, &fold->stage.merge);
    checker->merging = false;
    for (size_t i = 0; read && i < fold->states.count; i++) {
        const Binding *binding = fold->states.items[i];
        state_of(checker, binding)->merged = binding->operand.value;
        if (binding->used || binding->broken)
            continue;
        const char *form = with_axes(checker, binding->name, &binding->axes);
        ERROR_AT(checker, reduce->location, "'reduce' does not assign state '%s'", binding->name);
        HINT(checker, "add a line such as %s = left.%s + right.%s", form, form, form);
    }
}

static bool begin_fold(Checker *checker, Fold *fold, const Node *partial, const Node **fields) {
    static const char *const keys[FIELD_COUNT] = {"over", "step", "state", "body"};
    Location location = fold->stage.location;
    if (!node_expect(partial, NODE_MAPPING, "'partial'", checker->diagnostics)) {
        HINT(checker, "it has the keys over, state and body, indented under it");
        return false;
    }
    checker->lost_names |= !node_fields(partial, keys, FIELD_COUNT, fields, checker->diagnostics);
    if (!require_field(checker, fields[FIELD_OVER], "over", location) ||
        !require_field(checker, fields[FIELD_BODY], "body", location))
        return false;
    fold->over = check_over_axis(checker, fields[FIELD_OVER]);
    if (!fold->over)
        return false;
    Index chunk = checker->program->indices.items[fold->over->ref];
    chunk.kind = INDEX_CHUNK;
    chunk.axis = fold->over->ref;
    chunk.location = fields[FIELD_OVER]->location;
    fold->stage.over = add_index(checker, chunk);
    fold->stage.stepped = check_step(checker, fields[FIELD_STEP]);
    return fold->stage.over >= 0;
}

void check_fold(Checker *checker, Location location, const Node *partial, const Node *reduce) {
    Program *program = checker->program;
    const Node *fields[FIELD_COUNT] = {0};
    Fold fold = {.stage = {STAGE_FOLD, location, .mergeable = reduce != NULL,
                           .first_state = (int)program->states.count}};
    if (!begin_fold(checker, &fold, partial, fields)) {
        checker->lost_names = true;
        return;
    }
    size_t first_value = program->values.count;
    declare_states(checker, &fold, fields[FIELD_STATE]);
    checker->fold = &fold.stage;
    check_partial_body(checker, &fold, fields[FIELD_BODY]);
    if (reduce)
        check_reduce(checker, &fold, reduce);
    checker->fold = NULL;
    settle_states(program, &fold.stage, first_value);
    show_states_as(checker, &fold, STATE_FINAL);
    LIST_PUSH(checker->arena, program->stages, fold.stage);
}
