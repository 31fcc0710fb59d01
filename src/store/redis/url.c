#include "store/redis/url.h"

#include "store/redis.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FORM "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

enum { DEFAULT_PORT = 6379 };

static bool decode(char *out, size_t room, const char *text, const char *end) {
    for (; text < end; room--) {
        char c = *text++;
        if (c == '%') {
            if (end - text < 2 || !isxdigit((unsigned char)text[0]) ||
                !isxdigit((unsigned char)text[1]))
                return false;
            c = (char)strtol((char[]){text[0], text[1], '\0'}, NULL, 16);
            text += 2;
        }
        if (c == '\0' || room == 1)
            return false;
        *out++ = c;
    }
    *out = '\0';
    return true;
}

static bool read_number(const char **text, long least, long most, int *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    long value = strtol(*text, &end, 10);
    *text = end;
    *number = (int)value;
    return value >= least && value <= most;
}

static bool read_host(hr_redis_url *url, const char **text) {
    bool bracketed = **text == '[';
    const char *start = *text + bracketed;
    const char *end = start + strspn(start, bracketed ? NAME_CHARACTERS ":%" : NAME_CHARACTERS);
    if (end == start || (bracketed && *end != ']'))
        return false;
    *text = end + bracketed;
    return decode(url->host, sizeof url->host, start, end);
}

static bool has_scheme(const char *text, const char *scheme) {
    return strncasecmp(text, scheme, strlen(scheme)) == 0;
}

// No message shows the text, as any part of a malformed URL may be a password.
bool hr_redis_url_parse(hr_redis_url *url, const char *text, hr_error *err) {
    *url = (hr_redis_url){.port = DEFAULT_PORT};
    if (has_scheme(text, "rediss://") || has_scheme(text, "valkeys://"))
        return hr_reject(err, "rediss:// needs TLS, which Headrace lacks; run a TLS tunnel such as "
                              "stunnel on each host, and name it with redis://");
    if (!has_scheme(text, "redis://") && !has_scheme(text, "valkey://"))
        return hr_reject(err, "the store's URL must be " FORM);
    text = strchr(text, ':') + strlen("://");
    // The last @ ends the password, whatever else is in it.
    const char *at = strrchr(text, '@');
    if (at) {
        const char *colon = memchr(text, ':', (size_t)(at - text));
        // Without a colon there is only a password, as for redis-cli.
        if (!decode(url->user, sizeof url->user, text, colon ? colon : text) ||
            !decode(url->password, sizeof url->password, colon ? colon + 1 : text, at))
            return hr_reject(err, "the user or password in the store's URL is too long or has a "
                                  "stray %%; write a percent sign as %%25");
        text = at + 1;
    }
    if (!read_host(url, &text))
        return hr_reject(err, "the store's URL names no host; write " FORM
                              ", with an IPv6 address in brackets");
    if (*text == ':' && (text++, !read_number(&text, 1, 65535, &url->port)))
        return hr_reject(err, "the port in the store's URL must be from 1 to 65535");
    if (*text == '/' && *++text && !read_number(&text, 0, INT_MAX, &url->database))
        return hr_reject(err, "the database in the store's URL must be a number, such as /0");
    return !*text || hr_reject(err, "the store's URL has more than " FORM);
}

hr_path hr_redis_url_show(const hr_redis_url *url) {
    bool bracketed = strchr(url->host, ':');
    hr_path server =
        hr_path_format("redis://%s%s%s%s%s:%d", url->user, url->user[0] ? ":@" : "",
                       bracketed ? "[" : "", url->host, bracketed ? "]" : "", url->port);
    return url->database ? hr_path_format("%s/%d", server.text, url->database) : server;
}

bool hr_redis_check_url(const char *url, hr_error *err) {
    hr_redis_url parsed;
    return hr_redis_url_parse(&parsed, url, err);
}
