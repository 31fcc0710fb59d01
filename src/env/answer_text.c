#include "env/answer_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static hr_span between(const char *start, const char *end) {
    return (hr_span){start, (size_t)(end - start)};
}

static const char *end_of(hr_span text) {
    return text.data + text.size;
}

static const char *find_first(hr_span text, const char *word) {
    return memmem(text.data, text.size, word, strlen(word));
}

static const char *find_last(hr_span text, const char *word) {
    const char *last = NULL;
    for (const char *at; (at = find_first(text, word));) {
        last = at;
        text = between(at + strlen(word), end_of(text));
    }
    return last;
}

hr_span hr_span_trimmed(hr_span text) {
    while (text.size && isspace((unsigned char)text.data[0]))
        text = between(text.data + 1, end_of(text));
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

hr_span hr_span_after_thoughts(hr_span text) {
    const char *close = find_last(text, "</think>");
    if (close)
        text = between(close + strlen("</think>"), end_of(text));
    const char *open = find_first(text, "<think>");
    return open ? between(text.data, open) : text;
}

hr_span hr_span_unboxed(hr_span text) {
    const char *box = find_last(text, "\\boxed{");
    if (!box)
        return text;
    const char *start = box + strlen("\\boxed{");
    size_t depth = 1;
    for (const char *at = start; at < end_of(text); at++) {
        depth += *at == '{';
        if (*at == '}' && --depth == 0)
            return between(start, at);
    }
    return text;
}

static hr_span undecorated(hr_span text) {
    static const char *const pairs[][2] = {{"\"", "\""}, {"'", "'"}, {"*", "*"},
                                           {"`", "`"},   {"“", "”"}, {"\\text{", "}"}};
    for (size_t before = SIZE_MAX; text.size < before;) {
        text = hr_span_trimmed(text);
        before = text.size;
        if (text.size > 1 && text.data[text.size - 1] == '.' && text.data[text.size - 2] != '.')
            text.size--;
        for (size_t i = 0; i < HR_COUNT(pairs); i++) {
            size_t open = strlen(pairs[i][0]), close = strlen(pairs[i][1]);
            if (text.size > open + close && memcmp(text.data, pairs[i][0], open) == 0 &&
                memcmp(end_of(text) - close, pairs[i][1], close) == 0)
                text = between(text.data + open, end_of(text) - close);
        }
    }
    return text;
}

// The caller frees the result's data, which is NULL without memory.
static hr_span folded(hr_span text) {
    utf8proc_uint8_t *mapped = NULL;
    utf8proc_ssize_t size =
        utf8proc_map((const utf8proc_uint8_t *)text.data, (utf8proc_ssize_t)text.size, &mapped,
                     UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    size_t kept = 0;
    for (utf8proc_ssize_t i = 0; i < size; i++) {
        if (!isspace(mapped[i]))
            mapped[kept++] = mapped[i];
        else if (kept && mapped[kept - 1] != ' ')
            mapped[kept++] = ' ';
    }
    return (hr_span){(const char *)mapped, kept};
}

bool hr_text_reads_same(hr_span a, hr_span b) {
    hr_span left = folded(a), right = folded(b);
    bool same = left.data && right.data;
    if (same) {
        a = undecorated(left);
        b = undecorated(right);
        same = a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    }
    free((char *)left.data);
    free((char *)right.data);
    return same;
}

static json_t *parsed(hr_span text) {
    json_t *value;
    hr_error ignored;
    return hr_json_parse(text.data, text.size, &value, &ignored) ? value : NULL;
}

static hr_span unfenced(hr_span text) {
    const char *close = find_last(text, "```");
    const char *open = close ? find_last(between(text.data, close), "```") : NULL;
    if (!open)
        return text;
    const char *line_end = memchr(open, '\n', (size_t)(close - open));
    return between(line_end ? line_end : open + strlen("```"), close);
}

json_t *hr_json_within(hr_span text, const json_t *like) {
    if (!json_is_object(like) && !json_is_array(like))
        return parsed(unfenced(text));
    hr_span last = {0};
    for (const char *at = text.data; at < end_of(text);) {
        if (*at != '{' && *at != '[') {
            at++;
            continue;
        }
        json_error_t stop;
        json_t *value =
            json_loadb(at, (size_t)(end_of(text) - at),
                       JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &stop);
        // Going on from where the parser stopped keeps the search linear, and passes over the
        // sound parts of a broken value.
        hr_span read = {at, stop.position > 0 ? (size_t)stop.position : 1};
        if (value && json_typeof(value) == json_typeof(like))
            last = read;
        json_decref(value);
        at = end_of(read);
    }
    return last.data ? parsed(last) : NULL;
}
