#include "lm/hub.h"

#include "base/json.h"
#include "base/log.h"
#include "lm/hub_cache.h"
#include "lm/hub_remote.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char CONFIG[] = "config.json", TOKENIZER[] = "tokenizer.json",
                  WEIGHTS[] = "model.safetensors", INDEX[] = "model.safetensors.index.json";

// What this process has learnt about one id. Kept until it ends.
typedef struct known_model {
    struct known_model *next;
    hr_hub_id id;
    hr_hub_commit commit; // "" until it is known
    int levels_done;
    bool cache_only; // the hub failed, for this reason:
    hr_error hub_failure;
} known_model;

typedef struct {
    known_model *model;
    hr_hub_settings settings;
    hr_hub_cache cache;
    hr_hub_remote remote;
} resolver;

typedef enum { PRESENT, ABSENT, NOT_CACHED } file_state;

static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;
static known_model *known_models;

static bool is_online(const resolver *r) {
    return !r->settings.offline && !r->model->cache_only;
}

static bool is_cached(const resolver *r, const char *name) {
    return hr_hub_cache_has(&r->cache, &r->model->commit, name);
}

static bool fail_not_cached(const resolver *r, const char *name, hr_error *err) {
    if (!r->settings.offline) {
        *err = r->model->hub_failure;
        return hr_fail_in(err, "%s is not in the cache", name);
    }
    return hr_reject(err,
                     "%s is set, and %s of %s@%s is not in the cache %s; unset it to download the "
                     "model, or give a model folder",
                     r->settings.offline, name, r->model->id.repo, r->model->id.revision,
                     r->settings.cache.text);
}

static bool fail_no_config(const resolver *r, const hr_hub_entry *entry, hr_error *err) {
    const char *repo = r->model->id.repo;
    if (entry->surely_absent)
        return hr_reject(err,
                         "%s has no config.json; choose a model in the transformers format, not "
                         "an adapter or GGUF files",
                         repo);
    return hr_reject(err,
                     "there is no folder %s, and %s has no such model with a config.json at '%s'; "
                     "check the spelling",
                     repo, r->settings.endpoint, r->model->id.revision);
}

// When the cache `can_do_without`, a failure turns this model to the cache and is no error.
static bool look_up(resolver *r, const char *revision, const char *name, bool can_do_without,
                    hr_hub_entry *entry, hr_error *err) {
    if (hr_hub_look_up(&r->remote, revision, name, !can_do_without, entry, err) &&
        (entry->exists || name != CONFIG || fail_no_config(r, entry, err)))
        return true;
    if (can_do_without) {
        r->model->cache_only = true;
        r->model->hub_failure = *err;
        hr_log("warning: using the cached copy of %s: %s", r->model->id.repo, err->message);
    }
    return can_do_without;
}

static bool has_size(const hr_path *path, int64_t size) {
    struct stat info;
    return stat(path->text, &info) == 0 && (size < 0 || info.st_size == size);
}

static bool store(resolver *r, const char *name, const hr_hub_entry *entry, hr_error *err) {
    const hr_hub_commit *commit = &r->model->commit;
    if (strcmp(entry->commit.text, commit->text) != 0)
        return hr_fail(err, "asked for %s of %s at commit %s, the hub gave commit %s; try again",
                       name, r->model->id.repo, commit->text, entry->commit.text);
    hr_path blob = hr_hub_cache_blob(&r->cache, entry->etag);
    int lock;
    if (!hr_folder_make(hr_path_parent(blob.text).text, err) ||
        !hr_hub_cache_lock(&r->cache, entry->etag, name, &lock, err))
        return hr_fail_in(err, "cannot use the model cache (HF_HOME moves it)");
    bool ok = is_cached(r, name) || has_size(&blob, entry->size) ||
              hr_hub_download(&r->remote, name, entry, blob.text, err);
    ok = ok && hr_hub_cache_link(&r->cache, commit, name, entry->etag, err);
    close(lock);
    return ok || hr_fail_in(err, "cannot download %s of %s", name, r->model->id.repo);
}

static bool fetch(resolver *r, const char *name, bool can_do_without, file_state *state,
                  hr_error *err) {
    const hr_hub_commit *commit = &r->model->commit;
    *state = is_cached(r, name)                                   ? PRESENT
             : hr_hub_cache_known_absent(&r->cache, commit, name) ? ABSENT
                                                                  : NOT_CACHED;
    if (*state != NOT_CACHED || !is_online(r))
        return true;
    hr_hub_entry entry;
    if (!look_up(r, commit->text, name, can_do_without, &entry, err))
        return false;
    if (!is_online(r))
        return true;
    if (entry.surely_absent)
        hr_hub_cache_mark_absent(&r->cache, commit, name);
    *state = entry.exists ? PRESENT : ABSENT;
    return !entry.exists || store(r, name, &entry, err);
}

static bool choose_commit(resolver *r, hr_error *err) {
    known_model *model = r->model;
    if (model->commit.text[0] || hr_hub_commit_parse(model->id.revision, &model->commit))
        return true;
    hr_hub_commit cached;
    bool has_copy = hr_hub_cache_read_ref(&r->cache, model->id.revision, &cached) &&
                    hr_hub_cache_has(&r->cache, &cached, CONFIG);
    hr_hub_entry entry = {0};
    if (is_online(r) && !look_up(r, model->id.revision, CONFIG, has_copy, &entry, err))
        return false;
    if (entry.exists) {
        model->commit = entry.commit;
        return is_cached(r, CONFIG) || store(r, CONFIG, &entry, err);
    }
    if (!has_copy)
        return fail_not_cached(r, CONFIG, err);
    model->commit = cached;
    return true;
}

static bool fetch_config(resolver *r, hr_error *err) {
    file_state state;
    if (!choose_commit(r, err) || !fetch(r, CONFIG, false, &state, err))
        return false;
    if (state == ABSENT)
        return fail_no_config(r, &(hr_hub_entry){.surely_absent = true}, err);
    return state == PRESENT || fail_not_cached(r, CONFIG, err);
}

// tokenizer.json comes last, so that an interrupted download never looks like a model without a
// chat template.
static bool fetch_tokenizer(resolver *r, hr_error *err) {
    static const char *const extras[] = {
        "tokenizer_config.json",  "special_tokens_map.json",
        "generation_config.json", "chat_template.jinja",
        "chat_template.json",     "additional_chat_templates/tool_use.jinja"};
    file_state state;
    for (size_t i = 0; i < HR_COUNT(extras); i++)
        if (!fetch(r, extras[i], is_cached(r, TOKENIZER), &state, err))
            return false;
    return fetch(r, TOKENIZER, false, &state, err) &&
           (state != NOT_CACHED || fail_not_cached(r, TOKENIZER, err));
}

static bool fetch_shards(resolver *r, json_t *shard_of, const char *index, hr_error *err) {
    if (json_object_size(shard_of) == 0)
        return hr_reject(err, "%s lists no weights under weight_map; choose another model", index);
    const char *tensor;
    json_t *shard;
    json_object_foreach(shard_of, tensor, shard) {
        if (!json_is_string(shard) ||
            !hr_hub_is_inner_path(json_string_value(shard), json_string_length(shard)))
            return hr_reject(err,
                             "%s: the file of '%.200s' is not a name inside the model's folder; "
                             "choose another model",
                             index, tensor);
    }
    json_object_foreach(shard_of, tensor, shard) {
        const char *name = json_string_value(shard);
        file_state state;
        if (!fetch(r, name, false, &state, err))
            return false;
        if (state == NOT_CACHED)
            return fail_not_cached(r, name, err);
        if (state == ABSENT)
            return hr_reject(err, "%s lacks %s, which its %s lists; choose another revision",
                             r->model->id.repo, name, INDEX);
    }
    return true;
}

static bool fetch_weights(resolver *r, hr_error *err) {
    file_state single, sharded;
    if (!fetch(r, WEIGHTS, is_cached(r, INDEX), &single, err))
        return false;
    if (single == PRESENT)
        return true;
    if (!fetch(r, INDEX, false, &sharded, err))
        return false;
    if (single == ABSENT && sharded == ABSENT)
        return hr_reject(err,
                         "%s has no safetensors weights (%s or %s); choose a model that has, or "
                         "convert it with save_pretrained of transformers and give that folder",
                         r->model->id.repo, WEIGHTS, INDEX);
    if (sharded != PRESENT)
        return fail_not_cached(r, single == ABSENT ? INDEX : WEIGHTS, err);
    hr_path path = hr_path_join(hr_hub_cache_snapshot(&r->cache, &r->model->commit).text, INDEX);
    json_t *index;
    if (!hr_json_load(path.text, &index, err))
        return false;
    bool ok = fetch_shards(r, json_object_get(index, "weight_map"), path.text, err);
    json_decref(index);
    return ok;
}

// The ref is what works offline, so it stays on an older commit of which more is cached.
static void move_ref(const resolver *r, hr_hub_need reached) {
    const known_model *model = r->model;
    if (strcmp(model->id.revision, model->commit.text) == 0)
        return;
    hr_hub_commit old;
    if (hr_hub_cache_read_ref(&r->cache, model->id.revision, &old)) {
        hr_hub_need had =
            hr_hub_cache_has(&r->cache, &old, WEIGHTS) || hr_hub_cache_has(&r->cache, &old, INDEX)
                ? HR_HUB_EVERYTHING
            : hr_hub_cache_has(&r->cache, &old, TOKENIZER) ? HR_HUB_TOKENIZER
                                                           : HR_HUB_CONFIG;
        if (had > reached || strcmp(old.text, model->commit.text) == 0)
            return;
    }
    hr_error err;
    if (!hr_hub_cache_write_ref(&r->cache, model->id.revision, &model->commit, &err))
        hr_log("warning: %s will not be found offline: %s", model->id.repo, err.message);
}

static bool resolve(known_model *model, hr_hub_need need, hr_path *folder, hr_error *err) {
    resolver r = {.model = model, .remote = {.settings = &r.settings, .id = &model->id}};
    if (!hr_hub_settings_read(&r.settings, err) || !hr_http_open(&r.remote.http, err))
        return false;
    hr_hub_cache_init(&r.cache, r.settings.cache.text, model->id.repo);
    bool ok = true;
    while (ok && model->levels_done <= (int)need) {
        ok = model->levels_done == HR_HUB_CONFIG      ? fetch_config(&r, err)
             : model->levels_done == HR_HUB_TOKENIZER ? fetch_tokenizer(&r, err)
                                                      : fetch_weights(&r, err);
        if (ok)
            move_ref(&r, (hr_hub_need)model->levels_done++);
    }
    hr_http_close(r.remote.http);
    if (ok)
        *folder = hr_hub_cache_snapshot(&r.cache, &model->commit);
    else
        model->cache_only = false; // a later call may find the hub back
    return ok;
}

static known_model *find_model(const hr_hub_id *id) {
    for (known_model *model = known_models; model; model = model->next)
        if (strcmp(model->id.repo, id->repo) == 0 && strcmp(model->id.revision, id->revision) == 0)
            return model;
    known_model *model = malloc(sizeof *model);
    if (model) {
        *model = (known_model){.next = known_models, .id = *id};
        known_models = model;
    }
    return model;
}

bool hr_hub_resolve(const char *model, hr_hub_need need, hr_path *folder, hr_error *err) {
    if (hr_folder_exists(model)) {
        *folder = hr_path_format("%s", model);
        return true;
    }
    hr_hub_id id;
    if (!hr_hub_id_parse(model, &id, err))
        return false;
    pthread_mutex_lock(&known_lock);
    known_model *known = find_model(&id);
    bool ok = known ? resolve(known, need, folder, err) : hr_no_memory(err);
    pthread_mutex_unlock(&known_lock);
    return ok;
}
