#include "store/redis/handle.h"

#include "base/utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    double groups, usable, scored, successes, judged, cut, sampled_tokens, reward_sum;
} stored_sums;

// As common.lua lists them.
typedef struct {
    double revision, epoch, shut_epoch, step, state, next_id, produced;
    double lowest_mean, highest_mean, busy_s, wall_s, trimmed, trimmed_step;
    double bytes, published_step, ready, ready_samples, taken;
    double fates[HR_FATE_FAILED + 1];
    stored_sums delivered, streak;
    double last_entry;
} counters;

// -1 for what no count can be, which unbalances a ledger.
static int64_t count_of(double value) {
    return value >= 0 && value <= 0x1p53 ? (int64_t)value : -1;
}

static bool unpack(hr_store *store, const redisReply *packed, counters *run, hr_error *err) {
    *run = (counters){0};
    if (packed->len != sizeof *run)
        return hr_redis_fail_damaged(store, "its counters cannot be read", err);
    memcpy(run, packed->str, sizeof *run);
    return true;
}

static bool read_counters(hr_store *store, counters *run, hr_error *err) {
    const redisReply *packed =
        hr_redis_run(store, &(hr_redis_call){.script = HR_LUA_READ_COUNTERS}, "s", err);
    return packed && unpack(store, packed, run, err);
}

bool hr_redis_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err) {
    counters run;
    if (!read_counters(store, &run, err))
        return false;
    *backlog = (hr_store_backlog){count_of(run.step), count_of(run.ready_samples)};
    return true;
}

bool hr_redis_size(hr_store *store, int64_t *bytes, hr_error *err) {
    counters run;
    bool ok = read_counters(store, &run, err);
    *bytes = ok ? count_of(run.bytes) : 0;
    return ok;
}

static hr_group_sums sums_of(const stored_sums *sums) {
    return (hr_group_sums){count_of(sums->groups),         count_of(sums->usable),
                           count_of(sums->scored),         count_of(sums->successes),
                           count_of(sums->judged),         count_of(sums->cut),
                           count_of(sums->sampled_tokens), sums->reward_sum};
}

// `produced` is counted apart from the fates, so comparing them is a real check.
static bool read_ledger(hr_store *store, const counters *run, hr_ledger *ledger, hr_error *err) {
    int64_t *const accounts[] = {[HR_FATE_WAITING] = &ledger->waiting,
                                 [HR_FATE_TRAINED] = &ledger->trained,
                                 [HR_FATE_STALE] = &ledger->stale,
                                 [HR_FATE_NO_SIGNAL] = &ledger->no_signal,
                                 [HR_FATE_FAILED] = &ledger->failed};
    int64_t left = ledger->produced = count_of(run->produced);
    bool counts = true;
    for (size_t fate = 0; fate < HR_COUNT(accounts); fate++) {
        *accounts[fate] = count_of(run->fates[fate]);
        counts &= *accounts[fate] >= 0;
        left -= *accounts[fate];
    }
    return (counts && left == 0) ||
           hr_redis_fail_damaged(store, "its ledger does not balance", err);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const hr_named_sum *)a)->name, ((const hr_named_sum *)b)->name);
}

static bool read_named(hr_store *store, const redisReply *pairs, hr_named_sums *named,
                       hr_error *err) {
    for (size_t i = 0; i + 1 < pairs->elements && i / 2 < HR_MAX_NAMES; i += 2) {
        const redisReply *name = pairs->element[i], *total = pairs->element[i + 1];
        double numbers[2];
        if (!name->str || name->len > HR_MAX_NAME_BYTES || total->len != sizeof numbers ||
            hr_utf8_valid_prefix(name->str, name->len) != name->len)
            return hr_redis_fail_damaged(store, "a sum cannot be read", err);
        memcpy(numbers, total->str, sizeof numbers);
        if (!hr_named_sums_add(named, name->str, numbers[0], count_of(numbers[1]), err))
            return false;
    }
    if (named->count)
        qsort(named->items, named->count, sizeof *named->items, compare_names);
    return true;
}

bool hr_redis_summarize(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                        hr_error *err) {
    hr_redis_call call = {HR_LUA_SUMMARIZE, .numbers = {named != NULL}};
    const redisReply *reply = hr_redis_run(store, &call, "[sisa]", err);
    counters run;
    if (!reply || !unpack(store, reply->element[0], &run, err))
        return false;
    if (!(run.state >= 0 && run.state <= HR_RUN_FAILED))
        return hr_redis_fail_damaged(store, "it has an unknown state", err);
    bool scored = run.lowest_mean <= run.highest_mean;
    *summary = (hr_store_summary){
        .epoch = count_of(run.epoch),
        .step = count_of(run.step),
        .state = (hr_run_state)run.state,
        .claimed = reply->element[1]->integer,
        .ready = count_of(run.ready),
        .taken = count_of(run.taken),
        .next_id = count_of(run.next_id),
        .delivered = sums_of(&run.delivered),
        .streak = sums_of(&run.streak),
        .lowest_mean = scored ? run.lowest_mean : NAN,
        .highest_mean = scored ? run.highest_mean : NAN,
        .busy_s = run.busy_s,
        .wall_s = run.wall_s,
        .trimmed = count_of(run.trimmed),
        .trimmed_step = count_of(run.trimmed_step),
    };
    snprintf(summary->reason, sizeof summary->reason, "%s", reply->element[2]->str);
    return read_ledger(store, &run, &summary->ledger, err) &&
           (!named || read_named(store, reply->element[3], named, err));
}
