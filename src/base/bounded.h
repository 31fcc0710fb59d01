// Input that is held in memory whole, and so needs a limit. docs/limits.md lists them all.
#ifndef HR_BASE_BOUNDED_H
#define HR_BASE_BOUNDED_H

#include "base/buf.h"

// In MiB.
enum {
    HR_MAX_YAML_MIB = 1,
    HR_MAX_TEMPLATE_MIB = 1,
    HR_MAX_ROW_MIB = 64,
    HR_MAX_SGF_MIB = 64,
    HR_MAX_JSON_MIB = 256,
    // JSON takes up to a hundred times its size once it is parsed.
    HR_MAX_PARSED_MIB = 1024,
    HR_MAX_PARSED_REPLY_MIB = 256,
};

// As hr_file_read. A larger file is refused unread, and a pipe at the limit. `what` is as in
// "a config".
bool hr_file_read_bounded(const char *path, int most_mib, const char *what, hr_buf *out,
                          hr_error *err);
// Whether the JSON would fit once it is parsed. Allocates nothing.
bool hr_json_check_bounded(const char *text, size_t size, int most_mib, hr_error *err);

#endif
