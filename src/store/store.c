#include "store/store.h"

#include "base/utf8.h"
#include "store/redis.h"
#include "store/sqlite.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

static bool at_least(int64_t value, int64_t least, const char *name, hr_error *err) {
    return value >= least ||
           hr_fail(err, "%s is %" PRId64 ", and must be at least %" PRId64, name, value, least);
}

static bool is_duration(double seconds, const char *name, hr_error *err) {
    return (isfinite(seconds) && seconds >= 0) ||
           hr_fail(err, "%s is %g, and must be a number of seconds", name, seconds);
}

static bool is_worker(uint64_t id, hr_error *err) {
    return id != 0 || hr_fail(err, "the id of a worker must not be 0");
}

static bool is_learner(const hr_store *store, hr_error *err) {
    return store->epoch > 0 || hr_fail(err, "a learner must begin an epoch first");
}

bool hr_store_open(hr_store **out, const char *folder, hr_store_access access, hr_error *err) {
    *out = NULL;
    return hr_sqlite_open(out, folder, access, NULL, err);
}

bool hr_store_open_at(hr_store **out, const hr_store_address *address, hr_store_access access,
                      hr_error *err) {
    *out = NULL;
    if (!is_duration(address->patience_s, "patience_s", err))
        return false;
    if (address->url)
        return hr_redis_open(out, address, access, err);
    if (!address->folder)
        return hr_fail(err, "a store needs a folder or a URL");
    bool makes = access == HR_STORE_READ_WRITE && address->id;
    return (!makes && !hr_store_exists(address->folder)) ||
           hr_sqlite_open(out, address->folder, access, address->stop, err);
}

void hr_store_close(hr_store *store) {
    if (store)
        store->backend->close(store);
}

// A call that ends here must not pass for one that the backend lost.
static bool passes(hr_store *store, bool checks) {
    store->refused = !checks;
    return checks;
}

// For a call with nothing to check.
static const hr_store_backend *backend_of(hr_store *store) {
    store->refused = false;
    return store->backend;
}

bool hr_store_is_cut_off(const hr_store *store) {
    return !store->refused && store->backend->is_cut_off(store);
}

const char *hr_store_title(const hr_store *store) {
    return store->title;
}

const char *hr_store_id(const hr_store *store) {
    return store->id;
}

bool hr_store_take_name(hr_store *store, bool replace, hr_error *err) {
    return !store->backend->take_name || backend_of(store)->take_name(store, replace, err);
}

void hr_store_warn_of_risks(hr_store *store) {
    if (store->backend->warn_of_risks)
        store->backend->warn_of_risks(store);
}

const char *hr_role_name(hr_role role) {
    static const char *const names[] = {"actor", "learner", "standby"};
    return (size_t)role < HR_COUNT(names) ? names[role] : "unknown";
}

const char *hr_fate_name(hr_fate fate) {
    static const char *const names[] = {"waiting", "trained", "stale", "no_signal", "failed"};
    return (size_t)fate < HR_COUNT(names) ? names[fate] : "unknown";
}

const char *hr_run_state_name(hr_run_state state) {
    static const char *const names[] = {"running", "finished", "stopped", "failed"};
    return (size_t)state < HR_COUNT(names) ? names[state] : "unknown";
}

hr_fate hr_store_first_fate(hr_verdict verdict) {
    static const hr_fate fates[] = {[HR_VERDICT_USABLE] = HR_FATE_WAITING,
                                    [HR_VERDICT_NO_SIGNAL] = HR_FATE_NO_SIGNAL,
                                    [HR_VERDICT_FAILED] = HR_FATE_FAILED};
    return fates[verdict];
}

uint64_t hr_store_checksum(int64_t id, const void *record, size_t size) {
    return XXH3_64bits_withSeed(record, size, (uint64_t)id);
}

hr_claim_answer hr_store_admit(const hr_store_queue *queue, const hr_claim_request *request) {
    if (queue->now.epoch == 0 || request->weights.epoch != queue->now.epoch)
        return HR_CLAIM_OLD_EPOCH;
    int64_t step = queue->now.step, held = request->weights.step;
    int64_t lag = held < step ? step - held : 0;
    int64_t coming = queue->claimed + queue->ready;
    // How stale the group will be when its turn comes. Dividing by the batch cannot overflow.
    if (lag + (coming + queue->taken) / request->batch > request->max_staleness)
        return HR_CLAIM_CEILING;
    return coming < request->lead ? HR_CLAIM_GRANTED : HR_CLAIM_LEAD;
}

bool hr_store_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                    hr_error *err) {
    return passes(store, at_least(request->batch, 1, "batch", err) &&
                             at_least(request->max_staleness, 0, "max_staleness", err) &&
                             at_least(request->weights.step, 0, "the step of the weights", err) &&
                             is_duration(request->ttl_s, "ttl_s", err)) &&
           store->backend->claim(store, request, claim, err);
}

bool hr_store_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s,
                    hr_error *err) {
    return passes(store, is_duration(ttl_s, "ttl_s", err)) &&
           (count == 0 || store->backend->renew(store, ids, count, ttl_s, err));
}

bool hr_store_release(hr_store *store, int64_t id, hr_error *err) {
    return backend_of(store)->release(store, id, err);
}

static bool check_named(const hr_named_sum *item, hr_error *err) {
    size_t length = strnlen(item->name, sizeof item->name);
    if (length > HR_MAX_NAME_BYTES || hr_utf8_valid_prefix(item->name, length) != length)
        return hr_fail(err, "the name of a sum must be up to %d bytes of UTF-8", HR_MAX_NAME_BYTES);
    return (isfinite(item->sum) ||
            hr_fail(err, "%s is %g, and must be finite", item->name, item->sum)) &&
           at_least(item->count, 0, "the count of a named sum", err);
}

static bool check_header(const hr_group_header *header, hr_error *err) {
    if ((unsigned)header->verdict > HR_VERDICT_FAILED)
        return hr_fail(err, "%d is no verdict", (int)header->verdict);
    if (!isfinite(header->reward_sum))
        return hr_fail(err, "reward_sum is %g, and must be finite", header->reward_sum);
    if (!isfinite(header->lowest_reward) || !isfinite(header->highest_reward))
        return hr_fail(err, "the rewards are from %g to %g, and must be finite",
                       header->lowest_reward, header->highest_reward);
    for (size_t i = 0; header->named && i < header->named->count; i++)
        if (!check_named(&header->named->items[i], err))
            return false;
    return at_least(header->failed, 0, "failed", err) &&
           at_least(header->episodes, header->failed, "episodes", err) &&
           at_least(header->successes, 0, "successes", err) &&
           at_least(header->judged, 0, "judged", err) && at_least(header->cut, 0, "cut", err) &&
           at_least(header->sampled_tokens, 0, "sampled_tokens", err) &&
           (header->verdict != HR_VERDICT_USABLE ||
            at_least(header->oldest_version, 0, "oldest_version", err));
}

bool hr_store_deliver(hr_store *store, const hr_group_header *header, const void *record,
                      size_t size, hr_error *err) {
    if (!passes(store, check_header(header, err)))
        return hr_fail_in(err, "cannot store group %" PRId64, header->id);
    return store->backend->deliver(store, header, size ? record : "", size, err);
}

bool hr_store_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                            bool *fetched, hr_error *err) {
    *fetched = false;
    return backend_of(store)->fetch_weights(store, version, weights, fetched, err);
}

bool hr_store_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch, hr_error *err) {
    if (!passes(store, at_least(checkpoint_step, 0, "the checkpoint's step", err)) ||
        !store->backend->begin_epoch(store, checkpoint_step, epoch, err))
        return false;
    store->epoch = *epoch;
    return true;
}

void hr_store_bind_to_lease(hr_store *store, uint64_t worker) {
    store->worker = worker;
}

void hr_store_join_epoch(hr_store *store, int64_t epoch) {
    store->epoch = epoch;
}

bool hr_store_publish(hr_store *store, const void *weights, size_t size, hr_error *err) {
    return passes(store, is_learner(store, err)) &&
           store->backend->publish(store, NULL, size ? weights : "", size, err);
}

bool hr_store_publish_as(hr_store *store, int64_t step, const void *weights, size_t size,
                         hr_error *err) {
    return passes(store,
                  is_learner(store, err) && at_least(step, 0, "the step of the weights", err)) &&
           store->backend->publish(store, &step, size ? weights : "", size, err);
}

bool hr_store_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                   bool *taken, hr_error *err) {
    *taken = false;
    return passes(store, is_learner(store, err) && at_least(batch, 1, "batch", err) &&
                             at_least(max_staleness, 0, "max_staleness", err)) &&
           store->backend->take(store, batch, max_staleness, groups, taken, err);
}

bool hr_store_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err) {
    *taken = false;
    return passes(store, is_learner(store, err) && at_least(samples, 1, "samples", err)) &&
           store->backend->take_samples(store, samples, taken, err);
}

bool hr_store_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                        bool *found, hr_error *err) {
    *found = false;
    return backend_of(store)->scan_step(store, step, from, group, found, err);
}

bool hr_store_fail_group(hr_store *store, int64_t id, hr_error *err) {
    return passes(store, is_learner(store, err)) && store->backend->fail_group(store, id, err);
}

bool hr_store_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err) {
    return backend_of(store)->read_backlog(store, backlog, err);
}

bool hr_store_commit(hr_store *store, const hr_step_commit *commit, hr_error *err) {
    return passes(store, is_learner(store, err) && is_duration(commit->busy_s, "busy_s", err) &&
                             is_duration(commit->wall_s, "wall_s", err)) &&
           store->backend->commit(store, commit, err);
}

bool hr_store_sync(hr_store *store, hr_error *err) {
    return backend_of(store)->sync(store, err);
}

bool hr_store_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err) {
    *trimmed = false;
    return passes(store, is_learner(store, err)) &&
           store->backend->trim(store, request, trimmed, err);
}

bool hr_store_limit_log(hr_store *store, int64_t most_bytes, hr_error *err) {
    return backend_of(store)->limit_log(store, most_bytes, err);
}

bool hr_store_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err) {
    if (!passes(store, (unsigned)state <= HR_RUN_FAILED))
        return hr_fail(err, "%d is no state of a run", (int)state);
    hr_buf text = {0};
    if (reason)
        hr_utf8_append_repaired(&text, reason, strlen(reason));
    size_t room = sizeof((hr_store_summary){0}.reason) - 1;
    if (text.size > room)
        hr_buf_truncate(&text, hr_utf8_valid_prefix(text.data, room));
    bool ok = passes(store, hr_buf_check(&text, err) && is_learner(store, err)) &&
              store->backend->set_state(store, state, hr_buf_text(&text), err);
    hr_buf_free(&text);
    return ok;
}

bool hr_store_drop_weights(hr_store *store, hr_error *err) {
    return passes(store, is_learner(store, err)) && store->backend->drop_weights(store, err);
}

static bool check_worker(const hr_worker *worker, hr_error *err) {
    size_t length = strnlen(worker->name, sizeof worker->name);
    if (length == sizeof worker->name || hr_utf8_valid_prefix(worker->name, length) != length)
        return hr_fail(err, "the name of a worker must be up to %zu bytes of UTF-8",
                       sizeof worker->name - 1);
    if ((unsigned)worker->role > HR_ROLE_STANDBY)
        return hr_fail(err, "%d is no role", (int)worker->role);
    if (!isfinite(worker->rate) || worker->rate < 0)
        return hr_fail(err, "rate is %g, and must be finite and at least 0", worker->rate);
    return is_worker(worker->id, err) && at_least(worker->ranks, 0, "ranks", err) &&
           at_least(worker->version.epoch, 0, "the epoch of the weights", err) &&
           at_least(worker->version.step, 0, "the step of the weights", err) &&
           at_least(worker->done, 0, "done", err);
}

bool hr_store_report(hr_store *store, const hr_worker *worker, hr_error *err) {
    return passes(store, check_worker(worker, err)) && store->backend->report(store, worker, err);
}

bool hr_store_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err) {
    *workers = NULL;
    *count = 0;
    return backend_of(store)->list_workers(store, workers, count, err);
}

bool hr_store_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err) {
    *held = false;
    return passes(store, is_worker(worker, err) && is_duration(ttl_s, "ttl_s", err)) &&
           store->backend->lease(store, worker, ttl_s, held, err);
}

bool hr_store_write_manifest(hr_store *store, const char *text, hr_error *err) {
    return passes(store, is_learner(store, err)) &&
           store->backend->write_manifest(store, text, err);
}

bool hr_store_read_manifest(hr_store *store, hr_buf *text, hr_error *err) {
    hr_buf_truncate(text, 0);
    return backend_of(store)->read_manifest(store, text, err);
}

bool hr_store_summarize(hr_store *store, hr_store_summary *summary, hr_error *err) {
    *summary = (hr_store_summary){0};
    return backend_of(store)->summarize(store, summary, NULL, err);
}

bool hr_store_summarize_named(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                              hr_error *err) {
    *summary = (hr_store_summary){0};
    named->count = 0;
    return backend_of(store)->summarize(store, summary, named, err);
}

bool hr_store_size(hr_store *store, int64_t *bytes, hr_error *err) {
    return backend_of(store)->size(store, bytes, err);
}

bool hr_store_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                   hr_error *err) {
    *found = false;
    return backend_of(store)->scan(store, from, group, found, err);
}

bool hr_store_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                   hr_error *err) {
    *count = 0;
    return backend_of(store)->list(store, before > 0 ? before : 0, groups, count, err);
}
