#include "base/password.h"
#include "base/random.h"
#include "support/support.h"

#include <string.h>

static void drops_only_passwords(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"redis://:pw@host:1/2", "redis://host:1/2"},
        {"at valkey://me:p@/#?:w@host, then", "at valkey://me:@host, then"},
        {"redis://pw@host:1/2", "redis://host:1/2"},
        {"redis://me:@host"},
        {"redis://[::1]:6379"},
        {"redis://:${UNSET:-pw}@host", "redis://host"},
        {"redis://${SECRET}@host"},
        {"https://me@host"},
        {"['http://a:b@c','ws://d:e@f/g@h']", "['http://a@c','ws://d@f/g@h']"},
        {"https://me:p/w@host", "https://me@host"},
        {"redis://:pw@[::1]:6379", "redis://[::1]:6379"},
        {"https://host:8080/@me?at=a:b@c"},
        {"https://host:${PORT}/@me"},
        {"https://host/a:b@c"},
        {"http://[::1]:80/@me"},
        {"redis://host:6379: no answer for me@there"},
        {"redis://me:${SECRET}@host"},
        {"write redis://:PASSWORD@HOST"},
        {"://"}};
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_path text = hr_path_format("%s", cases[i][0]);
        hr_drop_passwords(text.text);
        assert_string_equal(text.text, cases[i][cases[i][1] != NULL]);
    }
}

static void a_stores_password_may_have_any_character(void **state) {
    (void)state;
    static const char letters[] = "a1 :/@#?%[]='\"\\$";
    hr_random random = {1};
    for (int trial = 0; trial < 5000; trial++) {
        char password[12] = "";
        for (int64_t i = hr_random_between(&random, 0, sizeof password - 1); i-- > 0;)
            password[i] = letters[hr_random_between(&random, 0, sizeof letters - 2)];
        hr_path value = hr_path_format("store=redis://me:%s@host:1/2", password);
        hr_drop_passwords_of_value(value.text);
        assert_string_equal(value.text, "store=redis://me:@host:1/2");
        value = hr_path_format("store=redis://%s@host:1/2", password);
        hr_drop_passwords_of_value(value.text);
        if (!strchr(password, ':'))
            assert_string_equal(value.text, "store=redis://host:1/2");
    }
}

static void errors_have_none(void **state) {
    (void)state;
    hr_error_set(&test_error, HR_FAILURE, "cannot start %s", "tool --db postgres://me:pw@db");
    assert_string_equal(test_error.message, "cannot start tool --db postgres://me@db");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drops_only_passwords),
        cmocka_unit_test(a_stores_password_may_have_any_character),
        cmocka_unit_test(errors_have_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
