// Runs scripts, and tries again while the server is cut off.
#include "store/redis/handle.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

static const double first_pause_s = 0.01, longest_pause_s = 0.25;
// The server remembers a call, and keeps an unfinished upload, for this long beyond the patience.
static const double spare_memory_s = 3600, longest_memory_s = 30 * 86400;

// ARGV[1], as common.lua unpacks it.
typedef struct {
    double epoch, revision, is_new_link, call_number, memory_s;
    double numbers[HR_COUNT((hr_redis_call){0}.numbers)];
} call_numbers;

static bool ask(hr_redis_store *self, const hr_redis_command *command, hr_error *err) {
    freeReplyObject(self->reply);
    return hr_redis_link_ask(&self->link, command, &self->reply, err);
}

// Of the replies to a transaction, the one that says what went wrong, or else the script's result.
static redisReply **telling_reply(redisReply **replies, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (replies[i]->type == REDIS_REPLY_ERROR)
            return &replies[i];
    if (!hr_redis_has_shape(replies[count - 1], "[**]"))
        return &replies[count - 1];
    redisReply **results = replies[count - 1]->element;
    return &results[results[0]->type == REDIS_REPLY_STRING ||
                    results[1]->type == REDIS_REPLY_ERROR];
}

static bool ask_in_transaction(hr_redis_store *self, const hr_redis_command *first,
                               const hr_redis_command *second, hr_error *err) {
    hr_redis_command commands[] = {{0}, *first, *second, {0}};
    redisReply *replies[HR_COUNT(commands)] = {0};
    hr_redis_add_text(&commands[0], "MULTI");
    hr_redis_add_text(&commands[3], "EXEC");
    bool ok = hr_redis_link_send(&self->link, commands, HR_COUNT(commands), err);
    for (size_t i = 0; ok && i < HR_COUNT(replies); i++)
        ok = hr_redis_link_await(&self->link, &replies[i], err);
    if (ok) {
        redisReply **reply = telling_reply(replies, HR_COUNT(replies));
        freeReplyObject(self->reply);
        self->reply = *reply;
        *reply = NULL;
    }
    for (size_t i = 0; i < HR_COUNT(replies); i++)
        freeReplyObject(replies[i]);
    return ok;
}

static bool ask_for_call(hr_redis_store *self, const hr_redis_call *call,
                         const hr_redis_command *script, hr_error *err) {
    return call->first ? ask_in_transaction(self, call->first, script, err)
                       : ask(self, script, err);
}

static bool load_library(hr_redis_store *self, hr_error *err) {
    hr_buf source = {0};
    hr_lua_append_library(&source);
    hr_redis_command command = {0};
    hr_redis_add_text(&command, "FUNCTION");
    hr_redis_add_text(&command, "LOAD");
    hr_redis_add_text(&command, "REPLACE"); // another handle may have been quicker
    hr_redis_add_bytes(&command, source.data, source.size);
    bool ok = hr_buf_check(&source, err) && ask(self, &command, err);
    hr_buf_free(&source);
    return ok;
}

static bool ask_script(hr_redis_store *self, const hr_redis_call *call, hr_error *err) {
    hr_lua_name name = hr_lua_name_of(call->script);
    call_numbers numbers = {(double)self->base.epoch, (double)self->revision, self->link.is_new,
                            (double)self->call_number,
                            .memory_s =
                                fmin(ceil(self->patience_s) + spare_memory_s, longest_memory_s)};
    memcpy(numbers.numbers, call->numbers, sizeof numbers.numbers);
    hr_redis_command command = {0};
    hr_redis_add_text(&command, hr_lua_writes(call->script) ? "FCALL" : "FCALL_RO");
    hr_redis_add_text(&command, name.text);
    hr_redis_add_text(&command, "1");
    hr_redis_add_text(&command, self->run_key);
    hr_redis_add_bytes(&command, &numbers, sizeof numbers);
    hr_redis_add_text(&command, self->token);
    for (size_t i = 0; i < HR_COUNT(call->texts); i++)
        hr_redis_add_bytes(&command, call->texts[i].bytes, call->texts[i].size);
    if (!ask_for_call(self, call, &command, err))
        return false;
    if (!hr_redis_has_code(self->reply, "ERR Function not found"))
        return true;
    return load_library(self, err) &&
           (self->reply->type == REDIS_REPLY_ERROR || ask_for_call(self, call, &command, err));
}

static bool try_once(hr_redis_store *self, const hr_redis_call *call,
                     const hr_redis_command *command, hr_error *err) {
    self->link.cut_off = false;
    if (!hr_redis_link_open(&self->link, err) ||
        !(call ? ask_script(self, call, err) : ask(self, command, err)))
        return false;
    // After a fail-over, the host's name may lead to the new primary.
    if (hr_redis_has_code(self->reply, "READONLY"))
        hr_redis_link_drop(&self->link);
    return self->reply->type != REDIS_REPLY_ERROR ||
           hr_redis_fail_refused(&self->link, self->reply, err);
}

// With either a call or a command.
static bool try_patiently(hr_redis_store *self, const hr_redis_call *call,
                          const hr_redis_command *command, hr_error *err) {
    double deadline = hr_now() + self->patience_s, pause_s = first_pause_s;
    bool was_open = self->link.stage == HR_LINK_OPEN, told = false;
    while (!try_once(self, call, command, err)) {
        bool went_stale = was_open && self->link.stage != HR_LINK_OPEN;
        was_open = false;
        if (self->link.cut_off && went_stale)
            continue;
        double left_s = deadline - hr_now();
        if (!self->link.cut_off || left_s <= 0 || (self->stop && *self->stop))
            return hr_fail_in(err, "%s", self->title.text);
        if (!told)
            hr_log("%s: %s; trying again for %.0f s", self->title.text, err->message, left_s);
        told = true;
        hr_sleep(fmin(pause_s, left_s));
        pause_s = fmin(2 * pause_s, longest_pause_s);
    }
    if (told)
        hr_log("%s: the server is back", self->title.text);
    return true;
}

const redisReply *hr_redis_ask(hr_store *store, const hr_redis_command *command, hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    return try_patiently(self, NULL, command, err) ? self->reply : NULL;
}

static uint64_t hash_call(const hr_redis_call *call) {
    uint64_t hash = XXH3_64bits_withSeed(call->numbers, sizeof call->numbers, call->script);
    for (size_t i = 0; i < HR_COUNT(call->texts); i++)
        hash = XXH3_64bits_withSeed(call->texts[i].bytes, call->texts[i].size, hash);
    return hash | 1;
}

// A caller that repeats a call which was cut off repeats its number too.
static bool run_numbered(hr_redis_store *self, const hr_redis_call *call, hr_error *err) {
    self->call_number += !self->unanswered || self->unanswered != hash_call(call);
    bool ok = try_patiently(self, call, NULL, err);
    self->unanswered = !ok && self->link.cut_off ? hash_call(call) : 0;
    return ok;
}

const redisReply *hr_redis_run(hr_store *store, const hr_redis_call *call, const char *shape,
                               hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    self->link.cut_off = false;
    if (hr_lua_writes(call->script) && !self->link.writable) {
        hr_error_set(err, HR_FAILURE, "%s was opened read-only", self->title.text);
        return NULL;
    }
    if (!(hr_lua_is_numbered(call->script) ? run_numbered(self, call, err)
                                           : try_patiently(self, call, NULL, err)))
        return NULL;
    const redisReply *reply = self->reply;
    if (!hr_redis_has_shape(reply, "[ii*]") || !hr_redis_has_shape(reply->element[2], shape)) {
        hr_redis_fail_damaged(store, "a reply cannot be read", err);
        return NULL;
    }
    self->revision = reply->element[0]->integer;
    if (reply->element[1]->integer)
        self->link.is_new = false;
    return reply->element[2];
}

bool hr_redis_run_for_integer(hr_store *store, const hr_redis_call *call, int64_t *result,
                              hr_error *err) {
    const redisReply *reply = hr_redis_run(store, call, "i", err);
    if (reply && result)
        *result = reply->integer;
    return reply != NULL;
}

static bool has_type(const redisReply *reply, char letter) {
    return letter == '*' || reply->type == (letter == 'i'   ? REDIS_REPLY_INTEGER
                                            : letter == 's' ? REDIS_REPLY_STRING
                                                            : REDIS_REPLY_ARRAY);
}

bool hr_redis_has_shape(const redisReply *reply, const char *shape) {
    if (shape[0] != '[')
        return has_type(reply, shape[0]);
    bool ok = has_type(reply, 'a') && reply->elements == strlen(shape) - 2;
    for (size_t i = 0; ok && i < reply->elements; i++)
        ok = has_type(reply->element[i], shape[i + 1]);
    return ok;
}

bool hr_redis_fail_damaged(hr_store *store, const char *what, hr_error *err) {
    return hr_fail(err,
                   "%s: the run is damaged: %s; restore the server from a copy, or start anew "
                   "with --fresh",
                   store->title, what);
}
