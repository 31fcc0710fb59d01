#include "base/size.h"
#include "support/support.h"

static void sizes_are_read_as_people_write_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        {"10GB", 10000000000}, {"10 gb", 10000000000},
        {"10G", 10000000000},  {"1.5GiB", 1610612736},
        {"512Mi", 536870912},  {"2 kB", 2000},
        {".5T", 500000000000}, {"100B", 100},
        {"1e9", 1000000000},   {"250000", 250000},
        {"Auto", 0},           {"0", INT64_MAX},
        {"0GB", INT64_MAX},    {"off", INT64_MAX},
        {"1e30GB", INT64_MAX},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        int64_t bytes;
        require(hr_parse_size(cases[i].text, &bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void what_is_unclear_is_refused(void **state) {
    (void)state;
    static const char *const texts[] = {"",    "10",   "GB",     "-1GB", "1,5GB", "10 GBs",
                                        "50%", "nanG", "0x10GB", "0.1B", "0 eggs"};
    for (size_t i = 0; i < HR_COUNT(texts); i++) {
        int64_t bytes;
        require(!hr_parse_size(texts[i], &bytes));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(what_is_unclear_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
