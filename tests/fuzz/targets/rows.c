// A file's extension, and its bytes. With .gz in the extension they are gzipped first.
#include "base/rows.h"
#include "fuzz/fuzz.h"

#include <unistd.h>

static void read_all(const hr_rows *rows) {
    hr_row_batch batch = {0};
    // Backwards, so that each fetch seeks.
    for (size_t left = hr_rows_count(rows), fetches = 0; left > 0 && fetches < 4; fetches++) {
        size_t numbers[] = {left - 1, left / 2, 0}, line;
        assert_ok(hr_rows_fetch(rows, numbers, HR_COUNT(numbers), &batch, &test_error));
        for (size_t slot = 0; slot < batch.count; slot++) {
            json_t *row;
            // Opening has checked every row, so that no run ends on one hours later.
            assert_ok(hr_rows_parse(rows, &batch, slot, &row, &line, &test_error));
            require(json_is_object(row));
            json_decref(row);
        }
        left--;
    }
    hr_row_batch_free(&batch);
}

static void read_stream(fuzz_bytes bytes) {
    hr_row_reader reader = {.file = fmemopen((char *)bytes.data, bytes.size, "r"), .name = "input"};
    require(reader.file);
    for (json_t *row; fuzz_ok(hr_row_reader_next(&reader, &row, &test_error)) && row;)
        json_decref(row);
    hr_row_reader_free(&reader);
    fclose(reader.file);
}

static void run(fuzz_bytes input) {
    static unsigned files; // the index of a file is kept by its name
    const char *extension = fuzz_text(&input).data;
    hr_path path = hr_path_format(
        "%u.%.*s", files++, (int)strspn(extension, ".abcdefghijklmnopqrstuvwxyz") % 16, extension);
    if (strstr(path.text, ".gz"))
        fuzz_write_gzipped(path.text, input);
    else
        fuzz_write(path.text, input.data, input.size, 0);
    hr_rows *rows;
    if (fuzz_ok(hr_rows_open(&rows, path.text, input.size % 2 * 9, &test_error)))
        read_all(rows);
    hr_rows_close(rows);
    unlink(path.text);
    if (input.size)
        read_stream(input);
}

static void add_utf16(fuzz_list *seeds) {
    hr_buf *seed = fuzz_add(seeds);
    hr_buf_puts(seed, "csv" FUZZ_SEPARATOR "\xff\xfe");
    for (const char *at = "a;b\r\n1;\"x\ny\"\r\n"; *at; at++)
        hr_buf_append(seed, (char[]){*at, 0}, 2);
}

const fuzz_target fuzz_rows = {"rows", run, add_utf16, 800};
