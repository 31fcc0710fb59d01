#ifndef HR_ENV_CODE_FENCE_H
#define HR_ENV_CODE_FENCE_H

#include "base/buf.h"

// Appends the Python in a model's reply: the last fenced block that defines something, or else
// the first block, or else the whole reply. What precedes </think> is left out.
void hr_code_extract(hr_buf *code, const char *reply, size_t size);

#endif
