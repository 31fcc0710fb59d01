#include "text/normalizer.h"

#include "text/added.h"
#include "text/nfc.h"

#include <string.h>

enum { MAX_GROWTH = 16 };

static bool read_step(void *context, const json_t *part, hr_error *err) {
    hr_normalizer *normalizer = context;
    if (normalizer->count == HR_NORMALIZER_MAX_STEPS)
        return hr_reject(err, "a normalizer of more than %d steps is not supported",
                         HR_NORMALIZER_MAX_STEPS);
    struct hr_normalizer_step *step = &normalizer->steps[normalizer->count++];
    if (hr_part_is(part, "Replace"))
        return hr_replacement_read(&step->replacement, part, err);
    if (hr_part_is(part, "Prepend")) {
        step->prefix = hr_json_string_at(part, "prepend");
        return step->prefix ? hr_part_check_insert(part, step->prefix, err)
                            : hr_reject(err, "a Prepend needs the text to \"prepend\"");
    }
    return hr_part_is(part, "NFC") ||
           hr_reject(err, "the normalizer \"%s\" is not supported, only NFC, Replace and Prepend",
                     hr_part_type(part));
}

bool hr_normalizer_init(hr_normalizer *normalizer, const json_t *part, hr_error *err) {
    if (!hr_part_each(part, "normalizers", read_step, normalizer, err))
        return false;
    double growth = 1;
    for (int i = 0; i < normalizer->count; i++) {
        const hr_replacement *step = &normalizer->steps[i].replacement;
        if (step->from && strlen(step->to) > strlen(step->from))
            growth *= (double)strlen(step->to) / (double)strlen(step->from);
    }
    return growth <= MAX_GROWTH || hr_reject(err,
                                             "a normalizer that can make a text %.3g times as long "
                                             "is not supported, only up to %d",
                                             growth, MAX_GROWTH);
}

static bool is_empty(const char *text, size_t size) {
    return size == 0 || (size == 1 && *text == HR_GUARD_BYTE);
}

static void append_step(const struct hr_normalizer_step *step, hr_buf *out, const char *text,
                        size_t size, bool continues) {
    if (step->replacement.from) {
        hr_replacement_append(&step->replacement, out, text, size);
    } else if (step->prefix) {
        if (!continues && !is_empty(text, size))
            hr_buf_puts(out, step->prefix);
        hr_buf_append(out, text, size);
    } else {
        hr_nfc_append(out, text, size);
    }
}

void hr_normalizer_append(const hr_normalizer *normalizer, hr_buf *out, const char *text,
                          size_t size, bool continues) {
    hr_buf last = {0};
    for (int i = 0; i < normalizer->count; i++) {
        hr_buf next = {.failed = last.failed};
        append_step(&normalizer->steps[i], &next, text, size, continues);
        hr_buf_free(&last);
        last = next;
        text = hr_buf_text(&last);
        size = last.size;
    }
    hr_buf_append(out, text, size);
    out->failed |= last.failed;
    hr_buf_free(&last);
}
