#include "base/utf8.h"
#include "support/support.h"

#include <errno.h>
#include <string.h>

static void carries_status_and_context(void **state) {
    (void)state;
    hr_error err;
    assert_false(hr_fail(&err, "step %d", 3));
    assert_int_equal(err.status, HR_FAILURE);
    assert_false(hr_reject(&err, "bad %s", err.message));
    assert_false(hr_fail_in(&err, "%s:%d", "a.yaml", 7));
    assert_string_equal(err.message, "a.yaml:7: bad step 3");
    assert_int_equal(err.status, HR_BAD_INPUT);
}

static void explains_errno(void **state) {
    (void)state;
    errno = ENOENT;
    assert_fails(hr_reject_errno(&test_error, "cannot read x"), "cannot read x: No such file");
    assert_int_equal(test_error.status, HR_BAD_INPUT);
    errno = ENOSPC;
    assert_fails(hr_fail_errno(&test_error, "cannot write x"), "the disk is full; free some");
    assert_int_equal(test_error.status, HR_FAILURE);
}

static void cuts_a_long_message_between_characters(void **state) {
    (void)state;
    hr_buf text = {0};
    for (int i = 0; i < 1000; i++)
        hr_buf_puts(&text, "😀");
    hr_error err;
    hr_error_set(&err, HR_FAILURE, "%s", text.data);
    for (int i = 0; i < 5; i++) {
        size_t size = strlen(err.message);
        assert_in_range(size, sizeof err.message - 4, sizeof err.message - 1);
        assert_int_equal(hr_utf8_valid_prefix(err.message, size), size);
        hr_error_prefix(&err, "x");
    }
    hr_buf_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(carries_status_and_context),
        cmocka_unit_test(explains_errno),
        cmocka_unit_test(cuts_a_long_message_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
