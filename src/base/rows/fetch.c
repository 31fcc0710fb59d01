// Reads rows by number: many in one sweep from the front of the file to its back.
#include "base/rows/index.h"

#include <stdlib.h>

enum { BATCH_BYTES = 12 << 20 };

typedef struct hr_row_slot {
    size_t number, asked_at;
    size_t start, size, line;
} row_slot;

static int by_number(const void *left, const void *right) {
    const row_slot *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static int as_asked(const void *left, const void *right) {
    const row_slot *a = left, *b = right;
    return (a->asked_at > b->asked_at) - (a->asked_at < b->asked_at);
}

static bool is_overfull(const hr_row_batch *batch) {
    return batch->count > 1 && batch->text.size > BATCH_BYTES;
}

// Reads the whole run that holds the row of slot *next, as the checksum covers all of it, and fills
// every slot that lies in it. The scan read the same text, so bad input now means a change.
static bool read_run(const hr_rows *rows, hr_record_reader *reader, hr_row_batch *batch,
                     size_t *next, hr_error *err) {
    size_t number = batch->slots[*next].number / rows->stride * rows->stride;
    size_t end = rows->count - number < rows->stride ? rows->count : number + rows->stride;
    const hr_row_run *run = &rows->runs[number / rows->stride];
    uint64_t checksum = 0;
    bool ok = hr_text_seek(&reader->text, run->start, err);
    for (hr_text_span record; ok && number < end; number++) {
        if (!(ok = hr_records_next(reader, &record, err)) || !record.data)
            break;
        checksum += hr_row_checksum(record, number);
        for (; *next < batch->count && batch->slots[*next].number == number; ++*next) {
            row_slot *slot = &batch->slots[*next];
            *slot = (row_slot){number, slot->asked_at, batch->text.size, record.size, reader->line};
            hr_buf_append(&batch->text, record.data, record.size);
        }
        if (is_overfull(batch))
            return true;
    }
    if (ok ? number < end || checksum != run->checksum : err->status == HR_BAD_INPUT)
        ok = hr_reject(err, "the file changed while it was in use; run the same command again");
    return ok || hr_fail_in(err, "%s:%zu", rows->path.text, run->start.line);
}

static bool sweep(const hr_rows *rows, const size_t *numbers, hr_row_batch *batch, hr_error *err) {
    hr_buf_truncate(&batch->text, 0);
    for (size_t i = 0; i < batch->count; i++) {
        if (numbers[i] >= rows->count)
            return hr_fail(err, "%s has %zu rows, so none at index %zu", rows->path.text,
                           rows->count, numbers[i]);
        batch->slots[i] = (row_slot){.number = numbers[i], .asked_at = i};
    }
    qsort(batch->slots, batch->count, sizeof *batch->slots, by_number);
    hr_record_reader reader = {.layout = &rows->layout, .text.bytes.file = &rows->file};
    bool ok = hr_text_set_encoding(&reader.text, rows->layout.encoding, err);
    for (size_t next = 0; ok && next < batch->count && !is_overfull(batch);)
        ok = read_run(rows, &reader, batch, &next, err);
    hr_records_free(&reader);
    qsort(batch->slots, batch->count, sizeof *batch->slots, as_asked);
    return ok && hr_buf_check(&batch->text, err);
}

bool hr_rows_fetch(const hr_rows *rows, const size_t *numbers, size_t count, hr_row_batch *batch,
                   hr_error *err) {
    size_t likely_to_fit = 1 + BATCH_BYTES / 4 * 3 / (1 + rows->record_bytes / rows->count);
    batch->count = count < likely_to_fit ? count : likely_to_fit;
    bool ok = hr_grow(&batch->slots, &batch->capacity, batch->count, sizeof *batch->slots) ||
              hr_no_memory(err);
    while (ok && (ok = sweep(rows, numbers, batch, err)) && is_overfull(batch))
        batch->count /= 2;
    if (!ok)
        batch->count = 0;
    return ok;
}

bool hr_rows_parse(const hr_rows *rows, const hr_row_batch *batch, size_t slot, json_t **row,
                   size_t *line, hr_error *err) {
    const row_slot *found = &batch->slots[slot];
    *line = found->line;
    hr_text_span record = {batch->text.data + found->start, found->size};
    return hr_record_parse(&rows->layout, record, row, err) ||
           hr_fail_in(err, "%s:%zu", rows->path.text, found->line);
}

void hr_row_batch_free(hr_row_batch *batch) {
    hr_buf_free(&batch->text);
    free(batch->slots);
    *batch = (hr_row_batch){0};
}
