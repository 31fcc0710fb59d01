#include "store/redis.h"

#include "base/log.h"
#include "store/redis/handle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static void close_store(hr_store *store) {
    hr_redis_store *self = hr_redis_of(store);
    hr_redis_link_free(&self->link);
    for (int i = 0; i < HR_REDIS_SIDE_LINKS; i++)
        hr_redis_link_free(&self->side_links[i]);
    freeReplyObject(self->reply);
    free(self);
}

// The server syncs as its settings say. This only finds out whether it has lost anything.
static bool sync_store(hr_store *store, hr_error *err) {
    int64_t bytes;
    return hr_redis_size(store, &bytes, err);
}

// The server rewrites its own log.
static bool limit_log(hr_store *store, int64_t most_bytes, hr_error *err) {
    (void)store, (void)most_bytes, (void)err;
    return true;
}

static bool is_cut_off(const hr_store *store) {
    return ((const hr_redis_store *)store)->link.cut_off;
}

static bool take_name(hr_store *store, bool replace, hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    hr_redis_call call = {HR_LUA_TAKE_NAME, .numbers = {replace},
                          .texts = {{self->name_key.text, strlen(self->name_key.text)},
                                    {self->id, strlen(self->id)}}};
    int64_t taken;
    return hr_redis_run_for_integer(store, &call, &taken, err) &&
           (taken || hr_reject(err,
                               "%s: another run has that name; set fleet.name to a new one, "
                               "or take the name with --fresh",
                               store->title));
}

static void warn_of_risks(hr_store *store) {
    static const char *const words[] = {"CONFIG", "GET", "appendonly", "appendfsync",
                                        "maxmemory-policy"};
    hr_redis_command command = {0};
    for (size_t i = 0; i < HR_COUNT(words); i++)
        hr_redis_add_text(&command, words[i]);
    hr_error err;
    const redisReply *settings = hr_redis_ask(store, &command, &err);
    if (!settings || settings->elements == 0) {
        hr_log("%s: cannot read the server's settings; it may lose episodes unless it has "
               "`appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`",
               store->title);
        return;
    }
    const char *sync = hr_redis_field(settings, "appendfsync");
    const char *policy = hr_redis_field(settings, "maxmemory-policy");
    if (strcmp(hr_redis_field(settings, "appendonly"), "yes") != 0)
        hr_log("%s: the server has `appendonly no`, so its restart loses episodes or the whole "
               "run; set `appendonly yes` and `appendfsync always`",
               store->title);
    else if (strcmp(sync, "always") != 0)
        hr_log("%s: the server has `appendfsync %s`, so its crash can lose the latest episodes; "
               "set `appendfsync always`",
               store->title, sync);
    if (strcmp(policy, "noeviction") != 0)
        hr_log("%s: the server has `maxmemory-policy %s`, so it deletes parts of the run when it "
               "is full; set `maxmemory-policy noeviction`",
               store->title, policy);
}

static const hr_store_backend backend = {
    .close = close_store,
    .claim = hr_redis_claim,
    .renew = hr_redis_renew,
    .release = hr_redis_release,
    .deliver = hr_redis_deliver,
    .fetch_weights = hr_redis_fetch_weights,
    .begin_epoch = hr_redis_begin_epoch,
    .publish = hr_redis_publish,
    .take = hr_redis_take,
    .take_samples = hr_redis_take_samples,
    .scan_step = hr_redis_scan_step,
    .fail_group = hr_redis_fail_group,
    .read_backlog = hr_redis_read_backlog,
    .commit = hr_redis_commit,
    .sync = sync_store,
    .trim = hr_redis_trim,
    .limit_log = limit_log,
    .set_state = hr_redis_set_state,
    .drop_weights = hr_redis_drop_weights,
    .summarize = hr_redis_summarize,
    .size = hr_redis_size,
    .scan = hr_redis_scan,
    .list = hr_redis_list,
    .report = hr_redis_report,
    .list_workers = hr_redis_list_workers,
    .lease = hr_redis_lease,
    .write_manifest = hr_redis_write_manifest,
    .read_manifest = hr_redis_read_manifest,
    .is_cut_off = is_cut_off,
    .take_name = take_name,
    .warn_of_risks = warn_of_risks,
};

static bool set_address(hr_redis_store *self, const hr_store_address *address, hr_error *err) {
    hr_redis_url *url = &self->link.url;
    if (!hr_redis_url_parse(url, address->url, err))
        return false;
    const char *password = getenv(HR_REDIS_PASSWORD_VARIABLE);
    if (!url->password[0] && password &&
        snprintf(url->password, sizeof url->password, "%s", password) >= (int)sizeof url->password)
        return hr_reject(err, HR_REDIS_PASSWORD_VARIABLE " may have up to %zu bytes",
                         sizeof url->password - 1);
    const char *name = address->name ? address->name : "";
    self->title = hr_path_format("%s/#%s", hr_redis_url_show(url).text, name);
    self->name_key = hr_path_format("headrace:name:%s", name);
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        return hr_fail_errno(err, "cannot draw a random number");
    snprintf(self->token, sizeof self->token, "%016" PRIx64, token);
    return true;
}

// An id becomes part of keys and of a path.
static bool set_id(hr_redis_store *self, const char *id, hr_error *err) {
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (length == 0 || length > HR_REDIS_MAX_ID || id[length])
        return hr_reject(err, "%s: a run's id must be 1 to %d letters, digits, - or _",
                         self->title.text, HR_REDIS_MAX_ID);
    memcpy(self->id, id, length + 1);
    snprintf(self->prefix, sizeof self->prefix, "headrace:{%s}:", self->id);
    snprintf(self->run_key, sizeof self->run_key, "%srun", self->prefix);
    snprintf(self->records_key, sizeof self->records_key, "%srecords", self->prefix);
    return true;
}

// Leaves the id empty if the name leads nowhere.
static bool follow_name(hr_redis_store *self, hr_error *err) {
    hr_redis_command command = {0};
    hr_redis_add_text(&command, "GET");
    hr_redis_add_text(&command, self->name_key.text);
    const redisReply *id = hr_redis_ask(&self->base, &command, err);
    return id && (!id->str || set_id(self, id->str, err));
}

static bool find_run(hr_redis_store *self, const char *id, bool *found, hr_error *err) {
    if (!(id ? set_id(self, id, err) : follow_name(self, err)))
        return false;
    hr_redis_call find = {HR_LUA_FIND_RUN, .numbers = {self->link.writable}};
    int64_t exists = 0;
    if (self->id[0] && !hr_redis_run_for_integer(&self->base, &find, &exists, err))
        return false;
    *found = exists || (id && self->link.writable);
    return exists || !*found ||
           hr_redis_run_for_integer(&self->base, &(hr_redis_call){.script = HR_LUA_MAKE_RUN}, NULL,
                                    err);
}

bool hr_redis_open(hr_store **out, const hr_store_address *address, hr_store_access access,
                   hr_error *err) {
    *out = NULL;
    hr_redis_store *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->base = (hr_store){.backend = &backend, .title = self->title.text, .id = self->id};
    self->link.writable = access == HR_STORE_READ_WRITE;
    bool found = false;
    bool ok = set_address(self, address, err) && find_run(self, address->id, &found, err);
    if (!ok || !found) {
        close_store(&self->base);
        return ok;
    }
    if (address->weights_folder)
        self->weights_folder = hr_path_join(address->weights_folder, self->id);
    self->patience_s = address->patience_s;
    self->stop = address->stop;
    *out = &self->base;
    return true;
}
