// Rewrites text before it is cut into words: the "normalizer" of a tokenizer.json. Start from {0}.
#ifndef HR_TEXT_NORMALIZER_H
#define HR_TEXT_NORMALIZER_H

#include "text/parts.h"

enum { HR_NORMALIZER_MAX_STEPS = 4 };

typedef struct {
    // A step with neither is NFC.
    struct hr_normalizer_step {
        const char *prefix;
        hr_replacement replacement;
    } steps[HR_NORMALIZER_MAX_STEPS];
    int count;
} hr_normalizer;

// Points into `part`, which must outlive it.
bool hr_normalizer_init(hr_normalizer *normalizer, const json_t *part, hr_error *err);

// A text that `continues` another gets no prefix.
void hr_normalizer_append(const hr_normalizer *normalizer, hr_buf *out, const char *text,
                          size_t size, bool continues);

#endif
