#include "base/rows/table.h"

#include <string.h>

// UTF-8 has no such byte.
enum { NO_QUOTE = 0xff, CELL_GROWTH = 1 << 14, MAX_CELLS = 1 << 16 };

static int never(unsigned char c) {
    (void)c;
    return 0;
}

void hr_table_reader_init(hr_table_reader *reader, const hr_table *table) {
    *reader = (hr_table_reader){.table = table};
    csv_init(&reader->parser, CSV_STRICT);
    csv_set_blk_size(&reader->parser, CELL_GROWTH);
    csv_set_delim(&reader->parser, (unsigned char)table->delimiter);
    csv_set_quote(&reader->parser, table->unquoted ? NO_QUOTE : CSV_QUOTE);
    csv_set_space_func(&reader->parser, table->padded ? NULL : never);
}

void hr_table_reader_free(hr_table_reader *reader) {
    csv_free(&reader->parser);
}

static void end_cell(void *data, size_t size, void *context) {
    hr_table_reader *reader = context;
    size_t column = reader->cells++;
    if (reader->kept && column < MAX_CELLS)
        json_array_append_new(reader->kept, json_stringn_nocheck(size ? data : "", size));
    if (!hr_text_trim((hr_text_span){data, size}).size)
        return;
    reader->filled = true;
    // The first column may go unnamed, as pandas writes its row numbers there.
    if (column && !reader->unnamed &&
        !json_string_length(json_array_get(reader->table->names, column)))
        reader->unnamed = column + 1;
}

static void end_record(int terminator, void *context) {
    (void)terminator;
    ((hr_table_reader *)context)->complete = true;
}

// Strict mode catches a stray quote in a quoted cell, which would swallow the rows after it. It
// also refuses one in a bare cell (5" nails), which is harmless, so that one passes in lax mode.
static bool feed_bytes(hr_table_reader *reader, const char *data, size_t size, hr_error *err) {
    struct csv_parser *parser = &reader->parser;
    for (size_t at = 0;;) {
        at += csv_parse(parser, data + at, size - at, end_cell, end_record, reader);
        if (at == size)
            return true;
        if (csv_error(parser) != CSV_EPARSE)
            return hr_no_memory(err);
        if (parser->quoted)
            return hr_reject(err,
                             "cell %zu has text after its closing quote, or lacks that quote; "
                             "inside a quoted cell, write each quote twice (\"\")",
                             reader->cells + 1);
        csv_set_opts(parser, 0);
        at += csv_parse(parser, data + at, 1, end_cell, end_record, reader);
        csv_set_opts(parser, CSV_STRICT);
    }
}

bool hr_table_feed(hr_table_reader *reader, hr_text_span line, hr_error *err) {
    if (reader->complete) {
        reader->cells = reader->unnamed = 0;
        reader->complete = reader->filled = false;
    }
    return feed_bytes(reader, line.data, line.size, err) && feed_bytes(reader, "\n", 1, err) &&
           (reader->cells <= MAX_CELLS ||
            hr_reject(err,
                      "this row has %zu cells, but the most is %d; leave columns out, or check the "
                      "file's line ends",
                      reader->cells, MAX_CELLS));
}

bool hr_table_check(const hr_table_reader *reader, hr_error *err) {
    const hr_table *table = reader->table;
    size_t columns = json_array_size(table->names);
    if (reader->cells < table->needed || reader->unnamed > columns)
        return hr_reject(err, "this row has %zu cell%s, but the header on line %zu has %zu; %s",
                         reader->cells, reader->cells == 1 ? "" : "s", table->header_line, columns,
                         reader->cells < columns
                             ? "add the missing ones, or quote a cell that has a line break"
                             : "quote any cell that holds the separator, and remove any title "
                               "above the column names");
    return !reader->unnamed ||
           hr_reject(err,
                     "column %zu has a value, but no name in the header on line %zu; name it, and "
                     "remove any title above the column names",
                     reader->unnamed, table->header_line);
}

static bool split(const hr_table *table, hr_text_span record, json_t **cells, hr_error *err) {
    hr_table_reader reader;
    hr_table_reader_init(&reader, table);
    *cells = reader.kept = json_array();
    bool ok = hr_table_feed(&reader, record, err) &&
              (json_array_size(*cells) == reader.cells || hr_no_memory(err));
    hr_table_reader_free(&reader);
    return ok;
}

static bool add_name(hr_table *table, const json_t *cell, json_t *seen, hr_error *err) {
    hr_text_span text =
        hr_text_trim((hr_text_span){json_string_value(cell), json_string_length(cell)});
    json_t *name = json_stringn_nocheck(text.data, text.size);
    if (json_array_append_new(table->names, name) != 0)
        return hr_no_memory(err);
    if (!text.size)
        return true;
    table->needed = json_array_size(table->names);
    if (json_object_get(seen, json_string_value(name)))
        return hr_reject(err,
                         "two columns are named '%.200s'; the first row must give each column a "
                         "name of its own",
                         json_string_value(name));
    return json_object_set(seen, json_string_value(name), name) == 0 || hr_no_memory(err);
}

bool hr_table_set_header(hr_table *table, hr_text_span record, size_t line, hr_error *err) {
    json_t *cells = NULL, *seen = json_object();
    hr_table_free(table);
    table->names = json_array();
    table->header_line = line;
    hr_buf_append(&table->header, record.data, record.size);
    bool ok = hr_buf_check(&table->header, err) &&
              hr_text_check_utf8(record.data, record.size, err) &&
              split(table, record, &cells, err);
    for (size_t i = 0; ok && i < json_array_size(cells); i++)
        ok = add_name(table, json_array_get(cells, i), seen, err);
    json_decref(cells);
    json_decref(seen);
    return ok;
}

void hr_table_free(hr_table *table) {
    json_decref(table->names);
    table->names = NULL;
    hr_buf_free(&table->header);
}

bool hr_table_parse(const hr_table *table, hr_text_span record, json_t **row, hr_error *err) {
    json_t *cells;
    *row = json_object();
    bool ok = split(table, record, &cells, err);
    for (size_t i = 0; ok && i < table->needed; i++) {
        const char *name = json_string_value(json_array_get(table->names, i));
        ok = !name[0] || json_object_set(*row, name, json_array_get(cells, i)) == 0 ||
             hr_no_memory(err);
    }
    json_decref(cells);
    if (!ok) {
        json_decref(*row);
        *row = NULL;
    }
    return ok;
}
