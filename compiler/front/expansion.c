/* Expands a call of a function that is written in the language. Its body is checked anew, with the
 * parameters standing for the arguments' values, so the IR has no calls. */
#include "compiler/front/checker.h"

static const Operand failed = {0};

void set_origin(Checker *checker, const Term *term) {
    checker->program->location = checker->call ? checker->call->origin : term->location;
}

/* A function of one axis takes several too, as `sum` does. */
static bool check_form(Checker *checker, const Term *term, const Term *header) {
    int values = header->count - header->axis_count, given = term->count - term->axis_count;
    if (!header->axis_count && term->axis_count)
        ERROR_AT(checker, term->location, "'%s' binds no axis", term->name);
    else if (header->axis_count == 1 && !term->axis_count)
        ERROR_AT(checker, term->location, "'%s' needs an axis", term->name);
    else if (header->axis_count > 1 && term->axis_count != header->axis_count)
        ERROR_AT(checker, term->location, "'%s' takes %d axes, but has %d here", term->name,
                 header->axis_count, term->axis_count);
    else if (given != values)
        ERROR_AT(checker, term->location, "'%s' takes %d argument%s, but has %d here", term->name,
                 values, values == 1 ? "" : "s", given);
    else
        return true;
    return HINT(checker, "write %s", term_text(header, checker->arena));
}

static bool check_nesting(Checker *checker, const Term *term, const Definition *definition) {
    int depth = 0;
    for (const Call *call = checker->call; call; call = call->caller, depth++) {
        if (call->definition != definition)
            continue;
        if (call == checker->call)
            ERROR_AT(checker, term->location, "'%s' calls itself", term->name);
        else
            ERROR_AT(checker, term->location, "'%s' calls itself through '%s'", term->name,
                     checker->call->definition->name);
        return HINT(checker, "a call is expanded in place, so it cannot recurse: write the "
                             "repetition as a reduction or a fold");
    }
    return depth < LIMIT_CALL_DEPTH ||
           REFUSE(checker, term->location, "write the repetition as a reduction or a fold",
                  "the calls are nested more than %d deep", LIMIT_CALL_DEPTH);
}

bool count_expansion(Checker *checker, const Term *term, size_t terms) {
    if (checker->expanded_terms > LIMIT_TERMS)
        return false;
    checker->expanded_terms += terms;
    return checker->expanded_terms <= LIMIT_TERMS ||
           REFUSE(checker, term->location, "name a result that is used twice, and compute it once",
                  "calls and reads of lists expand to more than %d terms", LIMIT_TERMS);
}

static size_t count_terms(const Definition *definition) {
    size_t terms = (size_t)definition->header->size + (size_t)definition->result->size;
    for (size_t i = 0; i < definition->locals.count; i++)
        terms += (size_t)definition->locals.items[i].value->size;
    return terms;
}

static Binding *bind(Checker *checker, Call *call, BindingKind kind, const Term *name) {
    Binding *binding = ARENA_NEW(checker->arena, Binding);
    *binding = (Binding){.kind = kind, .name = name->name, .location = name->location, .ref = -1};
    names_set(&call->names, name->name, binding);
    return binding;
}

static void bind_value(Checker *checker, Call *call, const Term *name, Operand operand) {
    Binding *binding = bind(checker, call, BINDING_LOCAL, name);
    binding->operand = operand;
    binding->broken = !operand.value;
}

/* In the caller's scope, to which `axes` are added. */
static bool bind_arguments(Checker *checker, Call *call, const Term *term, IndexSet axes) {
    const Term *header = call->definition->header;
    bool sound = true;
    for (int i = 0; i < header->axis_count; i++) {
        Binding *binding = bind(checker, call, BINDING_AXIS, header->operands[i]);
        binding->group =
            header->axis_count == 1 ? axes : axes_named(checker, term->operands[i], "a call");
        binding->ref = innermost(binding->group);
    }
    for (int i = 0; i < term->count - term->axis_count; i++) {
        Operand operand = check_term(checker, term->operands[term->axis_count + i]);
        bind_value(checker, call, header->operands[header->axis_count + i], operand);
        sound = sound && operand.value;
    }
    return sound;
}

/* The first error in the library is shown at its call. Any other is shown where it is, and names
 * the call that began the expansion. */
static void name_the_call(Checker *checker, const Call *call, const Term *term, size_t first) {
    Diagnostic *errors = checker->diagnostics->list.items;
    size_t *count = &checker->diagnostics->list.count;
    Location at = term->location;
    if (first < *count && call->of_library && !in_library(checker)) {
        const char *message = errors[first].message;
        *count = first;
        REFUSE(checker, at, "docs/library.md has its definition", "in '%s': %s", term->name,
               message);
    } else if (!call->caller && at.line) {
        for (size_t i = first; i < *count; i++)
            errors[i].message =
                arena_format(checker->arena, "%s (in the call of '%s' at %s:%u:%u)",
                             errors[i].message, term->name, at.file->path, at.line, at.column);
    }
}

static Operand check_function_body(Checker *checker, Call *call, const Term *term) {
    const Definition *definition = call->definition;
    size_t reported = checker->diagnostics->list.count;
    checker->call = call;
    for (size_t i = 0; i < definition->locals.count; i++) {
        const Line *line = &definition->locals.items[i];
        bind_value(checker, call, line->target, check_term(checker, line->value));
    }
    Operand result = check_term(checker, definition->result);
    checker->call = call->caller;
    name_the_call(checker, call, term, reported);
    return result;
}

Operand expand_call(Checker *checker, const Term *term, const Definition *definition,
                    bool of_library) {
    if (!definition->result || !check_form(checker, term, definition->header))
        return failed;
    IndexSet axes = term->axis_count ? check_bound_axes(checker, term) : 0;
    if (term->axis_count && !axes)
        return failed;
    Call call = {.definition = definition,
                 .caller = checker->call,
                 .of_library = of_library,
                 .origin = checker->call ? checker->call->origin : term->location,
                 .names = {.arena = checker->arena}};
    IndexSet added = axes & ~checker->scope;
    checker->scope |= added;
    bool sound = bind_arguments(checker, &call, term, axes) &&
                 check_nesting(checker, term, definition) &&
                 count_expansion(checker, term, count_terms(definition));
    Operand result = sound ? check_function_body(checker, &call, term) : failed;
    checker->scope &= ~added;
    set_origin(checker, term);
    FOR_EACH_INDEX (axis, result.value ? result.value->free & added : 0) {
        if (!check_in_scope(checker, axis, term->location)) {
            HINT(checker, "%s leaves its axis free: add '%s' on the left", term->name,
                 checker->program->indices.items[axis].name);
            return failed;
        }
    }
    return result;
}
