// What a program prints besides replies: logged within bounds, and remembered to explain failures.
#ifndef HR_ENV_CHATTER_H
#define HR_ENV_CHATTER_H

#include "base/error.h"
#include "env/throttle.h"

enum { HR_CHATTER_LINE_SIZE = 300, HR_CHATTER_TAIL_SIZE = 1200 };

typedef struct {
    hr_throttle stray_log, error_log;
} hr_chatter;

// The latest whole lines of one process's standard error, each with a newline before it.
typedef struct {
    char text[HR_CHATTER_TAIL_SIZE];
    size_t size;
} hr_chatter_tail;

// One line that is safe to show: cut short, valid UTF-8, and free of control characters.
typedef struct {
    char text[HR_CHATTER_LINE_SIZE + sizeof "..."];
} hr_chatter_line;

void hr_chatter_init(hr_chatter *chatter);
// A line of standard output that is no reply.
hr_chatter_line hr_chatter_stray(hr_chatter *chatter, const char *line, size_t size);
void hr_chatter_error(hr_chatter *chatter, hr_chatter_tail *tail, const char *line, size_t size);
// Appends the tail to the message.
void hr_chatter_explain(const hr_chatter_tail *tail, hr_error *err);
void hr_chatter_flush(hr_chatter *chatter);

#endif
