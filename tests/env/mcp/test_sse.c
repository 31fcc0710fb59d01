#include "base/random.h"
#include "env/mcp/sse.h"
#include "support/support.h"

#include <string.h>

static void collect(void *context, const char *data, size_t size) {
    hr_buf_append(context, data, size);
    hr_buf_putc(context, '|');
}

static size_t draw(hr_random *random, size_t count) {
    return (size_t)(hr_random_uniform(random) * (double)count);
}

static void events_do_not_depend_on_line_ends_or_on_how_the_stream_is_cut(void **state) {
    (void)state;
    static const char stream[] = ": comment\n\nid: 1\ndata:\n\nevent: message\ndata: a\ndata:b\n\n"
                                 "event: other\ndata: no\n\nretry: 1500\nretry: x\nid: 2\n"
                                 "database: no\ndata:  c\n\nid: 3\ndata: unfinished\n";
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    hr_random random = {1};
    for (int trial = 0; trial < 600; trial++) {
        hr_buf text = {0}, events = {0};
        for (const char *c = stream; *c; c++)
            hr_buf_puts(&text, *c == '\n' ? line_ends[trial % 3] : (char[]){*c, '\0'});
        hr_sse sse = {.limit = 32};
        for (size_t at = 0, size; at < text.size; at += size) {
            size = 1 + draw(&random, text.size - at < 20 ? text.size - at : 20);
            hr_sse_feed(&sse, text.data + at, size, collect, &events);
        }
        assert_string_equal(hr_buf_text(&events), "a\nb| c|");
        assert_string_equal(sse.last_id, "2");
        assert_true(sse.retry_s == 1.5);
        hr_sse_clear(&sse);
        hr_buf_free(&text);
        hr_buf_free(&events);
    }
}

static void an_event_of_many_short_lines_meets_the_limit_too(void **state) {
    (void)state;
    hr_buf events = {0};
    hr_sse sse = {.limit = 100};
    for (int i = 0; i < 100; i++)
        hr_sse_feed(&sse, "data: a\n", 8, collect, &events);
    hr_sse_feed(&sse, "\n", 1, collect, &events);
    assert_true(sse.overflowed);
    assert_int_equal(events.size, 0);
    assert_in_range(sse.data.size, 0, 100);
    hr_sse_clear(&sse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_do_not_depend_on_line_ends_or_on_how_the_stream_is_cut),
        cmocka_unit_test(an_event_of_many_short_lines_meets_the_limit_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
