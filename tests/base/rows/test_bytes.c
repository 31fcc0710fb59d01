#include "base/random.h"
#include "base/rows/bytes.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE = 3 << 20, MEMBERS = 3, BLOCK = 4096, SEEKS = 200, SAMPLE = 9000 };

// Noise, with some stretches copied from before so that blocks need their window.
static char *make_data(hr_random *random) {
    char *data = malloc(SIZE);
    require(data);
    for (size_t at = 0; at < SIZE; at++)
        data[at] =
            (char)(at > 20000 && at % 64 < 8 ? data[at - 20000] : hr_random_between(random, 0, 99));
    return data;
}

static void write_members(const char *path, const char *data) {
    for (size_t at = 0; at < SIZE;) {
        gzFile file = gzopen(path, "ab6");
        for (size_t end = at + SIZE / MEMBERS; at < end; at += BLOCK)
            require(gzwrite(file, data + at, BLOCK) == BLOCK &&
                    gzflush(file, Z_PARTIAL_FLUSH) == Z_OK);
        require(gzclose(file) == Z_OK);
    }
}

static void expect_bytes(hr_byte_stream *stream, const char *expected, size_t size) {
    char out[SAMPLE];
    for (size_t got; size; expected += got, size -= got) {
        assert_ok(hr_bytes_read(stream, out, size < SAMPLE ? size : SAMPLE, &got, &test_error));
        require(got && memcmp(out, expected, got) == 0);
    }
}

// A span of one byte makes a small file outgrow its access points as a huge one does.
static void gzip_is_read_from_any_offset_after_its_points_were_thinned(void **state) {
    (void)state;
    hr_random random = {5};
    hr_path path = hr_path_join(scratch_folder().text, "x.gz");
    char *data = make_data(&random);
    write_members(path.text, data);
    hr_byte_file file;
    assert_ok(hr_byte_file_open(&file, path.text, &test_error));
    file.span = 1;
    hr_byte_stream survey = {.file = &file, .surveyed = &file}, stream = {.file = &file};
    expect_bytes(&survey, data, SIZE);
    require(file.span > 1 && file.count > 100 && file.window_bytes <= 12 << 20);
    for (int i = 0; i < SEEKS; i++) {
        size_t at = i < MEMBERS ? (size_t)(i + 1) * SIZE / MEMBERS - 100
                                : (size_t)hr_random_between(&random, 0, SIZE - 1);
        assert_ok(hr_bytes_seek(&stream, at, &test_error));
        require(stream.headless || at % (SIZE / MEMBERS) < (size_t)8 * BLOCK); // it used a point
        expect_bytes(&stream, data + at, SIZE - at < SAMPLE ? SIZE - at : SAMPLE);
    }
    hr_bytes_free(&survey);
    hr_bytes_free(&stream);
    hr_byte_file_close(&file);
    free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gzip_is_read_from_any_offset_after_its_points_were_thinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
