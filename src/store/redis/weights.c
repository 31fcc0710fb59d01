// Weights in chunks on the server, or in a file that the server names.
#include "store/redis/handle.h"

#include "base/clock.h"
#include "store/weights_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { CHUNK_BYTES = 1 << 20 };
// A reader of several chunks has the server keep them for so long, and asks again that often.
static const double hold_s = 30, renew_hold_s = 5;

// The name says it all: EPOCH-STEP-SIZE-, and then a hash of the weights, or "file".
typedef struct {
    char name[96];
    hr_weights_version version; // that first published them
    int64_t size;
    bool in_file;
} weights_set;

static hr_redis_text name_of(const weights_set *set) {
    return (hr_redis_text){set->name, strlen(set->name)};
}

static bool parse_set(const char *name, weights_set *set) {
    int64_t *const numbers[] = {&set->version.epoch, &set->version.step, &set->size};
    if (snprintf(set->name, sizeof set->name, "%s", name) >= (int)sizeof set->name)
        return false;
    for (size_t i = 0; i < HR_COUNT(numbers); i++) {
        char *end;
        *numbers[i] = strtoll(name, &end, 10);
        if (*numbers[i] < 0 || *end != '-')
            return false;
        name = end + 1;
    }
    set->in_file = strcmp(name, "file") == 0;
    return true;
}

static int64_t count_chunks(const weights_set *set) {
    return set->in_file ? 0 : set->size / CHUNK_BYTES + (set->size % CHUNK_BYTES > 0);
}

static size_t chunk_size(const weights_set *set, int64_t index) {
    int64_t left = set->size - index * CHUNK_BYTES;
    return (size_t)(left < CHUNK_BYTES ? left : CHUNK_BYTES);
}

// Seeded so that a chunk of another set, or from another place, counts as damaged.
static uint64_t chunk_checksum(const weights_set *set, int64_t index, const char *bytes) {
    uint64_t seed = XXH3_64bits_withSeed(set->name, strlen(set->name), (uint64_t)index);
    return XXH3_64bits_withSeed(bytes, chunk_size(set, index), seed);
}

static bool upload(hr_store *store, const weights_set *set, const char *weights, hr_error *err) {
    hr_buf chunk = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < count_chunks(set); i++, weights += chunk_size(set, i - 1)) {
        uint64_t checksum = chunk_checksum(set, i, weights);
        hr_buf_truncate(&chunk, 0);
        hr_buf_append(&chunk, &checksum, sizeof checksum);
        hr_buf_append(&chunk, weights, chunk_size(set, i));
        hr_redis_call call = {
            HR_LUA_PUT_CHUNK, {(double)i}, .texts = {name_of(set), {chunk.data, chunk.size}}};
        ok = hr_buf_check(&chunk, err) && hr_redis_run_for_integer(store, &call, NULL, err);
    }
    hr_buf_free(&chunk);
    return ok;
}

static bool write_file(hr_redis_store *self, const weights_set *set, const void *weights,
                       hr_error *err) {
    const char *folder = self->weights_folder.text;
    if (hr_folder_make(folder, err) &&
        hr_weights_file_write(folder, set->version, weights, (size_t)set->size, err))
        return true;
    self->link.cut_off = strstr(err->message, "the disk is full") != NULL;
    return false;
}

bool hr_redis_publish(hr_store *store, const int64_t *step, const void *weights, size_t size,
                      hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    weights_set set = {.version.epoch = store->epoch,
                       .size = (int64_t)size,
                       .in_file = self->weights_folder.text[0] != '\0'};
    // Also keeps a learner that was replaced from writing a file.
    if (!hr_redis_run_for_integer(store, &(hr_redis_call){.script = HR_LUA_LEARNER_STEP},
                                  &set.version.step, err))
        return false;
    set.version.step = step ? *step : set.version.step;
    char last[17] = "file";
    if (!set.in_file)
        snprintf(last, sizeof last, "%016" PRIx64, (uint64_t)XXH3_64bits(weights, size));
    snprintf(set.name, sizeof set.name, "%" PRId64 "-%" PRId64 "-%zu-%s", set.version.epoch,
             set.version.step, size, last);
    hr_redis_call call = {HR_LUA_PUBLISH,
                          {(double)set.version.step, (double)count_chunks(&set)},
                          .texts = {name_of(&set)}};
    if (!(set.in_file ? write_file(self, &set, weights, err) : upload(store, &set, weights, err)) ||
        !hr_redis_run_for_integer(store, &call, NULL, err))
        return false;
    if (set.in_file)
        hr_weights_file_sweep(self->weights_folder.text, set.version);
    return true;
}

void hr_redis_sweep_folder(hr_store *store, int64_t epoch) {
    const char *folder = hr_redis_of(store)->weights_folder.text;
    if (folder[0])
        hr_weights_file_sweep_all(folder, epoch);
}

bool hr_redis_drop_weights(hr_store *store, hr_error *err) {
    if (!hr_redis_run_for_integer(store, &(hr_redis_call){.script = HR_LUA_DROP_WEIGHTS}, NULL,
                                  err))
        return false;
    hr_redis_sweep_folder(store, store->epoch);
    return true;
}

static bool hold(hr_store *store, const weights_set *set, double seconds, hr_error *err) {
    hr_redis_call call = {HR_LUA_HOLD_WEIGHTS, {seconds}, .texts = {name_of(set)}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

// Not through a script, which would copy the chunk twice more.
static bool append_chunk(hr_store *store, const weights_set *set, int64_t index, hr_buf *weights,
                         hr_error *err) {
    hr_path key = hr_path_format("%sweights:%s", hr_redis_of(store)->prefix, set->name);
    char field[24];
    snprintf(field, sizeof field, "%" PRId64, index);
    hr_redis_command command = {0};
    hr_redis_add_text(&command, "HGET");
    hr_redis_add_text(&command, key.text);
    hr_redis_add_text(&command, field);
    const redisReply *chunk = hr_redis_ask(store, &command, err);
    if (!chunk)
        return false;
    uint64_t checksum = 0;
    bool whole = chunk->len == sizeof checksum + chunk_size(set, index);
    if (whole)
        memcpy(&checksum, chunk->str, sizeof checksum);
    if (!whole || checksum != chunk_checksum(set, index, chunk->str + sizeof checksum))
        return hr_fail(err,
                       "%s: chunk %" PRId64 " of the weights of step %" PRId64 " is %s; the "
                       "learner's next step or start publishes anew",
                       store->title, index, set->version.step, chunk->str ? "damaged" : "missing");
    hr_buf_append(weights, chunk->str + sizeof checksum, chunk_size(set, index));
    return hr_buf_check(weights, err);
}

static bool download(hr_store *store, const weights_set *set, hr_buf *weights, hr_error *err) {
    hr_redis_link *link = &hr_redis_of(store)->link;
    bool holds = link->writable && count_chunks(set) > 1, ok = true;
    double next_hold = 0;
    for (int64_t i = 0; ok && i < count_chunks(set); i++) {
        if (holds && hr_now() >= next_hold) {
            next_hold = hr_now() + renew_hold_s;
            ok = hold(store, set, hold_s, err);
        }
        ok = ok && append_chunk(store, set, i, weights, err);
    }
    return (!holds || link->cut_off || hold(store, set, 0, err)) && ok;
}

static bool read_set(hr_store *store, const weights_set *set, hr_buf *weights, hr_error *err) {
    const char *folder = hr_redis_of(store)->weights_folder.text;
    if (!set->in_file)
        return download(store, set, weights, err);
    if (!folder[0])
        return hr_reject(err,
                         "%s keeps its weights in a shared folder; set fleet.weights to where "
                         "this host has it",
                         store->title);
    bool missing;
    if (hr_weights_file_read(folder, set->version, weights, &missing, err))
        return true;
    if (missing)
        hr_error_prefix(err, "fleet.weights must be the learner's folder");
    return false;
}

// Leaves *version {0} while no weights are published.
static bool find_published(hr_store *store, hr_weights_version *version, weights_set *set,
                           hr_error *err) {
    const redisReply *reply =
        hr_redis_run(store, &(hr_redis_call){.script = HR_LUA_FIND_WEIGHTS}, "[iis]", err);
    if (!reply || reply->element[2]->len == 0)
        return reply != NULL;
    *version = (hr_weights_version){reply->element[0]->integer, reply->element[1]->integer};
    return parse_set(reply->element[2]->str, set) ||
           hr_redis_fail_damaged(store, "the name of its weights cannot be read", err);
}

bool hr_redis_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                            bool *fetched, hr_error *err) {
    // The learner may replace or withdraw the weights during the read. Then look again.
    for (weights_set tried = {0};;) {
        hr_weights_version published = {0};
        weights_set set = {0};
        if (!find_published(store, &published, &set, err))
            return false;
        if (!hr_weights_are_newer(published, *version))
            return true;
        if (strcmp(set.name, tried.name) == 0)
            return false;
        hr_buf fresh = {0};
        *fetched = read_set(store, &set, &fresh, err);
        hr_buf_free(*fetched ? weights : &fresh);
        if (*fetched) {
            *weights = fresh;
            *version = published;
            return true;
        }
        if (hr_redis_of(store)->link.cut_off)
            return false;
        tried = set;
    }
}
