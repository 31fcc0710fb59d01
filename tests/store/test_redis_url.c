#include "base/random.h"
#include "store/redis/url.h"
#include "support/support.h"

#include <string.h>

static void urls_are_taken_apart(void **state) {
    (void)state;
    const struct {
        const char *text;
        hr_redis_url want;
    } cases[] = {
        {"redis://host", {"", "", "host", 6379, 0}},
        {"valkey://10.0.0.1:7000/", {"", "", "10.0.0.1", 7000, 0}},
        {"REDIS://:a%40b%2f@h/12", {"", "a@b/", "h", 6379, 12}},
        {"redis://ann:a:b@c/d#e@[fe80::1%25eth0]:1/0", {"ann", "a:b@c/d#e", "fe80::1%eth0", 1, 0}},
        {"redis://ann:@h", {"ann", "", "h", 6379, 0}},
        {"redis://secret@h", {"", "secret", "h", 6379, 0}},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_redis_url url;
        assert_ok(hr_redis_url_parse(&url, cases[i].text, &test_error));
        assert_memory_equal(&url, &cases[i].want, sizeof url);
    }
}

static void wrong_urls_are_refused_without_their_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"rediss://:secret@h", "TLS tunnel"},  {"http://:secret@h", "must be redis://"},
        {"secret", "must be redis://"},        {"redis://:secret@", "no host"},
        {"redis://::1", "brackets"},           {"redis://[::1", "brackets"},
        {"redis://ann:secret", "port"},        {"redis://h:0", "port"},
        {"redis://h:65536", "port"},           {"redis://h/secret", "database"},
        {"redis://h/99999999999", "database"}, {"redis://h?password=secret", "more than"},
        {"redis://:secret%@h", "%25"},         {"redis://:secret%00@h", "%25"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_redis_url url;
        assert_fails(hr_redis_url_parse(&url, cases[i][0], &test_error), cases[i][1]);
        require(test_error.status == HR_BAD_INPUT && !strstr(test_error.message, "secret"));
    }
}

static void any_password_survives_encoding(void **state) {
    (void)state;
    hr_random random = {7};
    for (int round = 0; round < 500; round++) {
        char password[40] = "";
        hr_buf text = {0};
        hr_buf_puts(&text, "redis://u:");
        for (int64_t i = 0, size = hr_random_between(&random, 0, 39); i < size; i++) {
            int byte = (int)hr_random_between(&random, 1, 255);
            password[i] = (char)byte;
            if (byte == '%' || hr_random_next(&random) % 2)
                hr_buf_printf(&text, "%%%02x", byte);
            else
                hr_buf_putc(&text, (char)byte);
        }
        hr_buf_puts(&text, "@h:9/3");
        hr_redis_url url;
        assert_ok(hr_redis_url_parse(&url, text.data, &test_error));
        assert_string_equal(url.password, password);
        assert_string_equal(hr_redis_url_show(&url).text, "redis://u:@h:9/3");
        hr_buf_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_taken_apart),
        cmocka_unit_test(wrong_urls_are_refused_without_their_text),
        cmocka_unit_test(any_password_survives_encoding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
