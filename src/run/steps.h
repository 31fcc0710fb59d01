// A set of steps, in rising order. Start from {0}.
#ifndef HR_RUN_STEPS_H
#define HR_RUN_STEPS_H

#include "base/buf.h"

enum { HR_NO_STEP = -1 };

typedef struct {
    int64_t *items;
    size_t count, capacity;
} hr_steps;

bool hr_steps_add(hr_steps *steps, int64_t step, hr_error *err);
bool hr_steps_has(const hr_steps *steps, int64_t step);
// False if it was not there.
bool hr_steps_remove(hr_steps *steps, int64_t step);
void hr_steps_free(hr_steps *steps);

#endif
