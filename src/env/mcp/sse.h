// Reads a stream of server-sent events, in pieces of any size.
#ifndef HR_ENV_MCP_SSE_H
#define HR_ENV_MCP_SSE_H

#include "base/buf.h"

// Start from {0}, with a `limit`.
typedef struct {
    size_t limit;    // on the bytes of one event
    bool overflowed; // an event passed it, and nothing more is read
    char last_id[256];
    double retry_s; // the pause that the server wants before the stream is resumed, or 0

    hr_buf line, data;
    char next_id[256];
    bool after_return, foreign;
} hr_sse;

// Gets the data of each event of the type "message" that has any.
typedef void hr_sse_receiver(void *context, const char *data, size_t size);

void hr_sse_feed(hr_sse *sse, const char *bytes, size_t size, hr_sse_receiver *receive,
                 void *context);
// Drops an unfinished event and frees the memory. It can then read the resumed stream.
void hr_sse_clear(hr_sse *sse);

#endif
