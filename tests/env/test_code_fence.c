#include "support/support.h"

#include "base/random.h"
#include "env/code/fence.h"

#include <stdlib.h>
#include <string.h>

static void finds_the_code(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"\n\n    return 1", "    return 1"},
        {"Here: ```python\nx = 1\n```\nDone.", "x = 1\n"},
        {"```Python3\r\nx = 1\r\n```\r\n", "x = 1\r\n"},
        {"```py\nx = 1```", "x = 1"},
        {"```python\nx = 1\ny =", "x = 1\ny ="},
        {"x = 1\n```\n", "x = 1\n"},
        {"Use ```x``` so:\n```\nx = 1\n```", "x = 1\n"},
        {"```\nprint(1)\n```\nIt prints:\n```\n1\n```", "print(1)\n"},
        {"```sh\npip install x\n```\n```\nx = 1\n```", "x = 1\n"},
        {"```python\ndef f(): 1\n```\n```python\nprint(f())\n```", "def f(): 1\n"},
        {"```python\ndef f(): 1\n```\nBetter:\n```\ndef f(): 2\n```", "def f(): 2\n"},
        {"```\ndef f(): 1\n```\n```py\ndef test_f(): 1\ndef main(): 1\n```", "def f(): 1\n"},
        {"```\ndef f(): 1\n```\n```\nclass T(TestCase):\n  def a(): 1\n```", "def f(): 1\n"},
        {"```\ndef test_odd(): 1\n```\n```\nprint(test_odd())\n```", "def test_odd(): 1\n"},
        {"1. So:\n   ```python\n   if x:\n       y()\n   ```", "if x:\n    y()\n"},
        {"<think>```python\ndef f(): 1\n```</think>\nx = 2", "x = 2"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_buf code = {0};
        hr_code_extract(&code, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(hr_buf_text(&code), cases[i][1]);
        hr_buf_free(&code);
    }
}

static void keeps_within_any_reply(void **state) {
    (void)state;
    static const char *const pieces[] = {"```", "`", "\n", " ", "py", "def ", "</think>", "\r"};
    for (uint64_t round = 0; round < 5000; round++) {
        hr_buf reply = {0}, code = {0};
        for (uint64_t i = 0; i <= round % 16; i++)
            hr_buf_puts(&reply, pieces[hr_random_key(round, i) % HR_COUNT(pieces)]);
        char *exact = malloc(reply.size); // no NUL ends it
        assert_non_null(exact);
        memcpy(exact, reply.data, reply.size);
        hr_code_extract(&code, exact, reply.size);
        const char *at = reply.data;
        for (size_t i = 0; i < code.size; i++, at++) {
            at = strchr(at, code.data[i]);
            assert_non_null(at);
        }
        free(exact);
        hr_buf_free(&reply);
        hr_buf_free(&code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_code),
        cmocka_unit_test(keeps_within_any_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
