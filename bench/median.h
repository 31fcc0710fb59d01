#ifndef HR_BENCH_MEDIAN_H
#define HR_BENCH_MEDIAN_H

#include "base/sort.h"

// Sorts the values.
static inline double median_of(double *values, int count) {
    hr_sort_doubles(values, (size_t)count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
