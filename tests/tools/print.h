#ifndef HR_TESTS_TOOLS_PRINT_H
#define HR_TESTS_TOOLS_PRINT_H

#include "base/json.h"

#include <stdio.h>

// As a line. Takes over the value.
static inline void print(json_t *value) {
    hr_buf line = {0};
    hr_json_append(&line, value);
    puts(hr_buf_text(&line));
    fflush(stdout);
    hr_buf_free(&line);
    json_decref(value);
}

#endif
