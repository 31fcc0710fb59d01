#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool hr_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity)
        return true;
    size_t wanted = *capacity < 8 ? 16 : *capacity * 2;
    if (wanted < needed)
        wanted = needed;
    void *array;
    memcpy(&array, items, sizeof array);
    array = reallocarray(array, wanted, item_size);
    if (!array)
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = wanted;
    return true;
}

char *hr_buf_extend(hr_buf *buf, size_t size) {
    if (buf->failed || size >= SIZE_MAX - buf->size ||
        !hr_grow(&buf->data, &buf->capacity, buf->size + size + 1, 1)) {
        buf->failed = true;
        return NULL;
    }
    char *added = buf->data + buf->size;
    buf->size += size;
    added[size] = '\0';
    return added;
}

void hr_buf_append(hr_buf *buf, const void *bytes, size_t size) {
    char *added = hr_buf_extend(buf, size);
    if (added && size)
        memcpy(added, bytes, size);
}

void hr_buf_puts(hr_buf *buf, const char *text) {
    hr_buf_append(buf, text, strlen(text));
}

void hr_buf_putc(hr_buf *buf, char c) {
    hr_buf_append(buf, &c, 1);
}

void hr_buf_printf(hr_buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *added = hr_buf_extend(buf, size < 0 ? SIZE_MAX : (size_t)size);
    if (!added)
        return;
    va_start(args, format);
    vsnprintf(added, (size_t)size + 1, format, args);
    va_end(args);
}

void hr_buf_truncate(hr_buf *buf, size_t size) {
    if (size < buf->size) {
        buf->size = size;
        buf->data[size] = '\0';
    }
}

const char *hr_buf_text(const hr_buf *buf) {
    return buf->data ? buf->data : "";
}

bool hr_buf_check(const hr_buf *buf, hr_error *err) {
    return !buf->failed || hr_no_memory(err);
}

void hr_buf_free(hr_buf *buf) {
    free(buf->data);
    *buf = (hr_buf){0};
}

void hr_tokens_append(hr_tokens *tokens, const int32_t *ids, size_t count) {
    if (tokens->failed ||
        !hr_grow(&tokens->ids, &tokens->capacity, tokens->count + count, sizeof *ids)) {
        tokens->failed = true;
        return;
    }
    if (count)
        memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
}

void hr_tokens_push(hr_tokens *tokens, int32_t id) {
    hr_tokens_append(tokens, &id, 1);
}

void hr_tokens_free(hr_tokens *tokens) {
    free(tokens->ids);
    *tokens = (hr_tokens){0};
}
