#include "base/rows/records.h"

#include "base/bounded.h"
#include "base/rows/json_row.h"

#include <string.h>

enum { MAX_ROW_BYTES = HR_MAX_ROW_MIB << 20, STRAY_BYTES = 200 };

static bool too_long(hr_error *err) {
    return hr_reject(err,
                     "this row is over %d MiB; split it, or look for a quote or a bracket that is "
                     "not closed",
                     HR_MAX_ROW_MIB);
}

static bool blame_place(hr_record_reader *reader) {
    reader->line = reader->text.line;
    return false;
}

static bool take_line(hr_record_reader *reader, hr_text_span *line, hr_error *err) {
    bool whole;
    if (!hr_text_take_line(&reader->text, MAX_ROW_BYTES, line, &whole, err))
        return blame_place(reader);
    return whole || too_long(err);
}

static bool next_line(hr_record_reader *reader, hr_text_span *line, hr_error *err) {
    do {
        reader->line = reader->text.line;
        if (!take_line(reader, line, err))
            return false;
    } while (line->data && !hr_text_trim(*line).size);
    return true;
}

// Blank lines are part of the text, but never end a chunk, so those at the file's end change
// nothing.
static bool next_chunk(hr_record_reader *reader, hr_text_span *chunk, hr_error *err) {
    size_t wanted = reader->layout->chunk_bytes, kept = 0;
    hr_buf *out = &reader->joined;
    hr_buf_truncate(out, 0);
    reader->line = reader->text.line;
    for (bool whole = true; !kept || (whole && kept < wanted);) {
        hr_text_span line;
        size_t number = reader->text.line;
        if (!hr_text_take_line(&reader->text, wanted, &line, &whole, err))
            return blame_place(reader);
        if (!line.data)
            break;
        if (!hr_text_check_utf8(line.data, line.size, err)) {
            reader->line = number;
            return false;
        }
        hr_buf_append(out, line.data, line.size);
        hr_buf_append(out, "\n", whole);
        if (out->size > MAX_ROW_BYTES)
            return too_long(err);
        if (hr_text_trim(line).size)
            kept = out->size;
        else
            whole = true;
    }
    *chunk = (hr_text_span){kept ? out->data : NULL, kept};
    return hr_buf_check(out, err);
}

// A quoted cell may go on over further lines, which are joined with LF whatever the file has.
static bool finish_table_record(hr_record_reader *reader, hr_text_span *record, hr_error *err) {
    hr_buf *joined = &reader->joined;
    hr_buf_truncate(joined, 0);
    hr_buf_append(joined, record->data, record->size);
    while (!reader->table.complete) {
        hr_text_span line;
        if (!take_line(reader, &line, err))
            return false;
        if (!line.data)
            return hr_reject(err, "cell %zu opens a quote that is never closed",
                             reader->table.cells + 1);
        hr_buf_putc(joined, '\n');
        hr_buf_append(joined, line.data, line.size);
        if (joined->size > MAX_ROW_BYTES)
            return too_long(err);
        if (!hr_table_feed(&reader->table, line, err))
            return false;
    }
    *record = (hr_text_span){joined->data, joined->size};
    return hr_buf_check(joined, err);
}

// Files that were joined repeat their header. With one column, it could as well be a value.
static bool repeats_header(const hr_table *table, hr_text_span record) {
    return table->needed > 1 && record.size == table->header.size &&
           memcmp(record.data, table->header.data, record.size) == 0;
}

static bool next_table_record(hr_record_reader *reader, hr_text_span *record, hr_error *err) {
    const hr_table *table = &reader->layout->table;
    if (!reader->table.table)
        hr_table_reader_init(&reader->table, table);
    do {
        reader->quote_trouble = false;
        if (!next_line(reader, record, err))
            return false;
        if (!record->data)
            return true;
        bool ok = hr_table_feed(&reader->table, *record, err);
        reader->quote_trouble = !reader->table.complete;
        if (!ok || (!reader->table.complete && !finish_table_record(reader, record, err)))
            return false;
    } while (!reader->table.filled || repeats_header(table, *record));
    return !table->names || hr_table_check(&reader->table, err);
}

static bool peek(hr_record_reader *reader, size_t size, hr_text_span *ahead, hr_error *err) {
    return hr_text_peek(&reader->text, size, ahead, err) || blame_place(reader);
}

static bool ends_line(const char *at) {
    return at[0] == '\n' || (at[0] == '\r' && at[1] != '\n');
}

// Passes spaces, commas and byte order marks.
static bool find_value(hr_record_reader *reader, hr_text_span *ahead, hr_error *err) {
    while (peek(reader, 3, ahead, err)) {
        reader->line = reader->text.line;
        if (hr_text_starts_with(*ahead, "\xef\xbb\xbf")) {
            reader->text.at += 3;
        } else if (ahead->data[0] && strchr(" ,\t\r\n", ahead->data[0])) {
            reader->text.line += ends_line(ahead->data);
            reader->text.at++;
        } else {
            return true;
        }
    }
    return false;
}

// Only matches brackets. Where the text cannot be JSON it stops, and the parser says why.
static bool take_object(hr_record_reader *reader, hr_text_span *object, hr_error *err) {
    size_t size = 0, depth = 0, lines = 0;
    hr_text_span ahead;
    for (bool in_string = false, done = false; !done;) {
        if (size > MAX_ROW_BYTES)
            return too_long(err);
        if (!peek(reader, size + 2, &ahead, err))
            return false;
        size += strcspn(ahead.data + size, in_string ? "\"\\\r\n" : "\"{}[]\r\n");
        if (size + 2 > ahead.size && !reader->text.ended)
            continue;
        char c = ahead.data[size];
        lines += ends_line(ahead.data + size);
        size += c == '\\' && size + 1 < ahead.size ? 2 : size < ahead.size;
        in_string ^= c == '"';
        depth += c == '{' || c == '[';
        depth -= c == '}' || c == ']';
        done = !c || !depth || (in_string && (c == '\n' || c == '\r'));
    }
    *object = (hr_text_span){ahead.data, size};
    reader->text.at += size;
    reader->text.line += lines;
    return true;
}

static bool next_object(hr_record_reader *reader, hr_text_span *record, hr_error *err) {
    bool array = reader->layout->format == HR_FORMAT_JSON_ARRAY;
    hr_text_span ahead;
    *record = (hr_text_span){0};
    if (!find_value(reader, &ahead, err))
        return false;
    if (!ahead.size)
        return !array || hr_reject(err, "the file ends before the array's ], so it was cut short");
    if (array && ahead.data[0] == ']') {
        reader->text.at++;
        return find_value(reader, &ahead, err) &&
               (!ahead.size || hr_reject(err, "there is more after the array's ]; expected one "
                                              "array of rows, or a {...} object on each line"));
    }
    if (ahead.data[0] == '{')
        return take_object(reader, record, err);
    bool whole; // the start of what is no row is enough for the check to refuse it
    return hr_text_take_line(&reader->text, STRAY_BYTES, record, &whole, err) ||
           blame_place(reader);
}

bool hr_records_next(hr_record_reader *reader, hr_text_span *record, hr_error *err) {
    switch (reader->layout->format) {
    case HR_FORMAT_JSON_OBJECTS:
    case HR_FORMAT_JSON_ARRAY:
        return next_object(reader, record, err);
    case HR_FORMAT_TABLE:
        return next_table_record(reader, record, err);
    case HR_FORMAT_TEXT:
        return (reader->layout->chunk_bytes ? next_chunk : next_line)(reader, record, err);
    default:
        return next_line(reader, record, err);
    }
}

void hr_records_reset(hr_record_reader *reader) {
    hr_table_reader_free(&reader->table);
    reader->table = (hr_table_reader){0};
}

void hr_records_free(hr_record_reader *reader) {
    hr_records_reset(reader);
    hr_text_free(&reader->text);
    hr_buf_free(&reader->joined);
}

bool hr_record_check(const hr_row_layout *layout, hr_text_span record, hr_error *err) {
    if (layout->format == HR_FORMAT_TEXT && layout->chunk_bytes)
        return true; // each line was checked, so as to name the bad one
    if (layout->format == HR_FORMAT_TEXT || layout->format == HR_FORMAT_TABLE)
        return hr_text_check_utf8(record.data, record.size, err);
    return hr_json_row_check(record.data, record.size, layout->format == HR_FORMAT_JSON_LINES, err);
}

bool hr_record_parse(const hr_row_layout *layout, hr_text_span record, json_t **row,
                     hr_error *err) {
    if (layout->format == HR_FORMAT_TABLE)
        return hr_table_parse(&layout->table, record, row, err);
    if (layout->format != HR_FORMAT_TEXT)
        return hr_json_row_parse(record.data, record.size, layout->format == HR_FORMAT_JSON_LINES,
                                 row, err);
    *row = json_pack("{s:o}", "text", json_stringn_nocheck(record.data, record.size));
    return *row || hr_no_memory(err);
}
