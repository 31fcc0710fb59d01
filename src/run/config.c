#include "run/config.h"

#include "env/secrets.h"
#include "run/task.h"
#include "store/redis.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_STEPS = 100 };

#define FIELD(name) offsetof(hr_run_config, name)

static const char *const optimizers[] = {
    [HR_ADAMW] = "adamw", [HR_SGD] = "sgd", [HR_MUON] = "muon", NULL};
static const char *const schedules[] = {
    [HR_SCHEDULE_CONSTANT] = "constant", [HR_SCHEDULE_COSINE] = "cosine", NULL};

static const char *const backends[] = {[HR_BACKEND_C] = "c", [HR_BACKEND_JAX] = "jax", NULL};
static const char *const jax_keys[] = {"learn.precision", "learn.mesh.data", "learn.mesh.tensor"};
static const char *const precisions[] = {"bf16", "f32", NULL};

static const hr_setting task_row = {"task", HR_SETTING_TEXT, FIELD(task_name), .fallback = "agent"};

static const hr_setting shared_rows[] = {
    {"seed", HR_SETTING_INT, FIELD(seed), .fallback = "1"},
    {"store", HR_SETTING_TEXT, FIELD(store), .fallback = NULL},
    {"fleet.name", HR_SETTING_TEXT, FIELD(fleet.name), .fallback = NULL},
    {"fleet.weights", HR_SETTING_PATH, FIELD(fleet.weights), .fallback = NULL},
    {"fleet.spool", HR_SETTING_PATH, FIELD(fleet.spool), .fallback = NULL},
    {"fleet.lease", HR_SETTING_REAL, FIELD(fleet.lease_s), "15", 0.1, .max = 3600},
    {"fleet.patience", HR_SETTING_REAL, FIELD(fleet.patience_s), "600", .max = 1e7},
    {"eval.every", HR_SETTING_INT, FIELD(eval_every), .fallback = NULL},
    {"rollout.threads", HR_SETTING_INT, FIELD(actor_threads), "auto", 1, HR_MAX_THREADS,
     .allow_auto = true},
    {"learn.steps", HR_SETTING_INT, FIELD(steps), NULL, 1, .max = 1e9},
    {"learn.minutes", HR_SETTING_REAL, FIELD(minutes), .above_min = true},
    {"learn.batch", HR_SETTING_INT, FIELD(batch), "4", 1, .max = 65536},
    {"learn.updates", HR_SETTING_INT, FIELD(updates), "1", 1, .max = 1000},
    {"learn.optimizer", HR_SETTING_CHOICE, FIELD(optimizer.kind), "adamw", .choices = optimizers},
    {"learn.lr", HR_SETTING_REAL, FIELD(rate), .fallback = "1.0e-4"},
    {"learn.schedule", HR_SETTING_CHOICE, FIELD(schedule), "constant", .choices = schedules},
    {"learn.warmup", HR_SETTING_INT, FIELD(warmup), .fallback = "0"},
    {"learn.beta1", HR_SETTING_REAL, FIELD(optimizer.beta1), "0.9", .max = 0.999999},
    {"learn.beta2", HR_SETTING_REAL, FIELD(optimizer.beta2), "0.999", .max = 0.999999},
    {"learn.epsilon", HR_SETTING_REAL, FIELD(optimizer.epsilon), "1.0e-8", .min = 1e-30},
    {"learn.momentum", HR_SETTING_REAL, FIELD(optimizer.momentum), "0", .max = 1},
    {"learn.weight_decay", HR_SETTING_REAL, FIELD(optimizer.weight_decay), .fallback = "0"},
    {"learn.grad_clip", HR_SETTING_REAL, FIELD(optimizer.clip), .fallback = "1.0"},
    {"learn.checkpoint_every", HR_SETTING_INT, FIELD(checkpoint_every), "10", .min = 1},
    {"learn.keep_checkpoints", HR_SETTING_INT, FIELD(keep_checkpoints), .fallback = "5"},
    {"learn.max_disk", HR_SETTING_SIZE, FIELD(max_disk), .fallback = "auto"},
    {"learn.shard", HR_SETTING_BOOL, FIELD(shard), .fallback = "false"},
    {"learn.mlcc", HR_SETTING_BOOL, FIELD(mlcc), .fallback = "false"},
    {"learn.backend", HR_SETTING_CHOICE, FIELD(backend), "c", .choices = backends},
    {"learn.precision", HR_SETTING_CHOICE, FIELD(jax.precision), "bf16", .choices = precisions},
    {"learn.mesh.data", HR_SETTING_INT, FIELD(jax.data), "auto", 1, 65536, .allow_auto = true},
    {"learn.mesh.tensor", HR_SETTING_INT, FIELD(jax.tensor), "1", 1, .max = 65536},
    {"learn.threads", HR_SETTING_INT, FIELD(learner_threads), "auto", 1, HR_MAX_THREADS,
     .allow_auto = true},
};

static const hr_setting queue_rows[] = {
    {"learn.max_staleness", HR_SETTING_INT, FIELD(max_staleness), "8", .max = 1e6},
    {"learn.patience", HR_SETTING_INT, FIELD(patience), "200", .min = 1},
};

static const hr_setting window_rows[] = {
    {"learn.window", HR_SETTING_INT, FIELD(window.most), "100000", 1, .max = 1e10},
    {"learn.window_fill", HR_SETTING_INT, FIELD(window.fill), "1000", 1, .max = 1e10},
    {"learn.window_growth", HR_SETTING_REAL, FIELD(window.growth), "1", .max = 1},
    {"learn.reuse", HR_SETTING_REAL, FIELD(window.reuse), "4", 0.01, .max = 1e6},
    {"learn.publish_seconds", HR_SETTING_REAL, FIELD(window.publish_s), .fallback = "0.5"},
};

static const hr_setting gate_rows[] = {
    {"gate.every", HR_SETTING_INT, FIELD(window.gate_every), .fallback = NULL},
    {"gate.share", HR_SETTING_REAL, FIELD(window.gate_share), "0.55", .max = 1},
};

typedef struct {
    hr_setting rows[HR_COUNT(shared_rows) + HR_COUNT(queue_rows) + HR_COUNT(window_rows) +
                    HR_COUNT(gate_rows)];
    size_t count;
} loop_rows;

static void add_rows(loop_rows *all, const hr_setting *rows, size_t count, const hr_task *task) {
    for (size_t i = 0; i < count; i++) {
        hr_setting *row = &all->rows[all->count++];
        *row = rows[i];
        for (const hr_default *own = task->defaults; own && own->key; own++)
            if (strcmp(own->key, row->key) == 0)
                row->fallback = own->value;
    }
}

static loop_rows rows_for(const hr_task *task) {
    loop_rows all = {0};
    add_rows(&all, shared_rows, HR_COUNT(shared_rows), task);
    if (task->window)
        add_rows(&all, window_rows, HR_COUNT(window_rows), task);
    else
        add_rows(&all, queue_rows, HR_COUNT(queue_rows), task);
    if (task->window && task->window->challenge)
        add_rows(&all, gate_rows, HR_COUNT(gate_rows), task);
    return all;
}

static bool find_task(hr_run_config *config, const char *path, hr_error *err) {
    if (!hr_settings_peek(config->settings, &task_row, config, err))
        return false;
    hr_buf known = {0};
    for (const hr_task *const *task = config->tasks; *task; task++) {
        if (strcmp((*task)->name, config->task_name) == 0)
            config->task = *task;
        hr_buf_printf(&known, "%s%s", known.size ? ", " : "", (*task)->name);
    }
    if (!config->task)
        hr_error_set(err, HR_BAD_INPUT, "%s: task is '%s', but must be one of: %s", path,
                     config->task_name, hr_buf_text(&known));
    hr_buf_free(&known);
    return config->task != NULL;
}

// runs/NAME for NAME.yaml, as a quoted YAML string.
static void default_run_folder(hr_buf *out, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    hr_path folder =
        hr_path_format("runs/%.*s", (int)(dot && dot != name ? dot - name : PATH_MAX), name);
    json_t *text = hr_json_text(folder.text, strlen(folder.text));
    hr_json_append(out, text);
    json_decref(text);
}

static bool apply_tables(hr_run_config *config, const char *path, hr_error *err) {
    hr_buf run = {0};
    default_run_folder(&run, path);
    const hr_setting first_rows[] = {task_row,
                                     {"run", HR_SETTING_PATH, FIELD(run), .fallback = run.data}};
    config->task_settings = calloc(1, config->task->settings_size);
    hr_settings_table tables[HR_TASK_TABLES + 3] = {{first_rows, HR_COUNT(first_rows), config}};
    size_t count = 1;
    for (size_t i = 0; i < HR_TASK_TABLES && config->task->settings[i]; i++)
        tables[count++] =
            (hr_settings_table){config->task->settings[i]->rows, config->task->settings[i]->count,
                                config->task_settings};
    hr_made_rows more = {0};
    bool ok = hr_buf_check(&run, err) && (config->task_settings || hr_no_memory(err)) &&
              (!config->task->more_settings || config->task->more_settings(config, &more, err));
    tables[count++] = (hr_settings_table){more.rows, more.count, config->task_settings};
    loop_rows own = rows_for(config->task);
    tables[count++] = (hr_settings_table){own.rows, own.count, config};
    ok = ok && hr_settings_apply(config->settings, tables, count, err);
    hr_made_rows_free(&more);
    hr_buf_free(&run);
    return ok;
}

// A variable that is not set is for hr_run_check_store to report.
static bool locate_store(hr_run_config *config, hr_error *err) {
    hr_buf url = {0};
    hr_error ignored;
    bool expanded = config->store && hr_secrets_expand_url(&url, config->store, &ignored);
    config->store_url = hr_path_format("%s", expanded ? hr_buf_text(&url) : "");
    hr_buf_free(&url);
    const char *slash = strrchr(config->run, '/');
    config->store_name = hr_path_format("%s", config->fleet.name ? config->fleet.name
                                              : slash            ? slash + 1
                                                                 : config->run);
    return !expanded || hr_redis_check_url(config->store_url.text, err) ||
           hr_fail_in(err, "%s: store", config->path.text);
}

// Without `task`, another task's section would be refused as a misspelling of some other key.
static bool blame_missing_task(const hr_run_config *config, const char *path, hr_error *err) {
    for (const hr_task *const *task = config->tasks; *task; task++)
        if (*task != config->task && !hr_settings_given(config->settings, "task") &&
            hr_settings_given(config->settings, (*task)->name))
            return hr_reject(err, "%s has keys under `%s`, but names no task; add `task: %s`", path,
                             (*task)->name, (*task)->name);
    return false;
}

bool hr_run_config_open(hr_run_config *config, const char *path, const char *const *overrides,
                        size_t override_count, const hr_task *const *tasks, hr_error *err) {
    *config = (hr_run_config){.tasks = tasks, .path = hr_path_format("%s", path)};
    if (!hr_settings_open(&config->settings, path, overrides, override_count, err) ||
        !find_task(config, path, err))
        return false;
    if (!apply_tables(config, path, err))
        return blame_missing_task(config, path, err);
    if (!locate_store(config, err))
        return false;
    if (config->optimizer.kind == HR_MUON && !config->task->suits_muon)
        return hr_reject(
            err, "%s: learn.optimizer is muon, which the task %s cannot use; choose adamw or sgd",
            path, config->task->name);
    for (size_t i = 0; config->backend != HR_BACKEND_JAX && i < HR_COUNT(jax_keys); i++)
        hr_settings_drop_default(config->settings, jax_keys[i]);
    if (config->steps == 0 && config->minutes == 0)
        config->steps = DEFAULT_STEPS;
    if (config->task->settle)
        config->task->settle(config);
    return true;
}

bool hr_run_config_open_saved(hr_run_config *config, const char *folder,
                              const hr_task *const *tasks, hr_error *err) {
    bool ok =
        hr_run_config_open(config, hr_path_join(folder, "config.yaml").text, NULL, 0, tasks, err);
    config->run = folder;
    return ok;
}

void hr_run_config_close(hr_run_config *config) {
    hr_settings_close(config->settings);
    free(config->task_settings);
    *config = (hr_run_config){0};
}

bool hr_run_config_owns(const hr_run_config *config, const char *key) {
    loop_rows own = rows_for(config->task);
    for (size_t i = 0; i < own.count; i++)
        if (strcmp(key, own.rows[i].key) == 0)
            return true;
    return strcmp(key, "run") == 0 || strcmp(key, task_row.key) == 0;
}

bool hr_task_has_rewards(const hr_task *task) {
    return task->learner->published_type != NULL;
}

static double progress_after(const hr_run_config *config, int64_t skipped_steps, int64_t steps_done,
                             double elapsed_s) {
    double by_steps = config->steps > skipped_steps ? (double)(steps_done - skipped_steps) /
                                                          (double)(config->steps - skipped_steps)
                                                    : 0;
    return fmin(1, fmax(by_steps, config->minutes > 0 ? elapsed_s / (60 * config->minutes) : 0));
}

double hr_run_progress(const hr_run_config *config, int64_t steps_done, double elapsed_s) {
    return progress_after(config, 0, steps_done, elapsed_s);
}

double hr_run_learning_rate(const hr_run_config *config, int64_t steps_done, double elapsed_s) {
    if (steps_done < config->warmup)
        return config->rate * (double)(steps_done + 1) / (double)config->warmup;
    if (config->schedule == HR_SCHEDULE_CONSTANT)
        return config->rate;
    return config->rate *
           (1 + cos(M_PI * progress_after(config, config->warmup, steps_done, elapsed_s))) / 2;
}
