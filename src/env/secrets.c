#include "env/secrets.h"

#include "net/http.h"
#include "net/requests.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char name_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

// Values before `encoded_end` are percent-encoded, but for the colon that ends a user.
static bool expand(hr_buf *out, const char *text, const char *encoded_end, hr_error *err) {
    for (const char *mark; (mark = strstr(text, "${"));) {
        hr_buf_append(out, text, (size_t)(mark - text));
        char name[128];
        size_t length = strspn(mark + 2, name_letters);
        if (length == 0 || length >= sizeof name || mark[2 + length] != '}')
            return hr_reject(err, "after ${ must come the name of an environment variable and }");
        snprintf(name, sizeof name, "%.*s", (int)length, mark + 2);
        const char *found = getenv(name);
        if (!found || !*found)
            return hr_reject(err, "the environment variable %s is not set", name);
        if (mark < encoded_end)
            hr_url_append(out, found, ":");
        else
            hr_buf_puts(out, found);
        text = mark + 3 + length;
    }
    hr_buf_puts(out, text);
    return hr_buf_check(out, err);
}

bool hr_secrets_expand(hr_buf *out, const char *text, hr_error *err) {
    return expand(out, text, text, err);
}

static const char *after_scheme(const char *url) {
    const char *scheme_end = strstr(url, "://");
    return scheme_end ? scheme_end + 3 : url;
}

bool hr_secrets_expand_url(hr_buf *out, const char *url, hr_error *err) {
    const char *login = after_scheme(url), *login_end = memrchr(login, '@', strcspn(login, "/?#"));
    return expand(out, url, login_end ? login_end : url, err);
}

hr_url_name hr_url_name_of(const char *url) {
    const char *host = after_scheme(url);
    int scheme = (int)(host - url);
    // In a malformed address, a password may hold any character.
    const char *login_end =
        memrchr(host, '@', hr_url_is_http(url) ? strcspn(host, "/?#") : strlen(host));
    bool may_be_in_query = login_end && login_end > host + strcspn(host, "?#");
    if (login_end)
        host = may_be_in_query ? "..." : login_end + 1;
    hr_url_name name;
    snprintf(name.text, sizeof name.text, "%.*s%.*s", scheme, url, (int)strcspn(host, "?#"), host);
    return name;
}
