// Sorts numbers, from the least.
#ifndef HR_BASE_SORT_H
#define HR_BASE_SORT_H

#include <stdlib.h>

static inline int hr_compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void hr_sort_doubles(double *values, size_t count) {
    qsort(values, count, sizeof *values, hr_compare_doubles);
}

#endif
