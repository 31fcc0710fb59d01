#include "base/rows.h"
#include "base/rows/cell.h"
#include "base/rows/json_row.h"
#include "base/rows/order.h"
#include "base/values.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static hr_path path;

static bool open_bytes(hr_rows **rows, const char *text, size_t size) {
    path = hr_path_join(scratch_folder().text, "x.jsonl");
    FILE *file = fopen(path.text, "wb");
    require(file && fwrite(text, 1, size, file) == size && fclose(file) == 0);
    return hr_rows_open(rows, path.text, 0, &test_error);
}

static bool get(const hr_rows *rows, size_t number, json_t **row, size_t *line) {
    hr_row_batch batch = {0};
    bool ok = hr_rows_fetch(rows, &number, 1, &batch, &test_error) &&
              hr_rows_parse(rows, &batch, 0, row, line, &test_error);
    hr_row_batch_free(&batch);
    return ok;
}

static void write_at(const char *text, int flags) {
    int fd = open(path.text, O_WRONLY | flags);
    require(hr_write_all(fd, text, strlen(text)) && close(fd) == 0);
}

static void random_files_give_their_rows_and_lines(void **state) {
    (void)state;
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    enum { ROWS = 8 };
    hr_random random = {8};
    for (int trial = 0; trial < 120; trial++) {
        const char *end = line_ends[trial % 3];
        json_t *expected[ROWS];
        size_t lines[ROWS], line = 1;
        hr_buf text = {0};
        for (size_t i = 0; i < ROWS; i++) {
            hr_buf_puts(&text, hr_random_between(&random, 0, 3) ? "" : "\xef\xbb\xbf");
            for (; hr_random_between(&random, 0, 2) == 0; line++)
                hr_buf_printf(&text, "%s%s", line % 2 ? " \t" : "", end);
            expected[i] = json_pack("{so}", "v", random_value(&random, 2));
            lines[i] = line++;
            hr_buf_printf(&text, "%*s", i == 3 ? 65400 + trial : 0, "");
            hr_json_append(&text, expected[i]);
            hr_buf_puts(&text, i + 1 < ROWS || trial % 2 ? end : "");
        }
        hr_rows *rows;
        assert_ok(open_bytes(&rows, text.data, text.size));
        assert_int_equal(hr_rows_count(rows), ROWS);
        for (size_t i = ROWS; i-- > 0;) {
            json_t *row;
            assert_ok(get(rows, i, &row, &line));
            require(json_equal(row, expected[i]));
            assert_int_equal(line, lines[i]);
            json_decref(row);
            json_decref(expected[i]);
        }
        hr_rows_close(rows);
        hr_buf_free(&text);
    }
}

static void a_stream_names_other_formats(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"[{\"a\": 1}]", "in:1: ", "JSON array"},
        {"\n[\n {\"a\": 1}\n]", "in:2: ", "JSON array"},
        {"\xef\xbb\xbfprompt,answer\r\nx,1\r\n", "in:1: ", "CSV"},
        {"{\n  \"a\": 1\n}\n", "in:1: ", "join its lines"},
        {"PAR1\x15", "in:1: ", "Parquet"},
        {"\x1f\x8b\x08", "in:1: ", "compressed"},
        {"\xff\xfe{", "in:1: ", "UTF-16"},
        {"version https://git-lfs.github.com/spec/v1\n", "in:1: ", "git lfs pull"},
        {"\n\n42\n", "in:3: ", "found '42'"},
        {"{\"a\": 1},\n", "in:1: ", "not valid JSON at column 9"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_row_reader reader = {.file = fmemopen((char *)cases[i][0], strlen(cases[i][0]), "r"),
                                .name = "in"};
        json_t *row;
        assert_fails(hr_row_reader_next(&reader, &row, &test_error), cases[i][1]);
        assert_fails(false, cases[i][2]);
        assert_fails(false, "expected JSON Lines");
        require(test_error.status == HR_BAD_INPUT);
        hr_row_reader_free(&reader);
        fclose(reader.file);
    }
}

// Or a row would pass the scan and then fail in the middle of a run.
static void the_quick_check_agrees_with_the_parser(void **state) {
    (void)state;
    static const char *const pieces[] = {"{",       "}",
                                         "[",       "]",
                                         ",",       ":",
                                         "\"",      "\\",
                                         "0",       "-",
                                         ".",       "e",
                                         "E+",      " ",
                                         "\t",      "\\u0000",
                                         "\\ud83d", "\\u12",
                                         "\xe9",    "\xc3\xa9",
                                         "\1",      "true",
                                         "null",    "NaN",
                                         "1e99999", "99999999999999999999",
                                         ""};
    hr_random random = {3};
    size_t accepted = 0;
    enum { TRIALS = 20000 };
    for (int trial = 0; trial < TRIALS; trial++) {
        json_t *value = json_pack("{so}", "key", random_value(&random, 2)), *row;
        hr_buf text = {0}, edited = {0};
        hr_json_append(&text, value);
        size_t at = (size_t)hr_random_between(&random, 0, (int64_t)text.size - 1);
        hr_buf_append(&edited, text.data, at);
        hr_buf_puts(&edited, pieces[hr_random_between(&random, 0, HR_COUNT(pieces) - 1)]);
        hr_buf_puts(&edited, trial % 7 ? text.data + at + trial % 2 : "");
        bool parsed = hr_json_row_parse(edited.data, edited.size, true, &row, &test_error);
        if (hr_json_row_check(edited.data, edited.size, true, &test_error) != parsed)
            fail_at(__FILE__, __LINE__, "they differ on %s", edited.data);
        accepted += parsed;
        json_decref(row);
        json_decref(value);
        hr_buf_free(&text);
        hr_buf_free(&edited);
    }
    require(accepted > TRIALS / 20 && accepted < TRIALS / 2);
}

static void refuses_what_is_not_a_file(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), missing = hr_path_join(folder.text, "x");
    hr_rows *rows;
    assert_fails(hr_rows_open(&rows, folder.text, 0, &test_error), "is a folder");
    assert_fails(hr_rows_open(&rows, missing.text, 0, &test_error), "x: No such file");
    require(mkfifo(missing.text, 0600) == 0);
    assert_fails(hr_rows_open(&rows, missing.text, 0, &test_error), "is a pipe");
}

static void notices_a_changed_row_but_not_added_ones(void **state) {
    (void)state;
    hr_rows *rows;
    json_t *row;
    size_t line;
    assert_ok(open_bytes(&rows, "{\"a\":1}\n{\"a\":2}\n", 16));
    write_at("{\"a\":3}\n", O_APPEND);
    assert_ok(get(rows, 1, &row, &line));
    json_decref(row);
    write_at("{\"a\":9}\n", O_TRUNC);
    assert_fails(get(rows, 0, &row, &line), "x.jsonl:1: the file changed");
    assert_fails(get(rows, 1, &row, &line), "x.jsonl:2: the file changed");
    assert_fails(get(rows, 2, &row, &line), "has 2 rows");
    hr_rows_close(rows);
}

static void a_file_is_scanned_again_only_if_it_changed_while_unused(void **state) {
    (void)state;
    hr_rows *first, *second;
    assert_ok(open_bytes(&first, "{}\n", 3));
    hr_rows_close(first);
    assert_ok(hr_rows_open(&second, path.text, 100, &test_error));
    require(second == first);
    write_at("{}\n", O_APPEND);
    assert_ok(hr_rows_open(&first, path.text, 0, &test_error));
    require(second == first);
    hr_rows_close(first);
    hr_rows_close(second);
    assert_ok(hr_rows_open(&first, path.text, 0, &test_error));
    assert_int_equal(hr_rows_count(first), 2);
    hr_rows_close(first);
}

static void a_batch_of_long_rows_is_cut_short(void **state) {
    (void)state;
    enum { LONG_ROWS = 4, LONG_BYTES = 5 << 20 };
    hr_buf text = {0};
    for (int i = 0; i < 100; i++) {
        size_t size = i < LONG_ROWS ? LONG_BYTES : 1;
        hr_buf_printf(&text, "{\"i\":%d}", i);
        memset(hr_buf_extend(&text, size), ' ', size);
        hr_buf_putc(&text, '\n');
    }
    hr_rows *rows;
    assert_ok(open_bytes(&rows, text.data, text.size));
    hr_row_batch batch = {0};
    assert_ok(hr_rows_fetch(rows, (size_t[]){3, 1, 2, 0}, LONG_ROWS, &batch, &test_error));
    assert_int_equal(batch.count, 2);
    json_t *row;
    size_t line;
    assert_ok(hr_rows_parse(rows, &batch, 1, &row, &line, &test_error));
    assert_json(row, "{'i':1}");
    json_decref(row);
    hr_row_batch_free(&batch);
    hr_rows_close(rows);
    hr_buf_free(&text);
}

static void an_order_has_each_row_once_and_a_window_spans_the_file(void **state) {
    (void)state;
    static const size_t counts[] = {
        1, 2, 1000, HR_FULL_SHUFFLE_ROWS, HR_FULL_SHUFFLE_ROWS + 1, 5 * HR_WINDOW_ROWS, 300007};
    for (size_t k = 0; k < HR_COUNT(counts); k++) {
        size_t count = counts[k], neighbours = 0, last = 0;
        unsigned tenths = 0;
        hr_row_order order;
        bool *seen = calloc(count, sizeof *seen);
        assert_ok(hr_row_order_init(&order, count, &test_error) && seen);
        for (size_t position = 0; position < count; position++) {
            size_t row = hr_row_order_at(&order, k, position);
            require(row < count && !seen[row]);
            seen[row] = true;
            neighbours += row == last + 1;
            tenths |= position < 300 ? 1U << (row * 10 / count) : 0;
            last = row;
        }
        require(count < 1000 || (tenths == 0x3ff && neighbours < 30));
        require(count < 1000 || hr_row_order_at(&order, 99, count - 1) != last);
        hr_row_order_at(&order, k, 0);
        assert_int_equal(hr_row_order_at(&order, k, count - 1), last);
        hr_row_order_free(&order);
        free(seen);
    }
}

static void cells_give_the_lists_that_they_hold(void **state) {
    (void)state;
    json_t *row =
        json_pack("{ss,ss,ss,ss,ss,ss}", "ids", "[1, 2]", "tools", " ", "cut", "[1,", "prompt",
                  "[{\"role\": \"user\"}]", "answer", "[1, 2]", "printed", "[{'role': 'user'}]");
    assert_ok(hr_cell_decode(row, "ids", &test_error) && hr_cell_decode(row, "ids", &test_error));
    assert_ok(hr_cell_decode(row, "tools", &test_error));
    assert_ok(hr_cell_decode_messages(row, "prompt", &test_error));
    assert_ok(hr_cell_decode_messages(row, "answer", &test_error));
    assert_fails(hr_cell_decode(row, "cut", &test_error), "`cut` is not valid JSON");
    assert_fails(hr_cell_decode_messages(row, "printed", &test_error), "json.dumps");
    json_object_del(row, "printed");
    assert_json(row, "{'ids':[1,2],'cut':'[1,','prompt':[{'role':'user'}],'answer':'[1, 2]'}");
    json_decref(row);
}

// The pipe does not block, so a read beyond the row would be an error.
static void a_stream_is_read_no_further_than_its_row(void **state) {
    (void)state;
    int ends[2];
    require(pipe2(ends, O_NONBLOCK) == 0);
    hr_row_reader reader = {.file = fdopen(ends[0], "r"), .name = "standard input"};
    json_t *row;
    require(write(ends[1], "{\"a\":1}\r", 8) == 8);
    assert_ok(hr_row_reader_next(&reader, &row, &test_error));
    assert_json(row, "{'a':1}");
    assert_string_equal(reader.text.data, "{\"a\":1}");
    json_decref(row);
    require(write(ends[1], "\noops\n", 6) == 6 && close(ends[1]) == 0);
    assert_fails(hr_row_reader_next(&reader, &row, &test_error), "standard input:2: ");
    assert_ok(hr_row_reader_next(&reader, &row, &test_error));
    assert_null(row);
    hr_row_reader_free(&reader);
    fclose(reader.file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_files_give_their_rows_and_lines),
        cmocka_unit_test(a_stream_names_other_formats),
        cmocka_unit_test(the_quick_check_agrees_with_the_parser),
        cmocka_unit_test(refuses_what_is_not_a_file),
        cmocka_unit_test(notices_a_changed_row_but_not_added_ones),
        cmocka_unit_test(a_file_is_scanned_again_only_if_it_changed_while_unused),
        cmocka_unit_test(a_batch_of_long_rows_is_cut_short),
        cmocka_unit_test(an_order_has_each_row_once_and_a_window_spans_the_file),
        cmocka_unit_test(cells_give_the_lists_that_they_hold),

        cmocka_unit_test(a_stream_is_read_no_further_than_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
