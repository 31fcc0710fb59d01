#include "base/error.h"

#include "base/password.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(hr_error *err, const char *format, va_list args, const char *tail) {
    char text[sizeof err->message];
    vsnprintf(text, sizeof text, format, args);
    hr_drop_passwords(text);
    size_t used = strlen(text);
    if (*tail && snprintf(text + used, sizeof text - used, ": %s", tail) < 0)
        text[used] = '\0';
    used = strlen(text);
    text[used - hr_utf8_unfinished(text, used)] = '\0';
    memcpy(err->message, text, sizeof text);
}

void hr_error_set(hr_error *err, hr_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, "");
    va_end(args);
    err->status = status;
    err->later_format = false;
}

void hr_error_set_errno(hr_error *err, hr_status status, const char *format, ...) {
    const char *cause = errno == ENOSPC || errno == EDQUOT
                            ? "the disk is full; free some space and run the same command again"
                            : strerror(errno);
    va_list args;
    va_start(args, format);
    compose(err, format, args, cause);
    va_end(args);
    err->status = status;
    err->later_format = false;
}

void hr_error_prefix(hr_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, err->message);
    va_end(args);
}
