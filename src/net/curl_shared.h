// What every client that is built on libcurl does alike.
#ifndef HR_NET_CURL_SHARED_H
#define HR_NET_CURL_SHARED_H

#include "base/error.h"

#include <curl/curl.h>

// Before any other use of libcurl. Safe from any thread, any number of times.
bool hr_curl_start(void);
// A handle that raises no signal and trusts the certificates that the environment names, or NULL.
CURL *hr_curl_new(void);
// `detail` is the handle's error buffer. HR_BAD_INPUT means that another try will fare the same.
void hr_curl_explain(CURLcode code, const char *detail, hr_error *why);

typedef struct {
    char text[320];
} hr_origin;

// "scheme://host:port", as libcurl itself reads the address. False unless it is http or https.
bool hr_origin_of(const char *url, hr_origin *out);

#endif
