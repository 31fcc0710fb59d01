#ifndef HR_BASE_PREFIX_H
#define HR_BASE_PREFIX_H

#include <stdbool.h>
#include <string.h>

static inline bool hr_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
