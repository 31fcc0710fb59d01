#include "base/staging.h"
#include "support/support.h"

#include <stdio.h>
#include <unistd.h>

static hr_path folder;

static hr_path at(const char *name) {
    return hr_path_join(folder.text, name);
}

static void assert_holds(const char *name, const char *expected) {
    hr_buf text = {0};
    assert_ok(hr_file_read(at(name).text, &text, &test_error));
    assert_string_equal(hr_buf_text(&text), expected);
    hr_buf_free(&text);
}

static int stage(void **state) {
    (void)state;
    folder = scratch_folder();
    hr_staging_clear();
    assert_ok(hr_folder_make(at("run/own").text, &test_error));
    hr_staging_add(at("run").text, at("run/own").text);
    return 0;
}

static void changes_work_as_ever(void **state) {
    (void)state;
    assert_ok(hr_folder_make(at("run/a/b").text, &test_error));
    assert_ok(hr_file_write(at("run/a/b/file").text, "one", 3, &test_error));
    assert_fails(hr_folder_make(at("run/a/b/file").text, &test_error), "cannot make");
    assert_fails(hr_rename_durably(at("run/a").text, at("run/no/c").text, &test_error), "rename");
    assert_ok(hr_rename_durably(at("run/a").text, at("run/c").text, &test_error));
    assert_holds("run/c/b/file", "one");
    for (int time = 0; time < 2; time++)
        assert_ok(hr_remove_tree(at("run/c").text, &test_error));
    require(!hr_folder_exists(at("run/c").text));
}

static void nothing_changes_once_the_staging_folder_is_gone(void **state) {
    (void)state;
    hr_path file = at("run/file");
    int held;
    hr_file_writer begun;
    assert_ok(hr_file_write_and_hold(file.text, "old", 3, &held, &test_error));
    assert_ok(hr_file_begin(&begun, file.text, &test_error));
    assert_ok(hr_file_write(at("runner").text, "new", 3, &test_error));

    // As a successor would.
    require(rename(at("run/own").text, at("taken").text) == 0);
    require(rename(at("runner").text, file.text) == 0);

    require(hr_write_all(held, "more", 4) && close(held) == 0);
    hr_file_append(&begun, "late", 4);
    require(!hr_file_finish(&begun, &test_error));
    require(!hr_file_write(file.text, "late", 4, &test_error));
    require(!hr_remove_tree(file.text, &test_error));
    require(!hr_rename_durably(file.text, at("run/moved").text, &test_error));
    require(!hr_folder_make(at("run/more").text, &test_error));
    assert_holds("run/file", "new");
    require(unlink(file.text) == 0 && rmdir(at("run").text) == 0);
    require(!hr_folder_make(at("run/rated").text, &test_error));
    assert_ok(hr_file_write(at("runner").text, "free", 4, &test_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(changes_work_as_ever, stage),
        cmocka_unit_test_setup(nothing_changes_once_the_staging_folder_is_gone, stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
