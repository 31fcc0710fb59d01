// The lines of the JSON Lines protocol, written and read.
#ifndef HR_ENV_WIRE_H
#define HR_ENV_WIRE_H

#include "env/env.h"

// Each appends one line. Running out of memory sets `out->failed`.
void hr_wire_line_of(hr_buf *out, const json_t *value);
void hr_wire_reset(hr_buf *out, const hr_env_start *start, const json_t *more); // members, or NULL
void hr_wire_step(hr_buf *out, int64_t id, const hr_env_turn *turn, bool with_tokens);
void hr_wire_close(hr_buf *out, int64_t id);

typedef enum {
    HR_WIRE_STRAY,  // not meant as a reply
    HR_WIRE_REPLY,  // sets *id and *object, which the caller owns
    HR_WIRE_BROKEN, // starts as a reply but is not JSON; sets *id and *problem
    HR_WIRE_WAIT,   // asks for more time; sets what a reply does
    HR_WIRE_NOTICE, // has a string "notice" and no id; sets *object
} hr_wire_line;

// The line has a NUL after it.
hr_wire_line hr_wire_read(const char *line, size_t size, int64_t *id, json_t **object,
                          hr_error *problem);
// Whether the line starts with {"id": and a number.
bool hr_wire_leading_id(const char *line, int64_t *id);

#endif
