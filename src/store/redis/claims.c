#include "store/redis/handle.h"

bool hr_redis_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                    hr_error *err) {
    hr_redis_call call = {
        HR_LUA_CLAIM,
        .numbers = {(double)request->weights.epoch, (double)request->weights.step,
                    (double)request->batch, (double)request->max_staleness, (double)request->lead,
                    request->ttl_s, HR_LINE_SECONDS},
        .texts = {{&request->worker, request->worker ? sizeof request->worker : 0}}};
    const redisReply *reply = hr_redis_run(store, &call, "[ii]", err);
    if (reply)
        *claim =
            (hr_claim){(hr_claim_answer)reply->element[0]->integer, reply->element[1]->integer};
    return reply != NULL;
}

bool hr_redis_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s,
                    hr_error *err) {
    hr_redis_call call = {HR_LUA_RENEW, .numbers = {ttl_s}, .texts = {{ids, count * sizeof *ids}}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}

bool hr_redis_release(hr_store *store, int64_t id, hr_error *err) {
    hr_redis_call call = {HR_LUA_RELEASE, .numbers = {(double)id}};
    return hr_redis_run_for_integer(store, &call, NULL, err);
}
