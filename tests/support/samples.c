#include "support/samples.h"

#include <stdlib.h>

static void **borrowed;
static size_t borrowed_count, borrowed_capacity;

void *borrow(size_t count, size_t item_size) {
    require(hr_grow(&borrowed, &borrowed_capacity, borrowed_count + 1, sizeof *borrowed));
    void *memory = borrowed[borrowed_count++] = calloc(count ? count : 1, item_size);
    require(memory);
    return memory;
}

void return_borrowed(void) {
    while (borrowed_count > 0)
        free(borrowed[--borrowed_count]);
}

int random_int(hr_random *random, int low, int high) {
    return (int)hr_random_between(random, low, high);
}

float random_float(hr_random *random) {
    return (float)(2 * hr_random_uniform(random) - 1);
}

float *random_floats(hr_random *random, size_t count) {
    float *values = borrow(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(random);
    return values;
}
