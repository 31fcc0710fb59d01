// Formats that are not read, and the way out of each.
#ifndef HR_BASE_ROWS_FOREIGN_H
#define HR_BASE_ROWS_FOREIGN_H

#include "base/rows/text.h"

// Each is false if it knows the format: by the file's first bytes once any gzip is unpacked, or by
// the ending of its name, such as "parquet". The message names the file.
bool hr_foreign_check_content(const char *path, hr_text_span start, bool gzip, hr_error *err);
bool hr_foreign_check_name(const char *path, const char *ending, bool gzip, hr_error *err);

// Whether the path is Parquet or Arrow, a folder with such files, or a pattern, as *.parquet is.
bool hr_foreign_is_columnar(const char *path);

#endif
