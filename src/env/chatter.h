// What a program prints besides replies: logged within bounds, and remembered to explain failures.
#ifndef HR_ENV_CHATTER_H
#define HR_ENV_CHATTER_H

#include "base/error.h"
#include "env/throttle.h"

enum { HR_CHATTER_LINE_SIZE = 300, HR_CHATTER_TAIL_SIZE = 1200 };

typedef struct {
    hr_throttle stray_log, error_log;
    char tail[HR_CHATTER_TAIL_SIZE]; // the latest whole lines of standard error
    size_t tail_size;
} hr_chatter;

// One line that is safe to show: cut short, valid UTF-8, and free of control characters.
typedef struct {
    char text[HR_CHATTER_LINE_SIZE + sizeof "..."];
} hr_chatter_line;

void hr_chatter_init(hr_chatter *chatter);
// A line of standard output that is no reply.
hr_chatter_line hr_chatter_stray(hr_chatter *chatter, const char *line, size_t size);
void hr_chatter_error(hr_chatter *chatter, const char *line, size_t size);
// Appends the tail of standard error to the message.
void hr_chatter_explain(const hr_chatter *chatter, hr_error *err);
void hr_chatter_flush(hr_chatter *chatter);

#endif
