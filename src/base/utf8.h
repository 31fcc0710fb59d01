// UTF-8 checks for text from files, models and tools.
#ifndef HR_BASE_UTF8_H
#define HR_BASE_UTF8_H

#include "base/buf.h"

// The length of the longest prefix that is valid UTF-8.
size_t hr_utf8_valid_prefix(const char *text, size_t size);
// Appends the text with each broken sequence replaced by U+FFFD, as Python's "replace" does.
void hr_utf8_append_repaired(hr_buf *out, const char *text, size_t size);
// How many bytes at the end start a character that later bytes could still complete.
size_t hr_utf8_unfinished(const char *text, size_t size);
// Appends the text so that it cannot steer a terminal: repaired, and with each control character
// that is not in `spared` spelled out, as \x1b.
void hr_utf8_append_printable(hr_buf *out, const char *text, size_t size, const char *spared);

#endif
