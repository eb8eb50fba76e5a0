/* topk, argtopk and cutoff for programs on the host. */
#include "runtime/graph/host.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    HostCell value, other;
} Element;

static int compare(int64_t left, int64_t right) {
    return (left > right) - (left < right);
}

static int by_other(const Element *left, const Element *right) {
    return compare(left->other.number.integer, right->other.number.integer);
}

static int by_integer(const void *left, const void *right) {
    int order = compare(((const Element *)right)->value.number.integer,
                        ((const Element *)left)->value.number.integer);
    return order ? order : by_other(left, right);
}

static int by_real(const void *left, const void *right) {
    float a = ((const Element *)left)->value.number.real;
    float b = ((const Element *)right)->value.number.real;
    int nans = compare(isnan(a) != 0, isnan(b) != 0);
    return nans ? nans : a > b ? -1 : a < b ? 1 : by_other(left, right);
}

static DfcScalar find_cutoff(const Element *elements, const HostRanking *ranking) {
    DfcScalar found = ranking->otherwise;
    double total = 0;
    for (const Element *element = elements; element < elements + ranking->count; element++) {
        if (ranking->is_real && isnan(element->value.number.real))
            break;
        found = element->value.number;
        total += element->other.number.real > 0 ? element->other.number.real : 0;
        if ((float)total >= ranking->argument.real)
            break;
    }
    return found;
}

DfcScalar dfcrt_host_rank(HostCell *row, const HostRanking *ranking) {
    Element *elements = (Element *)(row + 1);
    if (!row->number.integer) {
        for (uint64_t i = 0; i < ranking->count && ranking->is_real; i++)
            elements[i].value.number.real += 0.0F; /* -0 comes back as 0 */
        qsort(elements, ranking->count, sizeof *elements, ranking->is_real ? by_real : by_integer);
        row->number.integer = 1;
    }
    if (ranking->question == HOST_CUTOFF)
        return find_cutoff(elements, ranking);
    uint64_t place = (uint64_t)ranking->argument.integer;
    return place >= ranking->count              ? ranking->otherwise
           : ranking->question == HOST_VALUE_AT ? elements[place].value.number
                                                : elements[place].other.number;
}
