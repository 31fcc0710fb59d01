// Buffers and seeded numbers. They need no library, so the kernel checker can be cross-compiled.
#ifndef HR_TESTS_SAMPLES_H
#define HR_TESTS_SAMPLES_H

#include "base/random.h"
#include "kernel/types.h"
#include "support/support.h"

// Zeroed, and with no slack, so that AddressSanitizer sees a step past the end.
void *borrow(size_t count, size_t item_size);
void return_borrowed(void);

int random_int(hr_random *random, int low, int high);
// Uniform in [-1, 1).
float random_float(hr_random *random);
float *random_floats(hr_random *random, size_t count);

#define assert_same_bits(a, b) assert_int_equal(hr_bits_from_float(a), hr_bits_from_float(b))

#endif
