// Numbers as people and models write them: 72. -3 $1,234.50 .5 1e-3 3/4 \frac{3}{4}
#ifndef HR_ENV_ANSWER_NUMBER_H
#define HR_ENV_ANSWER_NUMBER_H

#include "env/pattern.h"

typedef struct {
    double value;
    // Of an integer's digits, which may be more than a double holds; 0 for any other number.
    uint64_t fingerprint;
    hr_span text;
} hr_written_number;

// False if the text has none.
bool hr_number_last(hr_span text, hr_written_number *number);
// Whether the text is one number, perhaps with a currency, a percent sign or a full stop.
// A code with leading zeros, such as 007, is not.
bool hr_number_is_all_of(hr_span text);
// Whether a number of the text is only the end of something longer: 3,5  1 000  2^8  \sqrt{2}
bool hr_number_is_fragment(hr_span text, const hr_written_number *number);

typedef struct {
    double absolute, relative;
} hr_tolerance;

bool hr_number_is_near(double given, double expected, hr_tolerance tolerance);
bool hr_number_equals(const hr_written_number *given, const hr_written_number *expected,
                      hr_tolerance tolerance);

#endif
