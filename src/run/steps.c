#include "run/steps.h"

#include <stdlib.h>
#include <string.h>

// Of the first item that is not below `step`.
static size_t place_of(const hr_steps *steps, int64_t step) {
    size_t low = 0;
    for (size_t high = steps->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (steps->items[middle] < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool hr_steps_has(const hr_steps *steps, int64_t step) {
    size_t place = place_of(steps, step);
    return place < steps->count && steps->items[place] == step;
}

bool hr_steps_add(hr_steps *steps, int64_t step, hr_error *err) {
    if (hr_steps_has(steps, step))
        return true;
    size_t place = place_of(steps, step);
    if (!hr_grow(&steps->items, &steps->capacity, steps->count + 1, sizeof *steps->items))
        return hr_no_memory(err);
    memmove(steps->items + place + 1, steps->items + place, (steps->count++ - place) * sizeof step);
    steps->items[place] = step;
    return true;
}

bool hr_steps_remove(hr_steps *steps, int64_t step) {
    if (!hr_steps_has(steps, step))
        return false;
    size_t place = place_of(steps, step);
    memmove(steps->items + place, steps->items + place + 1, (--steps->count - place) * sizeof step);
    return true;
}

void hr_steps_free(hr_steps *steps) {
    free(steps->items);
    *steps = (hr_steps){0};
}
