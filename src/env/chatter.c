#include "env/chatter.h"

#include "base/log.h"
#include "base/utf8.h"

#include <string.h>

void hr_chatter_init(hr_chatter *chatter) {
    *chatter = (hr_chatter){.stray_log = {.what = "stray lines", .burst = 20},
                            .error_log = {.what = "lines of standard error", .burst = 60}};
}

static hr_chatter_line make_printable(const char *line, size_t size) {
    hr_chatter_line shown;
    size_t kept = size;
    if (size > HR_CHATTER_LINE_SIZE)
        kept = HR_CHATTER_LINE_SIZE - hr_utf8_unfinished(line, HR_CHATTER_LINE_SIZE);
    for (size_t at = 0, valid_until = 0; at < kept; at++) {
        if (at >= valid_until)
            valid_until = at + hr_utf8_valid_prefix(line + at, kept - at);
        unsigned char c = (unsigned char)line[at];
        bool control = (c < ' ' && c != '\t') || c == 0x7f;
        shown.text[at] = at < valid_until && !control ? line[at] : '?';
    }
    const char *ending = kept < size ? "..." : "";
    memcpy(shown.text + kept, ending, strlen(ending) + 1);
    return shown;
}

hr_chatter_line hr_chatter_stray(hr_chatter *chatter, const char *line, size_t size) {
    hr_chatter_line shown = make_printable(line, size);
    if (hr_throttle_admit(&chatter->stray_log))
        hr_log("env stdout: %s", shown.text);
    return shown;
}

void hr_chatter_error(hr_chatter *chatter, hr_chatter_tail *tail, const char *line, size_t size) {
    hr_chatter_line shown = make_printable(line, size);
    if (hr_throttle_admit(&chatter->error_log))
        hr_log("env stderr: %s", shown.text);
    size_t length = strlen(shown.text), dropped = 0;
    while (dropped < tail->size &&
           (tail->size - dropped + 1 + length > sizeof tail->text || tail->text[dropped] != '\n'))
        dropped++;
    tail->size -= dropped;
    memmove(tail->text, tail->text + dropped, tail->size);
    tail->text[tail->size++] = '\n';
    memcpy(tail->text + tail->size, shown.text, length);
    tail->size += length;
}

void hr_chatter_explain(const hr_chatter_tail *tail, hr_error *err) {
    if (tail->size)
        hr_error_set(err, err->status, "%s\nIts standard error ends with:%.*s", err->message,
                     (int)tail->size, tail->text);
    else
        hr_error_set(err, err->status, "%s\nIt wrote nothing to standard error.", err->message);
}

void hr_chatter_flush(hr_chatter *chatter) {
    hr_throttle_flush(&chatter->stray_log);
    hr_throttle_flush(&chatter->error_log);
}
