// Sums by name, which a task gives with each group and the store totals. Each is a curve: the mean
// `sum / count`, or the plain total `sum` if its count stays 0.
#ifndef HR_STORE_NAMED_H
#define HR_STORE_NAMED_H

#include "base/buf.h"

enum { HR_MAX_NAMES = 512, HR_MAX_NAME_BYTES = 127 };

typedef struct {
    char name[HR_MAX_NAME_BYTES + 1]; // UTF-8
    double sum;
    int64_t count;
} hr_named_sum;

// Start from {0}.
typedef struct {
    hr_named_sum *items;
    size_t count, capacity;
} hr_named_sums;

// Adds to the sum of that name, which it makes if there is none. Refuses a name that is too long.
bool hr_named_sums_add(hr_named_sums *sums, const char *name, double sum, int64_t count,
                       hr_error *err);
// NULL if there is none.
hr_named_sum *hr_named_sums_find(const hr_named_sums *sums, const char *name);
void hr_named_sums_free(hr_named_sums *sums);

#endif
