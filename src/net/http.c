#include "net/http.h"

#include "base/clock.h"
#include "net/curl_shared.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { REDIRECT_LIMIT = 10, TRY_LIMIT = 5, UNWANTED_LIMIT = 1 << 16, LONGEST_WAIT_S = 60 };

struct hr_http {
    CURL *curl;
    hr_buf headers; // of the last reply, each line ended by a NUL
    char problem[CURL_ERROR_SIZE];
};

typedef struct {
    hr_http *http;
    const hr_http_request *request;
    int64_t received, unwanted;
    bool refused; // by the receiver, which filled in `err`
    hr_error *err;
} transfer;

static size_t on_header(const char *line, size_t unit, size_t size, void *context) {
    hr_buf *headers = context;
    size_t length = unit * size;
    if (length >= 5 && memcmp(line, "HTTP/", 5) == 0)
        hr_buf_truncate(headers, 0);
    while (length > 0 && isspace((unsigned char)line[length - 1]))
        length--;
    hr_buf_append(headers, line, length);
    hr_buf_putc(headers, '\0');
    return headers->failed ? 0 : unit * size;
}

const char *hr_http_header(const hr_http *http, const char *name) {
    size_t length = strlen(name);
    for (size_t at = 0; at < http->headers.size; at += strlen(http->headers.data + at) + 1) {
        const char *line = http->headers.data + at;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return "";
}

static size_t on_body(const char *bytes, size_t unit, size_t count, void *context) {
    transfer *t = context;
    size_t size = unit * count;
    long status = 0;
    curl_easy_getinfo(t->http->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) {
        t->unwanted += (int64_t)size;
        return t->unwanted > UNWANTED_LIMIT ? 0 : size;
    }
    int64_t start = status == 206 ? t->request->offset : 0;
    const char *range = hr_http_header(t->http, "Content-Range");
    if (status == 206 &&
        (strncasecmp(range, "bytes ", 6) != 0 || strtoll(range + 6, NULL, 10) != start))
        t->refused = !hr_fail(t->err, "asked for byte %lld onwards, the server sent '%s'",
                              (long long)start, range);
    else
        t->refused =
            !t->request->receive(t->request->context, start + t->received, bytes, size, t->err);
    t->received += (int64_t)size;
    return t->refused ? 0 : size;
}

bool hr_http_open(hr_http **out, hr_error *err) {
    hr_http *http = calloc(1, sizeof *http);
    CURL *curl = http ? hr_curl_new() : NULL;
    if (!curl) {
        free(http);
        return hr_fail(err, "cannot start libcurl");
    }
    http->curl = curl;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->problem);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &http->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L * 1024);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    *out = http;
    return true;
}

void hr_http_close(hr_http *http) {
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    hr_buf_free(&http->headers);
    free(http);
}

static bool find_origin(const char *url, hr_origin *out, hr_error *err) {
    return hr_origin_of(url, out) || hr_fail(err, "'%.200s' is not an http or https address", url);
}

static bool is_secure(const hr_origin *place) {
    return strncmp(place->text, "https:", 6) == 0;
}

static bool add_header(struct curl_slist **list, const char *name, const char *value,
                       hr_error *err) {
    for (const char *c = value; *c; c++)
        if (iscntrl((unsigned char)*c))
            return hr_reject(err, "a control character cannot be sent in '%s'", name);
    hr_buf line = {0};
    hr_buf_printf(&line, "%s %s", name, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(*list, line.data);
    hr_buf_free(&line);
    if (!longer)
        return hr_no_memory(err);
    *list = longer;
    return true;
}

static CURLcode perform(transfer *t, const char *url, struct curl_slist *headers) {
    CURL *curl = t->http->curl;
    char range[32];
    snprintf(range, sizeof range, "%lld-", (long long)t->request->offset);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, t->request->receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_RANGE, t->request->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, t->request->patience);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, t->request->patience);
    hr_buf_truncate(&t->http->headers, 0);
    t->http->problem[0] = '\0';
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    return t->unwanted > UNWANTED_LIMIT ? CURLE_OK : code;
}

static bool exchange(hr_http *http, const hr_http_request *request, const char *url,
                     const hr_origin *place, bool with_token, hr_http_reply *reply, hr_error *err) {
    transfer t = {.http = http, .request = request, .err = err};
    struct curl_slist *headers = NULL;
    // Sizes and offsets count the bytes of the file, not of a compressed form.
    bool ok = add_header(&headers, "Accept-Encoding:", "identity", err) &&
              (!with_token || add_header(&headers, "Authorization: Bearer", request->token, err));
    CURLcode code = ok ? perform(&t, url, headers) : CURLE_OK;
    curl_slist_free_all(headers);
    if (!ok || t.refused)
        return false;
    if (code != CURLE_OK) {
        hr_error why;
        hr_curl_explain(code, http->problem, &why);
        reply->transient = why.status != HR_BAD_INPUT;
        return hr_fail(err, "the connection to %s failed: %s", place->text, why.message);
    }
    curl_off_t size = -1;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    reply->size = size;
    reply->transient = reply->status == 408 || reply->status == 429 || reply->status >= 500;
    return true;
}

bool hr_http_send(hr_http *http, const hr_http_request *request, hr_http_reply *reply,
                  hr_error *err) {
    *reply = (hr_http_reply){.size = -1};
    hr_origin home, place;
    if (!find_origin(request->url, &home, err))
        return false;
    place = home;
    const char *url = request->url;
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        bool with_token = request->token && strcasecmp(place.text, home.text) == 0;
        if (!exchange(http, request, url, &place, with_token, reply, err))
            return false;
        char *next = NULL; // lasts until the next transfer starts, by when libcurl has a copy
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next || (request->final_header && *hr_http_header(http, request->final_header)))
            return true;
        bool was_secure = is_secure(&place);
        if (!find_origin(next, &place, err))
            return hr_fail_in(err, "%s redirects", home.text);
        if (was_secure && !is_secure(&place))
            return hr_fail(err, "%s redirects to %s, which is not encrypted", home.text,
                           place.text);
        url = next;
    }
    return hr_fail(err, "%s redirects more than %d times", home.text, REDIRECT_LIMIT);
}

bool hr_http_back_off(const hr_http *http, int failures) {
    curl_off_t asked = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &asked);
    if (failures >= TRY_LIMIT || asked > LONGEST_WAIT_S)
        return false;
    hr_sleep(fmax(0.1 * pow(2.5, failures - 1), (double)asked));
    return true;
}

void hr_url_append(hr_buf *url, const char *text, const char *keep) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if ((*c < 0x80 && isalnum(*c)) || strchr("-._~", *c) || strchr(keep, *c))
            hr_buf_putc(url, (char)*c);
        else
            hr_buf_printf(url, "%%%02X", *c);
    }
}
