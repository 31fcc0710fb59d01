#include "net/curl_shared.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool started;

static void start(void) {
    started = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

bool hr_curl_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return started;
}

// libcurl reads none of the variables through which a company's certificates are usually given.
static const char *named_certificates(void) {
    static const char *const names[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                        NULL};
    for (const char *const *name = names; *name; name++) {
        const char *path = getenv(*name);
        if (path && *path)
            return path;
    }
    return NULL;
}

CURL *hr_curl_new(void) {
    CURL *curl = hr_curl_start() ? curl_easy_init() : NULL;
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "headrace/" HR_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    const char *certificates = named_certificates();
    if (certificates)
        curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
    return curl;
}

void hr_curl_explain(CURLcode code, const char *detail, hr_error *why) {
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    hr_error_set(why, untrusted ? HR_BAD_INPUT : HR_FAILURE, "%s%s",
                 *detail ? detail : curl_easy_strerror(code),
                 untrusted ? " (SSL_CERT_FILE names the certificates to trust)" : "");
}

bool hr_origin_of(const char *url, hr_origin *out) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool ok = url && parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
              !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
              !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
              !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
              (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) &&
              snprintf(out->text, sizeof out->text, "%s://%s:%s", scheme, host, port) <
                  (int)sizeof out->text;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return ok;
}
