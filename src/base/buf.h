// Growing arrays of bytes and of token ids. Start from {0}.
// A failed allocation sets `failed` and drops later appends, so one check at the end is enough.
#ifndef HR_BASE_BUF_H
#define HR_BASE_BUF_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define HR_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    char *data; // NUL-terminated once anything was appended
    size_t size, capacity;
    bool failed;
} hr_buf;

// Grows by `size` bytes and returns them for the caller to fill, or NULL.
char *hr_buf_extend(hr_buf *buf, size_t size);
void hr_buf_append(hr_buf *buf, const void *bytes, size_t size);
void hr_buf_puts(hr_buf *buf, const char *text);
void hr_buf_putc(hr_buf *buf, char c);
void hr_buf_printf(hr_buf *buf, const char *format, ...) HR_PRINTF(2);
void hr_buf_truncate(hr_buf *buf, size_t size);
// Never NULL.
const char *hr_buf_text(const hr_buf *buf);
bool hr_buf_check(const hr_buf *buf, hr_error *err);
void hr_buf_free(hr_buf *buf);

typedef struct {
    int32_t *ids;
    size_t count, capacity;
    bool failed;
} hr_tokens;

void hr_tokens_append(hr_tokens *tokens, const int32_t *ids, size_t count);
void hr_tokens_push(hr_tokens *tokens, int32_t id);
void hr_tokens_free(hr_tokens *tokens);

// Makes room for `needed` items in any malloc'ed array; `items` is the address of its pointer.
bool hr_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#endif
