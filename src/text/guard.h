// Keeps the special tokens that messages spell as text, whatever a template does with them.
// A mark goes before each in the messages, passes through the template, and then becomes a byte
// that the tokenizer heeds and drops.
#ifndef HR_TEXT_GUARD_H
#define HR_TEXT_GUARD_H

#include "text/added.h"
#include "text/tokenizer.h"

// Random digits, so that no text holds them by chance or design, and no filter alters them.
typedef struct {
    char text[24];
} hr_mark;

bool hr_mark_make(hr_mark *mark, hr_error *err);

// A copy of the value with the marks in its strings and keys, or NULL without memory.
json_t *hr_guard_json(const hr_tokenizer *tokenizer, const hr_mark *mark, const json_t *value);
// Turns each mark into HR_GUARD_BYTE.
void hr_guard_settle(const hr_mark *mark, hr_buf *text);
// Appends the text without those bytes.
void hr_guard_strip(hr_buf *out, const char *text, size_t size);

// The text must be valid UTF-8 but for HR_GUARD_BYTE. One that `continues` another gets no
// leading space.
bool hr_tokenizer_encode_guarded(const hr_tokenizer *tokenizer, const char *text, size_t size,
                                 bool continues, hr_tokens *out, hr_error *err);
const hr_added *hr_tokenizer_added(const hr_tokenizer *tokenizer);

#endif
