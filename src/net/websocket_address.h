// Where a WebSocket is, and the HTTP exchange that opens it.
#ifndef HR_NET_WEBSOCKET_ADDRESS_H
#define HR_NET_WEBSOCKET_ADDRESS_H

#include "base/buf.h"

// Owns its members. Start from {0}.
typedef struct {
    hr_buf origin;        // http or https, for libcurl
    hr_buf host, target;  // of the request
    hr_buf authorization; // the header's value, or empty
} hr_websocket_address;

// Takes ws, wss, http and https; no scheme means http. `token`, a bearer's, may be NULL.
// Free the address even after a failure. No error shows the URL, which may hold secrets.
bool hr_websocket_address_read(hr_websocket_address *address, const char *url, const char *token,
                               hr_error *err);
void hr_websocket_address_free(hr_websocket_address *address);
// Appends the URL with the scheme http or https.
void hr_websocket_http_url(hr_buf *out, const char *url);

typedef struct {
    char text[29];
} hr_websocket_proof;

// Appends the opening request, and gives what the reply must have as Sec-WebSocket-Accept.
hr_websocket_proof hr_websocket_request(hr_buf *out, const hr_websocket_address *address);
// `head` is the reply up to its blank line. HR_BAD_INPUT means that another try will fare the same.
bool hr_websocket_check_reply(const char *head, const hr_websocket_proof *proof, hr_error *err);

#endif
