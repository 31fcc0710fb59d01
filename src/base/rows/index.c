#include "base/rows/index.h"

#include "base/clock.h"
#include "base/log.h"

#include <xxhash.h>

enum { MAX_RUNS = 1 << 18, PROGRESS_BYTES = 4 << 20, QUIET_SECONDS = 1, LOG_SECONDS = 10 };

typedef struct {
    double started, shown;
    uint64_t next_offset;
} progress;

uint64_t hr_row_checksum(hr_text_span record, size_t number) {
    return XXH3_64bits_withSeed(record.data, record.size, number);
}

static void merge_runs(hr_rows *rows) {
    rows->run_count /= 2;
    rows->stride *= 2;
    for (size_t i = 0; i < rows->run_count; i++) {
        const hr_row_run *pair = &rows->runs[2 * i];
        rows->runs[i] = (hr_row_run){pair[0].start, pair[0].checksum + pair[1].checksum};
    }
}

static bool add_row(hr_rows *rows, hr_text_place start, hr_text_span record, hr_error *err) {
    if (rows->count == rows->run_count * rows->stride) {
        if (rows->run_count == MAX_RUNS)
            merge_runs(rows);
        if (!hr_grow(&rows->runs, &rows->run_capacity, rows->run_count + 1, sizeof *rows->runs))
            return hr_no_memory(err);
        rows->runs[rows->run_count++] = (hr_row_run){start, 0};
    }
    rows->runs[rows->run_count - 1].checksum += hr_row_checksum(record, rows->count++);
    rows->record_bytes += record.size;
    return true;
}

static void show_progress(progress *state, const hr_rows *rows, const hr_byte_stream *bytes) {
    if (bytes->offset < state->next_offset)
        return;
    state->next_offset = bytes->offset + PROGRESS_BYTES;
    double now = hr_now(), spent = now - state->started;
    bool live = hr_log_is_live();
    if (spent < QUIET_SECONDS || (state->shown && now - state->shown < (live ? 0.2 : LOG_SECONDS)))
        return;
    state->shown = now;
    double share = (double)bytes->stored / (double)rows->info.st_size;
    hr_path line = hr_path_format("checking %.0f%%  %.0f s left  %zu rows  %s", 100 * share,
                                  spent / share - spent, rows->count, rows->path.text);
    if (live)
        hr_log_status(line.text);
    else
        hr_log("%s", line.text);
}

static bool read_header(hr_rows *rows, hr_record_reader *reader, hr_error *err) {
    hr_text_span record;
    return rows->layout.format != HR_FORMAT_TABLE ||
           (hr_records_next(reader, &record, err) &&
            (!record.data || hr_table_set_header(&rows->layout.table, record, reader->line, err)));
}

static bool read_rows(hr_rows *rows, hr_record_reader *reader, hr_error *err) {
    progress state = {.started = hr_now()};
    rows->count = rows->run_count = rows->record_bytes = 0;
    rows->stride = 1;
    bool ok = read_header(rows, reader, err);
    while (ok) {
        hr_text_place start = hr_text_tell(&reader->text);
        hr_text_span record;
        if (!(ok = hr_records_next(reader, &record, err)) || !record.data)
            break;
        ok = hr_record_check(&rows->layout, record, err) && add_row(rows, start, record, err);
        show_progress(&state, rows, &reader->text.bytes);
    }
    if (state.shown)
        hr_log_status("");
    if (state.shown && ok)
        hr_log("checked %zu rows of %s in %.1f s", rows->count, rows->path.text,
               hr_now() - state.started);
    return ok || hr_fail_in(err, "%s:%zu", rows->path.text, reader->line);
}

// Some programs quote the cells of TSV, and others write a cell that starts with a quote as it is.
// If the second reading fails too, `err` stays as the first left it.
static bool read_rows_unquoted(hr_rows *rows, hr_record_reader *reader, hr_text_place start) {
    hr_table *table = &rows->layout.table;
    if (table->delimiter != '\t' || !reader->quote_trouble)
        return false;
    size_t line = reader->line;
    table->unquoted = true;
    hr_table_free(table);
    hr_records_reset(reader);
    hr_error second;
    if (!hr_text_seek(&reader->text, start, &second) || !read_rows(rows, reader, &second))
        return false;
    hr_log("%s:%zu: this quote does not enclose a cell, so all the file's quotes are read as text",
           rows->path.text, line);
    return true;
}

// {"data": [...]} and pandas' default, an object of columns, would pass for a single row.
static bool check_count(const hr_rows *rows, hr_error *err) {
    const hr_row_layout *layout = &rows->layout;
    if (rows->count == 1 && layout->named_json && layout->format < HR_FORMAT_JSON_ARRAY)
        return hr_reject(err,
                         "%s holds one object, not a list of rows. If the rows are under a key, "
                         "take them out with `jq .KEY`; from pandas, write orient=\"records\"; if "
                         "it is the only row, put it in [ ]",
                         rows->path.text);
    return rows->count || hr_reject(err, "%s has no rows%s", rows->path.text,
                                    layout->table.names ? " below its header" : "");
}

bool hr_rows_scan(hr_rows *rows, hr_error *err) {
    hr_record_reader reader = {
        .layout = &rows->layout,
        .text = {.bytes = {.file = &rows->file, .surveyed = &rows->file}, .line = 1}};
    bool ok = hr_layout_detect(&rows->layout, &reader.text, rows->path.text, err);
    hr_text_place start = hr_text_tell(&reader.text);
    ok = ok && (read_rows(rows, &reader, err) || read_rows_unquoted(rows, &reader, start));
    hr_records_free(&reader);
    return ok && check_count(rows, err);
}
