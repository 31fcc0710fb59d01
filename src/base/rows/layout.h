// How a data file is laid out, as told by its name and its first lines.
#ifndef HR_BASE_ROWS_LAYOUT_H
#define HR_BASE_ROWS_LAYOUT_H

#include "base/rows/table.h"

typedef enum {
    HR_FORMAT_JSON_LINES,
    HR_FORMAT_JSON_OBJECTS, // one after another, over any number of lines
    HR_FORMAT_JSON_ARRAY,
    HR_FORMAT_TABLE,
    HR_FORMAT_TEXT
} hr_row_format;

typedef struct {
    hr_row_format format;
    hr_encoding encoding;
    hr_table table;
    size_t chunk_bytes; // of a row of plain text, or 0 for one line
    bool named_json;    // .json, which unlike .jsonl does not promise rows
} hr_row_layout;

// Takes a new stream, and leaves it before the first record, which in a table is the header.
// Sets all but chunk_bytes and the header. Errors name the file.
bool hr_layout_detect(hr_row_layout *layout, hr_text_stream *text, const char *path, hr_error *err);

#endif
