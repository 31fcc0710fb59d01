#include "text/guard.h"

#include <string.h>
#include <sys/random.h>

bool hr_mark_make(hr_mark *mark, hr_error *err) {
    if (getentropy(mark->text, sizeof mark->text) != 0)
        return hr_fail_errno(err, "cannot get random bytes");
    // Only the first digit is 9, so a mark cannot overlap the digits beside it.
    mark->text[0] = '9';
    for (size_t i = 1; i < sizeof mark->text; i++)
        mark->text[i] = (char)('0' + (unsigned char)mark->text[i] % 9);
    mark->text[sizeof mark->text - 1] = '\0';
    return true;
}

typedef struct {
    const hr_added *added;
    const hr_mark *mark;
} guard;

// The beginning of a token at the end of a string is marked too: templates join strings.
static void append_marked(const guard *with, hr_buf *out, const char *text, size_t size) {
    size_t done = 0;
    for (size_t at = 0; at < size; at++)
        if (hr_added_starts_special(with->added, text + at, size - at)) {
            hr_buf_append(out, text + done, at - done);
            hr_buf_puts(out, with->mark->text);
            done = at;
        }
    hr_buf_append(out, text + done, size - done);
}

static json_t *marked_copy(const guard *with, const json_t *value) {
    hr_buf text = {0};
    json_t *copy, *member;
    bool ok = true;
    if (json_is_string(value)) {
        append_marked(with, &text, json_string_value(value), json_string_length(value));
        copy = json_stringn_nocheck(text.data, text.size);
    } else if (json_is_array(value)) {
        copy = json_array();
        for (size_t i = 0; ok && i < json_array_size(value); i++)
            ok = json_array_append_new(copy, marked_copy(with, json_array_get(value, i))) == 0;
    } else if (json_is_object(value)) {
        copy = json_object();
        const char *key;
        json_object_foreach((json_t *)value, key, member) {
            hr_buf_truncate(&text, 0);
            append_marked(with, &text, key, strlen(key));
            ok = ok && json_object_set_new(copy, text.data, marked_copy(with, member)) == 0;
        }
    } else {
        copy = json_copy((json_t *)value);
    }
    if (!ok || text.failed) {
        json_decref(copy);
        copy = NULL;
    }
    hr_buf_free(&text);
    return copy;
}

json_t *hr_guard_json(const hr_tokenizer *tokenizer, const hr_mark *mark, const json_t *value) {
    return marked_copy(&(guard){hr_tokenizer_added(tokenizer), mark}, value);
}

void hr_guard_settle(const hr_mark *mark, hr_buf *text) {
    size_t length = strlen(mark->text), kept = 0;
    for (size_t at = 0; at < text->size; kept++) {
        bool marked = text->data[at] == '9' && strncmp(text->data + at, mark->text, length) == 0;
        text->data[kept] = marked ? HR_GUARD_BYTE : text->data[at];
        at += marked ? length : 1;
    }
    hr_buf_truncate(text, kept);
}

void hr_guard_strip(hr_buf *out, const char *text, size_t size) {
    const char *end = text + size;
    for (const char *mark; (mark = memchr(text, HR_GUARD_BYTE, end - text)); text = mark + 1)
        hr_buf_append(out, text, mark - text);
    hr_buf_append(out, text, end - text);
}
