// Many HTTP requests to one server at once, on a libuv loop. Nothing calls back: the owner looks at
// its requests after each turn of the loop. No request is ever sent twice, or redirected.
#ifndef HR_NET_REQUESTS_H
#define HR_NET_REQUESTS_H

#include "base/buf.h"

#include <uv.h>

typedef struct hr_requests hr_requests;

typedef struct {
    bool sent; // the server may have seen it
    bool finished;
    long status;     // 0 until the body begins or the request is finished
    hr_buf body;     // what has arrived; the owner may empty it at any time
    bool overflowed; // `body` reached the limit, which ended the request
    // Why it finished without a whole reply, or NULL. With HR_BAD_INPUT, so will another try.
    const hr_error *problem;
} hr_request;

// Requests beyond `connections` wait their turn.
bool hr_requests_open(hr_requests **out, uv_loop_t *loop, int connections, size_t body_limit,
                      hr_error *err);
// Accepts NULL. Every request must have been freed. The loop frees the rest on its next turn.
void hr_requests_close(hr_requests *self);

// `headers` holds lines such as "Accept: text/plain", each ended by a NUL. `body` may be NULL.
// Nothing is kept. NULL if memory ran out.
hr_request *hr_request_start(hr_requests *self, const char *method, const char *url,
                             const hr_buf *headers, const hr_buf *body);
// Accepts NULL. Breaks the request off, unless it is finished.
void hr_request_free(hr_request *request);
// A header of the reply, or "". It lasts until the next call on the request.
const char *hr_request_header(hr_request *request, const char *name);
// The seconds that the reply asks for, or 0.
double hr_request_retry_after(hr_request *request);
// Where the reply redirects to, if that has the same scheme, host and port; otherwise NULL.
const char *hr_request_local_redirect(hr_request *request);

// Whether it is a well-formed http or https address.
bool hr_url_is_http(const char *url);

#endif
