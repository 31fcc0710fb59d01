// Unicode's composed normal form, NFC.
#ifndef HR_TEXT_NFC_H
#define HR_TEXT_NFC_H

#include "base/buf.h"

// Appends the text in NFC. A byte that is not UTF-8 is copied, and nothing composes across it.
void hr_nfc_append(hr_buf *out, const char *text, size_t size);

#endif
