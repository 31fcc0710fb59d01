#ifndef HR_BASE_SIZE_H
#define HR_BASE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

// Reads a size as people write it. `auto` is 0, and no limit is INT64_MAX.
bool hr_parse_size(const char *text, int64_t *bytes);

#endif
