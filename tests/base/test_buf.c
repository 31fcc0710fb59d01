#include "base/buf.h"
#include "base/random.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

static void appends_text(void **state) {
    (void)state;
    hr_buf buf = {0};
    assert_string_equal(hr_buf_text(&buf), "");
    hr_buf_truncate(&buf, 0);
    hr_buf_append(&buf, NULL, 0);
    hr_buf_puts(&buf, "ab");
    hr_buf_putc(&buf, 'c');
    hr_buf_printf(&buf, "%d%40s", 12, "x");
    assert_int_equal(buf.size, 45);
    hr_buf_truncate(&buf, 5);
    hr_buf_truncate(&buf, 9);
    assert_string_equal(buf.data, "abc12");
    hr_buf_free(&buf);
    require(!buf.data && !buf.size && !buf.capacity);
}

static void a_failure_sticks_and_keeps_the_bytes(void **state) {
    (void)state;
    hr_buf buf = {0};
    hr_buf_puts(&buf, "kept");
    assert_ok(hr_buf_check(&buf, &test_error));
    assert_null(hr_buf_extend(&buf, SIZE_MAX - 2));
    hr_buf_puts(&buf, "dropped");
    assert_string_equal(hr_buf_text(&buf), "kept");
    assert_fails(hr_buf_check(&buf, &test_error), "out of memory");
    hr_buf_free(&buf);
}

static void follows_a_plain_array(void **state) {
    (void)state;
    hr_random random = {1};
    static char expected[1 << 16];
    size_t size = 0;
    hr_buf buf = {0};
    for (int step = 0; step < 600; step++) {
        size_t count = (size_t)hr_random_between(&random, 0, 100);
        for (size_t i = 0; i < count; i++)
            expected[size + i] = (char)hr_random_next(&random);
        hr_buf_append(&buf, expected + size, count);
        size += count;
        if (step % 7 == 0) {
            size = (size_t)hr_random_between(&random, (int64_t)size / 2, (int64_t)size);
            hr_buf_truncate(&buf, size);
        }
        require(buf.size == size && !memcmp(buf.data, expected, size) && !buf.data[size]);
    }
    hr_buf_free(&buf);
}

static void grows_tokens_and_arrays(void **state) {
    (void)state;
    hr_tokens tokens = {0};
    hr_tokens_append(&tokens, NULL, 0);
    for (int32_t i = 0; i < 100; i++)
        hr_tokens_push(&tokens, i);
    hr_tokens_append(&tokens, (int32_t[]){100, 101}, 2);
    assert_int_equal(tokens.count, 102);
    for (int32_t i = 0; i < 102; i++)
        assert_int_equal(tokens.ids[i], i);
    hr_tokens_free(&tokens);

    double *items = NULL;
    size_t capacity = 0;
    require(hr_grow(&items, &capacity, 1000, sizeof *items) && capacity >= 1000 && items);
    items[999] = 7;
    require(hr_grow(&items, &capacity, 1001, sizeof *items) && capacity >= 1500);
    require(items[999] == 7);
    free(items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appends_text),
        cmocka_unit_test(a_failure_sticks_and_keeps_the_bytes),
        cmocka_unit_test(follows_a_plain_array),
        cmocka_unit_test(grows_tokens_and_arrays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
