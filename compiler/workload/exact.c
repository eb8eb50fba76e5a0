/* Stores what a file, a list or a formula gives, and refuses what an argument cannot hold: a number
 * outside its type, or two values for elements that its strides put in one place. */
#include "compiler/workload/fill.h"
#include "compiler/workload/resolver.h"

#include <math.h>

/* From here on, f32 skips whole numbers. */
#define WHOLE_FLOAT_LIMIT 0x1p24f

static bool fits(Type type, Type own, Number number) {
    int64_t held = type_cast(type, own, number).integer;
    return type_is_float(own)
               ? fabsf(number.real) <= WHOLE_FLOAT_LIMIT && number.real == (double)held
               : number.integer == held;
}

static bool refuse_number(const Resolver *resolver, Location location, const char *name, Type type,
                          Type own, Number number) {
    bool is_rounded =
        type_is_float(own) && fabsf(number.real) > WHOLE_FLOAT_LIMIT && isfinite(number.real);
    diagnose(resolver->diagnostics, SEVERITY_ERROR, location,
             is_rounded ? "`%s` would be about %s, where f32 arithmetic skips values of %s"
                        : "`%s` would be %s, which %s cannot hold",
             name, number_text(own, number, resolver->arena), type_name(type));
    return diagnose_hint(resolver->diagnostics,
                         "compute it in integers within the type's range, or write %s(...) around "
                         "the formula to convert it",
                         type_name(type));
}

bool check_symbol_fits(Resolver *resolver, int index) {
    const Symbol *symbol = &resolver->program->symbols.items[index];
    const Value *value = resolver->for_profile || !resolver->workload->unconverted
                             ? NULL
                             : resolver->workload->unconverted[index];
    if (!value)
        return true;
    Number number = evaluate_point(resolver->formulas.evaluator, value).number;
    return fits(symbol->type, value->type, number) ||
           refuse_number(resolver, symbol->location, symbol->name, symbol->type, value->type,
                         number);
}

typedef struct {
    Resolver *resolver;
    const Tensor *declared;
    const HostTensor *tensor;
    Location location;
    Type own;         /* of the numbers that arrive */
    uint8_t *written; /* a bit an offset; NULL if no two elements can share one */
} Filling;

static const char *element_name(const Filling *filling, const int64_t *subscripts) {
    Arena *arena = filling->resolver->arena;
    return arena_format(arena, "%s%s", filling->declared->name,
                        subscripts_text(subscripts, filling->tensor->rank, arena));
}

static bool store_bits(const Filling *filling, const int64_t *subscripts, uint64_t bits) {
    const HostTensor *tensor = filling->tensor;
    int64_t offset = host_tensor_offset(tensor, subscripts);
    if (filling->written) {
        if (filling->written[offset / 8] >> offset % 8 & 1 &&
            host_tensor_bits(tensor, offset) != bits)
            return diagnose_error(
                filling->resolver->diagnostics, filling->location,
                "give elements that share memory one value, or change the strides",
                "`%s` differs from an earlier element that the strides %s put in the same place",
                element_name(filling, subscripts),
                subscripts_text(tensor->strides, tensor->rank, filling->resolver->arena));
        filling->written[offset / 8] |= 1 << offset % 8;
    }
    host_tensor_set_bits(tensor, offset, bits);
    return true;
}

static bool store_number(void *context, const int64_t *subscripts, Number number) {
    const Filling *filling = context;
    Type type = filling->tensor->type;
    if (filling->own == type)
        return store_bits(filling, subscripts, type_encode(type, number));
    if (!fits(type, filling->own, number))
        return refuse_number(filling->resolver, filling->location,
                             element_name(filling, subscripts), type, filling->own, number);
    return store_bits(filling, subscripts,
                      type_encode(type, type_cast(type, filling->own, number)));
}

/* False if each stride steps over all that the lesser ones reach. */
static bool may_overlap(const HostTensor *tensor) {
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = 0;
        for (int n = 0; n < tensor->rank; n++)
            if (n != i && tensor->strides[n] <= tensor->strides[i])
                reach += (tensor->shape[n] - 1) * tensor->strides[n];
        if (tensor->shape[i] > 1 && tensor->strides[i] <= reach)
            return true;
    }
    return false;
}

bool store_given_elements(Resolver *resolver, int index) {
    const WorkloadTensor *entry = &resolver->workload->tensors[index];
    const NamedTensor *given = resolver->given[index];
    const HostTensor *tensor = &resolver->own.arguments.tensors[index];
    bool by_formula = !given && !entry->elements;
    if (!host_tensor_count(tensor) || (by_formula && formula_is_zero(entry->formula)))
        return true;
    Filling filling = {resolver, &resolver->program->tensors.items[index], tensor,
                       given ? given->location : entry->location, .own = tensor->type};
    if (!resolver->for_profile && may_overlap(tensor))
        filling.written = ARENA_ARRAY(resolver->arena, uint8_t, host_tensor_span(tensor) / 8 + 1);

    if (by_formula) {
        const Value *formula =
            entry->unconverted && !resolver->for_profile ? entry->unconverted : entry->formula;
        filling.own = formula->type;
        return formula_visit(tensor, formula, resolver->formulas.evaluator, store_number, &filling);
    }
    if (given && !filling.written) {
        host_tensor_copy(tensor, &given->tensor);
        return true;
    }
    int64_t subscripts[MAX_RANK] = {0};
    const Number *element = entry->elements;
    do {
        uint64_t bits =
            given ? host_tensor_bits(&given->tensor, host_tensor_offset(&given->tensor, subscripts))
                  : type_encode(tensor->type, *element++);
        if (!store_bits(&filling, subscripts, bits))
            return false;
    } while (host_tensor_step(tensor, tensor->rank, subscripts));
    return true;
}
