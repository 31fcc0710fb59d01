// GTP's framing: lines in, and answers out.
#ifndef HR_GO_GTP_CHANNEL_H
#define HR_GO_GTP_CHANNEL_H

#include "base/buf.h"

enum { HR_GTP_LONGEST_LINE = 16384, HR_GTP_MOST_WORDS = 512 };

// Start from {.in = ..., .out = ...}.
typedef struct {
    int in, out;
    int read_failure, write_failure; // errno
    bool ended;
    size_t taken, filled;
    char bytes[4096];
} hr_gtp_channel;

typedef struct {
    const char *id, *name; // "" if there is none
    const char *words[HR_GTP_MOST_WORDS];
    int count;
    const char *rest; // all the words, with the spaces between them
    bool too_long;
    char line[HR_GTP_LONGEST_LINE + 1], split[HR_GTP_LONGEST_LINE + 1];
} hr_gtp_request;

// Skips comments and empty lines. False at the end of the input.
bool hr_gtp_receive(hr_gtp_channel *channel, hr_gtp_request *request);
// Waits up to `seconds` for a byte or the end of the input, and says whether there is a byte.
bool hr_gtp_has_input(hr_gtp_channel *channel, double seconds);
void hr_gtp_send(hr_gtp_channel *channel, const char *text);
// Leaves out control characters and empty lines, which would end the answer early.
void hr_gtp_send_answer(hr_gtp_channel *channel, bool ok, const char *id, const char *text);

#endif
