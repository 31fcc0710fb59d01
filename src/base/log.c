#include "base/log.h"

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

bool hr_log_is_live(void) {
    const char *term = getenv("TERM");
    return isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

// A status line that wrapped could not be erased, so it is cut to the terminal's width.
static void draw_status(void) {
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
    fprintf(stderr, "\r\033[K%.*s", known ? size.ws_col - 1 : 79, status_line);
}

void hr_log(const char *format, ...) {
    char text[LINE_LIMIT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    char safe[4 * LINE_LIMIT];
    size_t used = 0;
    for (const unsigned char *c = (unsigned char *)text; *c; c++) {
        if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
            used += (size_t)snprintf(safe + used, sizeof safe - used, "\\x%02x", *c);
        else
            safe[used++] = (char)*c;
    }
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%.*s\n", status_line[0] ? "\r\033[K" : "", (int)used, safe);
    if (status_line[0])
        draw_status();
    pthread_mutex_unlock(&lock);
}

void hr_log_status(const char *line) {
    if (!hr_log_is_live())
        return;
    pthread_mutex_lock(&lock);
    if (line[0] || status_line[0]) {
        snprintf(status_line, sizeof status_line, "%s", line);
        draw_status();
    }
    pthread_mutex_unlock(&lock);
}
