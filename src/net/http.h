// An HTTP client, through libcurl. It keeps connections open, and belongs to one thread.
#ifndef HR_NET_HTTP_H
#define HR_NET_HTTP_H

#include "base/buf.h"

typedef struct hr_http hr_http;

// Takes the next piece of a 200 or 206 reply. `position` counts from the start of the resource:
// a server may ignore `offset` and start again from 0.
typedef bool hr_http_receiver(void *context, int64_t position, const char *bytes, size_t size,
                              hr_error *err);

typedef struct {
    const char *url;
    const char *token;         // or NULL; sent only to the scheme, host and port of `url`
    const char *final_header;  // a redirect with this header is the reply, and is not followed
    long patience;             // seconds of silence to put up with
    int64_t offset;            // of the first byte wanted
    hr_http_receiver *receive; // NULL makes it a HEAD request
    void *context;
} hr_http_request;

typedef struct {
    long status;
    int64_t size;   // Content-Length, or -1
    bool transient; // the failure or the status may pass, so another try makes sense
} hr_http_reply;

bool hr_http_open(hr_http **out, hr_error *err);
void hr_http_close(hr_http *http);

// Follows redirects. Any complete reply is a success, whatever its status.
bool hr_http_send(hr_http *http, const hr_http_request *request, hr_http_reply *reply,
                  hr_error *err);
// A header of the last reply, or "". It lasts until the next request.
const char *hr_http_header(const hr_http *http, const char *name);
// Waits before another try, after `failures` in a row. False, at once, when it is time to give up.
bool hr_http_back_off(const hr_http *http, int failures);

// Appends the text percent-encoded, all but the characters in `keep`.
void hr_url_append(hr_buf *url, const char *text, const char *keep);

#endif
