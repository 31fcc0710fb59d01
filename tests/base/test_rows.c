#include "base/rows.h"
#include "base/values.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static hr_path path;

static bool open_bytes(hr_rows **rows, const char *text, size_t size) {
    path = hr_path_join(scratch_folder().text, "x.jsonl");
    FILE *file = fopen(path.text, "wb");
    require(file && fwrite(text, 1, size, file) == size && fclose(file) == 0);
    return hr_rows_open(rows, path.text, &test_error);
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
            hr_buf_printf(&text, "%*s", i == 3 ? 4040 + trial : 0, "");
            hr_json_append(&text, expected[i]);
            hr_buf_puts(&text, i + 1 < ROWS || trial % 2 ? end : "");
        }
        hr_rows *rows;
        assert_ok(open_bytes(&rows, text.data, text.size));
        assert_int_equal(hr_rows_count(rows), ROWS);
        for (size_t i = ROWS; i-- > 0;) {
            json_t *row;
            assert_ok(hr_rows_get(rows, i, &row, &test_error));
            require(json_equal(row, expected[i]));
            assert_int_equal(hr_rows_line(rows, i), lines[i]);
            json_decref(row);
            json_decref(expected[i]);
        }
        hr_rows_close(rows);
        hr_buf_free(&text);
    }
}

static void other_formats_are_named(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"[{\"a\": 1}]", "x.jsonl:1: ", "JSON array"},
        {"\n[\n {\"a\": 1}\n]", "x.jsonl:2: ", "JSON array"},
        {"\xef\xbb\xbfprompt,answer\r\nx,1\r\n", "x.jsonl:1: ", "CSV"},
        {"\"prompt\";\"answer\"\n", "x.jsonl:1: ", "CSV"},
        {"{\n  \"a\": 1\n}\n", "x.jsonl:1: ", "join its lines"},
        {"PAR1\x15", "x.jsonl:1: ", "Parquet"},
        {"\x1f\x8b\x08", "x.jsonl:1: ", "compressed"},
        {"\xff\xfe{", "x.jsonl:1: ", "UTF-16"},
        {"version https://git-lfs.github.com/spec/v1\n", "x.jsonl:1: ", "git lfs pull"},
        {"{}\n\n42\n", "x.jsonl:3: ", "found '42'"},
        {"{}\n{\"a\": 1},\n", "x.jsonl:2: ", "not valid JSON at column 9"},
        {"{}\n{\"a\": \"cut", "x.jsonl:2: ", "premature end"},
        {" \n\n", "x.jsonl", "has no rows"},
    };
    hr_rows *rows;
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_fails(open_bytes(&rows, cases[i][0], strlen(cases[i][0])), cases[i][1]);
        assert_fails(false, cases[i][2]);
        assert_fails(false, "expected JSON Lines");
        require(!rows && test_error.status == HR_BAD_INPUT);
    }
    assert_fails(open_bytes(&rows, "{\0}\0", 4), "UTF-16");
    assert_fails(open_bytes(&rows, "{}\n\0\0\0", 6), "x.jsonl:2: ");
    assert_fails(open_bytes(&rows, "{\"a\":\"\xe9\"}", 9), "byte 7 (0xe9) is not UTF-8");
}

static void refuses_what_is_not_a_file(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), missing = hr_path_join(folder.text, "x");
    hr_rows *rows;
    assert_fails(hr_rows_open(&rows, folder.text, &test_error), "is a folder");
    assert_fails(hr_rows_open(&rows, missing.text, &test_error), "x: No such file");
    require(mkfifo(missing.text, 0600) == 0);
    assert_fails(hr_rows_open(&rows, missing.text, &test_error), "is a pipe");
}

static void notices_a_changed_row(void **state) {
    (void)state;
    hr_rows *rows;
    json_t *row;
    assert_ok(open_bytes(&rows, "{\"a\":1}\n{\"a\":2}\n", 16));
    int fd = open(path.text, O_WRONLY | O_TRUNC);
    require(write(fd, "{\"a\":9}\n", 8) == 8 && close(fd) == 0);
    assert_fails(hr_rows_get(rows, 0, &row, &test_error), "x.jsonl:1: the file changed");
    assert_fails(hr_rows_get(rows, 1, &row, &test_error), "x.jsonl:2: the file changed");
    assert_fails(hr_rows_get(rows, 2, &row, &test_error), "has 2 rows");
    hr_rows_close(rows);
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
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(refuses_what_is_not_a_file),
        cmocka_unit_test(notices_a_changed_row),
        cmocka_unit_test(a_stream_is_read_no_further_than_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
