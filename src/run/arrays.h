// A step's batch as named matrices of int32 or f32, for a learner outside. Start from {0}.
#ifndef HR_RUN_ARRAYS_H
#define HR_RUN_ARRAYS_H

#include "base/buf.h"

typedef struct {
    const char *name; // a literal
    int32_t part;
    bool is_real;
    int64_t rows, columns;
    void *data;
} hr_array;

typedef struct {
    hr_array *items;
    size_t count, capacity;
    int32_t part; // that the next array belongs to
    bool failed;
} hr_arrays;

// Zeroed. Once memory has run out, `failed` is set and each gives NULL.
int32_t *hr_arrays_add_integers(hr_arrays *arrays, const char *name, int64_t rows, int64_t columns);
float *hr_arrays_add_reals(hr_arrays *arrays, const char *name, int64_t rows, int64_t columns);
void hr_arrays_free(hr_arrays *arrays);

#endif
