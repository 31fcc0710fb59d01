// The one refusal of what a later release wrote. docs/formats.md lists the formats.
#ifndef HR_BASE_FORMAT_H
#define HR_BASE_FORMAT_H

#include "base/error.h"

// Fails if `found` is later than `known`. Check it before any checksum, whose rule may have
// changed.
static inline bool hr_format_check(const char *file, long long found, int known, hr_error *err) {
    if (found <= known)
        return true;
    hr_error_set(err, HR_BAD_INPUT,
                 "%s has format %lld, and this Headrace reads %d; use a newer Headrace", file,
                 found, known);
    err->later_format = true;
    return false;
}

#endif
