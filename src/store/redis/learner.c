#include "store/redis/handle.h"

#include <string.h>

bool hr_redis_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch, hr_error *err) {
    hr_redis_call call = {HR_LUA_BEGIN_EPOCH, .numbers = {(double)checkpoint_step},
                          .texts = {{&store->worker, store->worker ? sizeof store->worker : 0}}};
    if (!hr_redis_run_for_integer(store, &call, epoch, err))
        return false;
    hr_redis_sweep_folder(store, *epoch);
    return true;
}

// Fails the groups whose ids are in `damaged`, and replaces those with the ones that it finds.
static bool take_once(hr_store *store, int64_t batch, int64_t max_staleness,
                      hr_stored_group *groups, hr_buf *damaged, bool *full, hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    hr_redis_call call = {HR_LUA_TAKE,
                          .numbers = {self->take_unseen, (double)batch, (double)max_staleness},
                          .texts = {{damaged->data, damaged->size}}};
    size_t count;
    const redisReply *shown = hr_redis_run(store, &call, "a", err);
    self->take_unseen |= shown || self->link.cut_off;
    if (!shown || !hr_redis_read_groups(store, shown, groups, (size_t)batch, &count, err))
        return false;
    hr_buf_truncate(damaged, 0);
    for (size_t i = 0; i < count; i++)
        if (groups[i].damaged)
            hr_buf_append(damaged, &groups[i].header.id, sizeof groups[i].header.id);
    *full = count == (size_t)batch;
    return hr_buf_check(damaged, err);
}

bool hr_redis_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                   bool *taken, hr_error *err) {
    hr_buf damaged = {0};
    bool ok, full = false;
    do
        ok = take_once(store, batch, max_staleness, groups, &damaged, &full, err);
    while (ok && damaged.size);
    hr_buf_free(&damaged);
    hr_redis_of(store)->take_unseen &= !ok;
    *taken = ok && full;
    return ok;
}

bool hr_redis_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    hr_redis_call call = {HR_LUA_TAKE_SAMPLES, .numbers = {self->take_unseen, (double)samples}};
    int64_t enough = 0;
    bool ok = hr_redis_run_for_integer(store, &call, &enough, err);
    self->take_unseen = !ok && (self->take_unseen || self->link.cut_off);
    *taken = enough;
    return ok;
}

bool hr_redis_fail_group(hr_store *store, int64_t id, hr_error *err) {
    hr_redis_call call = {HR_LUA_FAIL_GROUP, .numbers = {(double)id}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

bool hr_redis_commit(hr_store *store, const hr_step_commit *commit, hr_error *err) {
    hr_redis_call call = {HR_LUA_COMMIT,
                          .numbers = {(double)commit->step, commit->skipped, commit->weights_follow,
                                      commit->busy_s, commit->wall_s}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

bool hr_redis_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err) {
    hr_redis_call call = {HR_LUA_SET_STATE, .numbers = {state},
                          .texts = {{reason, strlen(reason)}}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

bool hr_redis_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err) {
    hr_redis_call call = {HR_LUA_TRIM,
                          .numbers = {(double)request->resume_step, (double)request->played_before,
                                      (double)request->bytes}};
    int64_t any = 0;
    bool ok = hr_redis_run_for_integer(store, &call, &any, err);
    *trimmed = any;
    return ok;
}
