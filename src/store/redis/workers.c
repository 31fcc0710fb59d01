#include "store/redis/handle.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Little-endian.
typedef struct {
    uint64_t id;
    int64_t role, ranks;
    hr_weights_version version;
    int64_t done, left;
    double rate;
    hr_load load;
    char name[sizeof((hr_worker){0}.name)];
} report;

// As workers.lua stores it.
typedef struct {
    double place, heard_us;
    report report;
} stored_report;

bool hr_redis_report(hr_store *store, const hr_worker *worker, hr_error *err) {
    report sent = {worker->id,   worker->role, worker->ranks,        worker->version,
                   worker->done, worker->left, .rate = worker->rate, .load = worker->load};
    memcpy(sent.name, worker->name, strnlen(worker->name, sizeof sent.name - 1));
    hr_redis_call call = {HR_LUA_REPORT, .numbers = {HR_MAX_WORKERS, worker->left},
                          .texts = {{&worker->id, sizeof worker->id}, {&sent, sizeof sent}}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

static stored_report unpack(const redisReply *packed) {
    stored_report stored;
    memcpy(&stored, packed->str, sizeof stored);
    return stored;
}

static int compare_places(const void *a, const void *b) {
    double first = unpack(*(redisReply *const *)a).place,
           second = unpack(*(redisReply *const *)b).place;
    return (first > second) - (first < second);
}

bool hr_redis_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err) {
    *workers = NULL;
    *count = 0;
    const redisReply *reply =
        hr_redis_run(store, &(hr_redis_call){.script = HR_LUA_LIST_WORKERS}, "[ia]", err);
    if (!reply)
        return false;
    const redisReply *list = reply->element[1];
    for (size_t i = 0; i < list->elements; i++)
        if (list->element[i]->len != sizeof(stored_report))
            return hr_redis_fail_damaged(store, "a worker's report cannot be read", err);
    if (list->elements == 0)
        return true;
    *workers = calloc(list->elements, sizeof **workers);
    if (!*workers)
        return hr_no_memory(err);
    qsort(list->element, list->elements, sizeof(redisReply *), compare_places);
    for (; *count < list->elements; ++*count) {
        stored_report stored = unpack(list->element[*count]);
        hr_worker *worker = &(*workers)[*count];
        *worker = (hr_worker){
            .id = stored.report.id,
            .role = (hr_role)stored.report.role,
            .ranks = stored.report.ranks,
            .version = stored.report.version,
            .done = stored.report.done,
            .rate = stored.report.rate,
            .load = stored.report.load,
            .left = stored.report.left,
            .silent_s = fmax((double)reply->element[0]->integer - stored.heard_us, 0) / 1e6,
        };
        memcpy(worker->name, stored.report.name, sizeof worker->name - 1);
    }
    return true;
}

bool hr_redis_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err) {
    hr_redis_call call = {HR_LUA_LEASE, .numbers = {ttl_s}, .texts = {{&worker, sizeof worker}}};
    int64_t granted = 0;
    bool ok = hr_redis_run_for_integer(store, &call, &granted, err);
    *held = granted;
    return ok;
}

bool hr_redis_write_manifest(hr_store *store, const char *text, hr_error *err) {
    hr_redis_call call = {HR_LUA_WRITE_MANIFEST, .texts = {{text, strlen(text)}}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

bool hr_redis_read_manifest(hr_store *store, hr_buf *text, hr_error *err) {
    const redisReply *reply =
        hr_redis_run(store, &(hr_redis_call){.script = HR_LUA_READ_MANIFEST}, "s", err);
    if (!reply)
        return false;
    hr_buf_truncate(text, 0);
    hr_buf_append(text, reply->str, reply->len);
    return hr_buf_check(text, err);
}
