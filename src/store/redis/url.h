// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
#ifndef HR_STORE_REDIS_URL_H
#define HR_STORE_REDIS_URL_H

#include "base/file.h"

#define HR_REDIS_PASSWORD_VARIABLE "HEADRACE_STORE_PASSWORD"

// Decoded. The user and the password may be empty, and an IPv6 host has no brackets.
typedef struct {
    char user[256], password[2048], host[256];
    int port, database;
} hr_redis_url;

bool hr_redis_url_parse(hr_redis_url *url, const char *text, hr_error *err);
// Without the password.
hr_path hr_redis_url_show(const hr_redis_url *url);

#endif
