#include "run/manifest.h"

#include "run/task.h"

enum { FORMAT = 1 };

bool hr_manifest_make_terms(json_t **terms, const hr_run_config *config, hr_error *err) {
    const hr_task *task = config->task;
    *terms = json_pack("{ss sI sI}", "task", task->name, "seed", (json_int_t)config->seed,
                       "rollout.group_size", (json_int_t)task->group_size(config));
    return (*terms || hr_no_memory(err)) && (!task->terms || task->terms(config, *terms, err));
}

static json_t *pace_of(const hr_run_config *config) {
    return json_pack("{sI sf sI sI sI sI sf sf}", "learn.steps", (json_int_t)config->steps,
                     "learn.minutes", config->minutes, "learn.batch", (json_int_t)config->batch,
                     "learn.updates", (json_int_t)config->updates, "learn.max_staleness",
                     (json_int_t)config->max_staleness, "learn.window_fill",
                     (json_int_t)config->window.fill, "learn.reuse", config->window.reuse,
                     "fleet.lease", config->fleet.lease_s);
}

bool hr_manifest_publish(const hr_run_config *config, json_t *terms, hr_store *store,
                         hr_error *err) {
    const hr_task *task = config->task;
    json_t *brief = NULL, *manifest = NULL;
    hr_store_summary summary;
    hr_buf text = {0};
    bool ok = hr_store_summarize(store, &summary, err) &&
              (!task->brief || task->brief(config, summary.next_id, &brief, err));
    if (ok)
        manifest =
            json_pack("{si ss sf sO so sO*}", "format", FORMAT, "run", config->id, "started",
                      config->started, "terms", terms, "pace", pace_of(config), "brief", brief);
    if (manifest)
        hr_json_append(&text, manifest);
    ok = ok && (manifest || hr_no_memory(err)) && hr_buf_check(&text, err) &&
         hr_store_write_manifest(store, text.data, err);
    hr_buf_free(&text);
    json_decref(manifest);
    json_decref(brief);
    return ok;
}

// The id names a folder on each actor's disk.
static bool unpack(hr_manifest *self) {
    return json_unpack(self->json, "{ss sF so s{sI sF sI sI sI sI sF sF} s?o}", "run", &self->id,
                       "started", &self->started, "terms", &self->terms, "pace", "learn.steps",
                       &self->steps, "learn.minutes", &self->minutes, "learn.batch", &self->batch,
                       "learn.updates", &self->updates, "learn.max_staleness", &self->max_staleness,
                       "learn.window_fill", &self->fill, "learn.reuse", &self->reuse, "fleet.lease",
                       &self->lease_s, "brief", &self->brief) == 0 &&
           (self->task = hr_json_string_at(self->terms, "task")) &&
           !self->id[strspn(self->id, "0123456789abcdef")] && self->batch > 0 &&
           self->batch <= INT32_MAX && self->updates > 0 && self->updates <= INT32_MAX &&
           self->max_staleness >= 0 && self->max_staleness <= INT32_MAX;
}

static bool parse(hr_manifest *manifest, const hr_buf *text, const char *title, hr_error *err) {
    bool is_json = hr_json_parse(text->data, text->size, &manifest->json, err);
    json_int_t format = is_json ? json_integer_value(json_object_get(manifest->json, "format")) : 0;
    if (format > FORMAT)
        return hr_reject(err,
                         "the manifest of %s has format %lld, and this Headrace reads %d; use the "
                         "same Headrace as the learner",
                         title, format, FORMAT);
    return (format == FORMAT && unpack(manifest)) ||
           hr_fail(err, "the manifest of %s is damaged; start the learner again, which writes it",
                   title);
}

bool hr_manifest_read(hr_manifest *manifest, hr_store *store, hr_error *err) {
    *manifest = (hr_manifest){0};
    hr_buf text = {0};
    bool ok = hr_store_read_manifest(store, &text, err) &&
              (text.size == 0 || parse(manifest, &text, hr_store_title(store), err));
    hr_buf_free(&text);
    return ok;
}

void hr_manifest_follow(const hr_manifest *manifest, hr_run_config *config) {
    config->started = manifest->started;
    config->steps = manifest->steps;
    config->minutes = manifest->minutes;
    config->batch = manifest->batch;
    config->updates = manifest->updates;
    config->max_staleness = manifest->max_staleness;
    config->window.fill = manifest->fill;
    config->window.reuse = manifest->reuse;
}

const char *hr_manifest_difference(const hr_manifest *manifest, json_t *terms) {
    const char *key;
    json_t *own;
    json_object_foreach(terms, key, own) {
        if (!json_equal(json_object_get(manifest->terms, key), own))
            return key;
    }
    return NULL;
}

bool hr_manifest_check(const hr_manifest *manifest, json_t *terms, hr_error *err) {
    const char *key = hr_manifest_difference(manifest, terms);
    if (!key)
        return true;
    const json_t *wanted = json_object_get(manifest->terms, key);
    hr_buf values = {0};
    hr_json_append(&values, json_object_get(terms, key));
    hr_buf_puts(&values, ", and the run's is ");
    hr_json_append(&values, wanted ? wanted : json_null());
    hr_error_set(err, HR_BAD_INPUT,
                 "this actor does not fit the run: its %s is %s; give it the learner's config "
                 "and overrides, and copies of the same files",
                 key, hr_buf_text(&values));
    hr_buf_free(&values);
    return false;
}
