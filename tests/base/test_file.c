#include "base/file.h"
#include "base/random.h"
#include "support/support.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_holds(const char *path, const char *expected) {
    hr_buf text = {0};
    assert_ok(hr_file_read(path, &text, &test_error));
    assert_string_equal(text.data, expected);
    hr_buf_free(&text);
}

static void joins_and_splits_paths(void **state) {
    (void)state;
    static const char *const cases[][4] = {{"a", "b", "a/b", "a"}, {"a/", "b/", "a/b/", "a"},
                                           {".", "b", "b", "."},   {"", "b", "b", "."},
                                           {"a", "/b", "/b", "/"}, {"/", "b", "/b", "/"}};
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_path path = hr_path_join(cases[i][0], cases[i][1]), parent = hr_path_parent(path.text);
        assert_string_equal(path.text, cases[i][2]);
        assert_string_equal(parent.text, cases[i][3]);
    }
}

static void makes_and_removes_folders(void **state) {
    (void)state;
    hr_path root = scratch_folder(), outside = scratch_folder();
    hr_path deep = hr_path_join(root.text, "a/b/../c/"), kept = hr_path_join(outside.text, "kept");
    assert_ok(hr_folder_make(deep.text, &test_error) && hr_folder_make(deep.text, &test_error));
    require(hr_folder_exists(deep.text) && !hr_file_exists(deep.text));
    assert_ok(hr_file_write(kept.text, "x", 1, &test_error));
    assert_fails(hr_folder_make(kept.text, &test_error), "cannot make the folder");
    assert_fails(hr_folder_make(hr_path_join(kept.text, "x").text, &test_error), "Not a directory");

    require(symlink(outside.text, hr_path_join(deep.text, "link").text) == 0);
    assert_ok(hr_remove_tree(root.text, &test_error) && hr_remove_tree(root.text, &test_error));
    require(!hr_folder_exists(root.text) && hr_file_exists(kept.text));
}

static void a_path_that_is_too_long_makes_nothing(void **state) {
    (void)state;
    hr_path root = scratch_folder(), path = root;
    for (int i = 0; i < PATH_MAX / 2; i++)
        path = hr_path_join(path.text, "a");
    assert_false(hr_folder_make(path.text, &test_error));
    assert_false(hr_folder_exists(hr_path_join(root.text, "a").text));
}

static void a_file_changes_only_when_finished(void **state) {
    (void)state;
    hr_path path = hr_path_join(scratch_folder().text, "file");
    assert_ok(hr_file_write(path.text, "old", 3, &test_error));
    hr_file_writer writer;
    assert_ok(hr_file_begin(&writer, path.text, &test_error));
    hr_file_append(&writer, "ne", 2);
    hr_file_append(&writer, "w!", 2);
    assert_holds(path.text, "old");
    assert_ok(hr_file_finish(&writer, &test_error));
    assert_holds(path.text, "new!");
    assert_false(hr_file_exists(writer.partial.text));
}

static void a_failed_write_keeps_the_old_file(void **state) {
    (void)state;
    hr_path path = hr_path_join(scratch_folder().text, "file");
    assert_ok(hr_file_write(path.text, "old", 3, &test_error));
    struct rlimit limit;
    require(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    signal(SIGXFSZ, SIG_IGN);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max}) == 0);
    bool written = hr_file_write(path.text, "too long", 8, &test_error);
    require(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    assert_fails(written, "file: File too large");
    assert_holds(path.text, "old");
    assert_false(hr_file_exists(hr_path_format("%s.partial", path.text).text));
}

static void reads_and_maps_what_was_written(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 65535, 65536, 200001};
    hr_path path = hr_path_join(scratch_folder().text, "file");
    hr_random random = {2};
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        hr_buf bytes = {0}, back = {0};
        while (bytes.size < sizes[i])
            hr_buf_putc(&bytes, (char)hr_random_next(&random));
        hr_mapping mapping;
        assert_ok(hr_file_write(path.text, bytes.data, bytes.size, &test_error));
        assert_ok(hr_file_read(path.text, &back, &test_error));
        assert_ok(hr_file_map(path.text, &mapping, &test_error));
        hr_file_release_pages(&mapping);
        require(back.size == sizes[i] && mapping.size == sizes[i]);
        assert_memory_equal(back.data, bytes.data, sizes[i]);
        assert_memory_equal(mapping.data, bytes.data, sizes[i]);
        hr_file_unmap(&mapping);
        hr_buf_free(&bytes);
        hr_buf_free(&back);
    }
}

static void refuses_what_is_not_a_file(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), path = hr_path_join(folder.text, "x");
    hr_buf text = {0};
    hr_mapping mapping;
    assert_fails(hr_file_read(path.text, &text, &test_error), "x: No such file");
    assert_fails(hr_file_read(folder.text, &text, &test_error), "Is a directory");
    assert_fails(hr_file_map(folder.text, &mapping, &test_error), "it is a folder");
    assert_int_equal(test_error.status, HR_BAD_INPUT);
    require(mkfifo(path.text, 0600) == 0);
    assert_fails(hr_file_map(path.text, &mapping, &test_error), "it is a pipe");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joins_and_splits_paths),
        cmocka_unit_test(makes_and_removes_folders),
        cmocka_unit_test(a_path_that_is_too_long_makes_nothing),
        cmocka_unit_test(a_file_changes_only_when_finished),
        cmocka_unit_test(a_failed_write_keeps_the_old_file),
        cmocka_unit_test(reads_and_maps_what_was_written),
        cmocka_unit_test(refuses_what_is_not_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
