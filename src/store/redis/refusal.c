// What a server's refusals mean.
#include "store/redis/link.h"

#include "base/buf.h"
#include "base/prefix.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_VERSION = 7 };

#define TOO_OLD "use Redis 7.0 or later, or Valkey"
#define REPLICA "the server is a read-only replica; name its primary"

static const struct {
    const char *code;
    bool passes;
    const char *message;
} refusals[] = {
    {"WRONGPASS", false,
     "the server refused the user or the password; correct the URL, or " HR_REDIS_PASSWORD_VARIABLE
     " if that has none"},
    {"NOAUTH", false,
     "the server wants a password; set " HR_REDIS_PASSWORD_VARIABLE ", or write "
     "redis://:PASSWORD@HOST"},
    {"DENIED", false,
     "the server is in protected mode, and takes no other host; give it a password"},
    {"ERR DB index", false, "the server has no database of that number; try /0"},
    {"ERR unknown command", false, "the server is too old, or lacks HELLO or FCALL; " TOO_OLD},
    {"ERR wrong number of arguments for 'auth'", false, "the server is too old; " TOO_OLD},
    {"OOM", true, "the server's memory is full; raise its maxmemory, or lower learn.max_disk"},
    {"MISCONF", true, "the server cannot write to its disk, which may be full; see its log"},
    {"LOADING", true, "the server is loading its data"},
    {"BUSY", true, "the server is busy with a script"},
    {"READONLY", true, REPLICA},
    {"MASTERDOWN", true, REPLICA},
    {"NOREPLICAS", true, "the server has fewer replicas than its min-replicas-to-write"},
    {"ERR max number of clients", true, "the server has too many clients; raise its maxclients"},
};

bool hr_redis_has_code(const redisReply *reply, const char *code) {
    static const char aborted[] = "EXECABORT Transaction discarded because of: ";
    return reply->type == REDIS_REPLY_ERROR &&
           hr_starts_with(reply->str + (hr_starts_with(reply->str, aborted) ? strlen(aborted) : 0),
                          code);
}

bool hr_redis_fail_refused(hr_redis_link *link, const redisReply *reply, hr_error *err) {
    link->cut_off = false;
    // The scripts' own end with a bar, after which the server names the script.
    const char *text = reply->str;
    if (hr_redis_has_code(reply, "HEADRACE ")) {
        text += strlen("HEADRACE ");
        hr_status status = strstr(text, "newer Headrace") ? HR_BAD_INPUT : HR_FAILURE;
        hr_error_set(err, status, "%.*s", (int)strcspn(text, "|"), text);
        return false;
    }
    for (size_t i = 0; i < HR_COUNT(refusals); i++) {
        if (!hr_redis_has_code(reply, refusals[i].code))
            continue;
        link->cut_off = refusals[i].passes;
        hr_error_set(err, link->cut_off ? HR_FAILURE : HR_BAD_INPUT, "%s", refusals[i].message);
        return false;
    }
    bool denied = hr_redis_has_code(reply, "NOPERM") || strstr(text, "The user executing") ||
                  strstr(text, "ACL failure");
    if (link->url.password[0] && strstr(text, link->url.password))
        text = "its words would show the password";
    int shown = (int)strcspn(text, "|");
    if (denied)
        return hr_reject(err,
                         "the user lacks a permission (%.*s); give it ~headrace:* +@all "
                         "-@admin -@dangerous",
                         shown, text);
    return hr_fail(err, "the server refused a command: %.*s", shown, text);
}

const char *hr_redis_field(const redisReply *reply, const char *name) {
    for (size_t i = 0; i + 1 < reply->elements; i += 2)
        if (reply->element[i]->str && strcmp(reply->element[i]->str, name) == 0)
            return reply->element[i + 1]->str ? reply->element[i + 1]->str : "";
    return "";
}

bool hr_redis_check_hello(hr_redis_link *link, const redisReply *reply, hr_error *err) {
    const char *version = hr_redis_field(reply, "version"), *mode = hr_redis_field(reply, "mode");
    long major = strtol(version, NULL, 10);
    if (major < OLDEST_VERSION)
        return hr_reject(err, "the server is too old (version %ld); " TOO_OLD, major);
    if (strcmp(mode, "cluster") == 0)
        return hr_reject(err, "the server is in cluster mode; use one with `cluster-enabled no`");
    if (strcmp(mode, "sentinel") == 0)
        return hr_reject(err, "the server is a sentinel; name the primary that it watches");
    // A fail-over may yet make it the primary, or lead its name to that.
    link->cut_off = link->writable && strcmp(hr_redis_field(reply, "role"), "replica") == 0;
    return !link->cut_off || hr_fail(err, REPLICA);
}
