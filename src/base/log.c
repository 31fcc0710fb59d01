#include "base/log.h"

#include "base/password.h"
#include "base/utf8.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LINE_LIMIT = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char status_line[512];
static _Atomic bool muted;

void hr_log_mute(bool mute) {
    muted = mute;
}

bool hr_log_is_live(void) {
    const char *term = getenv("TERM");
    return isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

// A status line that wrapped could not be erased, so it is cut to the terminal's width: if it has
// fields, which two spaces divide, between two of them.
static void draw_status(void) {
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
    size_t length = strnlen(status_line, known ? size.ws_col - 1U : 79U);
    length -= hr_utf8_unfinished(status_line, length);
    size_t whole = length;
    while (whole > 0 && status_line[whole] && strncmp(status_line + whole, "  ", 2) != 0)
        whole--;
    length = whole ? whole : length;
    fprintf(stderr, "\r\033[K%.*s", (int)length, status_line);
}

void hr_log(const char *format, ...) {
    if (muted)
        return;
    char text[LINE_LIMIT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    hr_drop_passwords(text);
    size_t size = strlen(text);
    text[size - hr_utf8_unfinished(text, size)] = '\0';

    hr_buf safe = {0};
    hr_utf8_append_printable(&safe, text, strlen(text), "\n\t");
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%s\n", status_line[0] ? "\r\033[K" : "",
            safe.failed ? "out of memory" : hr_buf_text(&safe));
    if (status_line[0])
        draw_status();
    pthread_mutex_unlock(&lock);
    hr_buf_free(&safe);
}

void hr_log_status(const char *line) {
    if (!hr_log_is_live())
        return;
    pthread_mutex_lock(&lock);
    if (line[0] || status_line[0]) {
        hr_buf safe = {0};
        hr_utf8_append_printable(&safe, line, strlen(line), "");
        snprintf(status_line, sizeof status_line, "%s", hr_buf_text(&safe));
        hr_buf_free(&safe);
        draw_status();
    }
    pthread_mutex_unlock(&lock);
}
