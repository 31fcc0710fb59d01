#include "base/random.h"
#include "base/utf8.h"
#include "support/support.h"

#include <string.h>
#include <utf8proc.h>

#define BAD "\xef\xbf\xbd"

static void replaces_each_broken_sequence_once(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"é€😀", "é€😀"},
        {"x\xf0\x9f\x98y", "x" BAD "y"},
        {"\xc0\xaf", BAD BAD},
        {"\xed\xa0\x80", BAD BAD BAD},
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD},
        {"\xe2\x82\xe2\x82\xac", BAD "€"},
        {"z\xc3", "z" BAD},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_buf out = {0};
        hr_utf8_append_repaired(&out, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(out.data, cases[i][1]);
        hr_buf_free(&out);
    }
}

static void finds_an_unfinished_character(void **state) {
    (void)state;
    static const size_t expected[] = {0, 0, 1, 0, 1, 2, 0, 1, 2, 3, 0};
    for (size_t size = 0; size < HR_COUNT(expected); size++)
        assert_int_equal(hr_utf8_unfinished("aé€😀", size), expected[size]);
    assert_int_equal(hr_utf8_unfinished("\xed\xa0", 2), 0);
    assert_int_equal(hr_utf8_unfinished("\xff", 1), 0);
}

static void spells_out_control_characters(void **state) {
    (void)state;
    static const char text[] = "\0\t\n\033\x7f\xc2\x9b\xc2\xa0é\x9b\xc2";
    hr_buf out = {0};
    hr_utf8_append_printable(&out, text, sizeof text - 1, "\n");
    assert_string_equal(out.data, "\\x00\\x09\n\\x1b\\x7f\\x9b\xc2\xa0é" BAD BAD);
    hr_buf_free(&out);
}

static size_t prefix_by_utf8proc(const char *text, size_t size) {
    size_t at = 0;
    while (at < size) {
        utf8proc_int32_t point;
        utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &point);
        if (length < 0)
            break;
        at += (size_t)length;
    }
    return at;
}

static void agrees_with_utf8proc_and_streams_in_pieces(void **state) {
    (void)state;
    static const char edges[] =
        "\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5";
    hr_random random = {3};
    for (int trial = 0; trial < 50000; trial++) {
        char text[6];
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = edges[hr_random_between(&random, 0, sizeof edges - 2)];
        require(hr_utf8_valid_prefix(text, sizeof text) == prefix_by_utf8proc(text, sizeof text));

        size_t cut = (size_t)hr_random_between(&random, 0, sizeof text);
        cut -= hr_utf8_unfinished(text, cut);
        hr_buf whole = {0}, pieces = {0};
        hr_utf8_append_repaired(&whole, text, sizeof text);
        hr_utf8_append_repaired(&pieces, text, cut);
        hr_utf8_append_repaired(&pieces, text + cut, sizeof text - cut);
        require(prefix_by_utf8proc(whole.data, whole.size) == whole.size);
        require(whole.size == pieces.size && !memcmp(whole.data, pieces.data, whole.size));
        hr_buf_free(&whole);
        hr_buf_free(&pieces);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replaces_each_broken_sequence_once),
        cmocka_unit_test(finds_an_unfinished_character),
        cmocka_unit_test(spells_out_control_characters),
        cmocka_unit_test(agrees_with_utf8proc_and_streams_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
