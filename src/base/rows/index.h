// What one scan of a file leaves: enough to find any row again, and to tell if it changed.
#ifndef HR_BASE_ROWS_INDEX_H
#define HR_BASE_ROWS_INDEX_H

#include "base/file.h"
#include "base/rows.h"
#include "base/rows/records.h"

#include <sys/stat.h>

// A run of `stride` rows; the last may have fewer.
typedef struct {
    hr_text_place start;
    uint64_t checksum; // the sum of its rows', so that two runs can be merged
} hr_row_run;

struct hr_rows {
    hr_path path;
    struct stat info;
    hr_byte_file file;
    hr_row_layout layout;
    size_t count, stride;
    uint64_t record_bytes;
    hr_row_run *runs;
    size_t run_count, run_capacity;
    // The rest belongs to the list of open files, and changes only under its lock.
    size_t users;
    hr_rows *next;
};

// Needs path, info, file and layout.chunk_bytes.
bool hr_rows_scan(hr_rows *rows, hr_error *err);
uint64_t hr_row_checksum(hr_text_span record, size_t number);

#endif
