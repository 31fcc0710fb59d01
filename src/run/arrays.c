#include "run/arrays.h"

#include <stdlib.h>

static void *add(hr_arrays *arrays, hr_array array) {
    arrays->failed = arrays->failed ||
                     !hr_grow(&arrays->items, &arrays->capacity, arrays->count + 1, sizeof array) ||
                     !(array.data = calloc((size_t)(array.rows * array.columns), sizeof(float)));
    if (!arrays->failed)
        arrays->items[arrays->count++] = array;
    return array.data;
}

int32_t *hr_arrays_add_integers(hr_arrays *arrays, const char *name, int64_t rows,
                                int64_t columns) {
    return add(arrays, (hr_array){name, arrays->part, false, rows, columns, NULL});
}

float *hr_arrays_add_reals(hr_arrays *arrays, const char *name, int64_t rows, int64_t columns) {
    return add(arrays, (hr_array){name, arrays->part, true, rows, columns, NULL});
}

void hr_arrays_free(hr_arrays *arrays) {
    for (size_t i = 0; i < arrays->count; i++)
        free(arrays->items[i].data);
    free(arrays->items);
    *arrays = (hr_arrays){0};
}
