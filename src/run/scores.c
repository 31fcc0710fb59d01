#include "run/scores.h"

#include "base/format.h"
#include "run/task.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

enum { SCORES_FORMAT = 1, HASHED_BYTES = 16 << 20 };

static hr_path file_of(const char *run) {
    return hr_path_join(run, "evals.jsonl");
}

// A line that a crash cut short is left out, and so its step is evaluated again.
static bool add_line(json_t *lines, const char *text, size_t size, const char *path,
                     hr_error *err) {
    json_t *line = NULL;
    hr_error ignored;
    if (!hr_json_parse(text, size, &line, &ignored))
        return true;
    json_int_t format = json_integer_value(json_object_get(line, "format"));
    bool whole = format == SCORES_FORMAT && json_is_integer(json_object_get(line, "step"));
    bool ok = hr_format_check(path, format, SCORES_FORMAT, err) &&
              (!whole || json_array_append(lines, line) == 0 || hr_no_memory(err));
    json_decref(line);
    return ok;
}

bool hr_scores_load(const char *run, json_t **lines, hr_error *err) {
    hr_path path = file_of(run);
    hr_buf file = {0};
    *lines = json_array();
    bool ok = (*lines || hr_no_memory(err)) &&
              (!hr_file_exists(path.text) || hr_file_read(path.text, &file, err));
    for (size_t at = 0, length; ok && at < file.size; at += length + 1) {
        length = strcspn(file.data + at, "\n");
        ok = add_line(*lines, file.data + at, length, path.text, err);
    }
    hr_buf_free(&file);
    return ok;
}

bool hr_scores_save(const char *run, const json_t *lines, hr_error *err) {
    hr_buf text = {0};
    for (size_t i = 0; i < json_array_size(lines); i++) {
        hr_json_append(&text, json_array_get(lines, i));
        hr_buf_putc(&text, '\n');
    }
    bool ok = hr_buf_check(&text, err) &&
              hr_file_write(file_of(run).text, hr_buf_text(&text), text.size, err);
    hr_buf_free(&text);
    return ok;
}

// The file is written anew, as a learner that was replaced could still append to it.
bool hr_scores_append(const char *run, const json_t *line, hr_error *err) {
    hr_path path = file_of(run);
    hr_buf text = {0};
    bool ok = !hr_file_exists(path.text) || hr_file_read(path.text, &text, err);
    hr_json_append(&text, line);
    hr_buf_putc(&text, '\n');
    ok = ok && hr_buf_check(&text, err) && hr_file_write(path.text, text.data, text.size, err);
    hr_buf_free(&text);
    return ok;
}

// When in doubt a key counts, which costs no more than evaluating the kept checkpoints again.
static bool bears_on_scores(const hr_run_config *config, const char *key) {
    static const char *const others[] = {"model",
                                         "env.folder",
                                         "env.timeout",
                                         "rollout.group_size",
                                         "rollout.temperature",
                                         "rollout.concurrency",
                                         "rollout.cache_tokens",
                                         "learn.bucket",
                                         "learn.recompute",
                                         "learn.epochs"};
    if (config->task->bears_on_scores)
        return config->task->bears_on_scores(key);
    for (size_t i = 0; i < HR_COUNT(others); i++)
        if (strcmp(key, others[i]) == 0)
            return false;
    if (strcmp(key, "data") == 0)
        return !hr_settings_given(config->settings, "eval.data");
    return !hr_run_config_owns(config, key) &&
           !(hr_task_has_rewards(config->task) && strncmp(key, "learn.", 6) == 0);
}

// A file stands for its content, so that it may move and may not change.
static void append_value(hr_buf *text, const json_t *value) {
    const char *path = json_string_value(value);
    hr_mapping file;
    hr_error ignored;
    if (!path || path[0] != '/' || !hr_file_map(path, &file, &ignored)) {
        hr_json_append(text, value);
        return;
    }
    size_t hashed = file.size < HASHED_BYTES ? file.size : HASHED_BYTES;
    hr_buf_printf(text, "%zu %" PRIx64, file.size, (uint64_t)XXH3_64bits(file.data, hashed));
    hr_file_unmap(&file);
}

json_t *hr_scores_settings(const hr_run_config *config) {
    hr_buf text = {0};
    const char *key;
    json_t *value;
    json_object_foreach(hr_settings_resolved(config->settings), key, value) {
        if (json_is_null(value) || !bears_on_scores(config, key))
            continue;
        hr_buf_printf(&text, "\n%s ", key);
        append_value(&text, value);
    }
    json_t *settings =
        text.failed ? NULL
                    : json_sprintf("%016" PRIx64, (uint64_t)XXH3_64bits(text.data, text.size));
    hr_buf_free(&text);
    return settings;
}

json_t *hr_score_line(int64_t step, json_t *settings, json_t *result) {
    json_t *line = json_pack("{s:i,s:I}", "format", SCORES_FORMAT, "step", (json_int_t)step);
    if (json_object_update_missing(line, result) == 0 &&
        json_object_set(line, "settings", settings) == 0)
        return line;
    json_decref(line);
    return NULL;
}

int64_t hr_score_step(const json_t *line) {
    return line ? json_integer_value(json_object_get(line, "step")) : HR_NO_STEP;
}

bool hr_score_has_result(const json_t *line) {
    return !json_object_get(line, "error");
}

bool hr_score_is_outdated(const json_t *line) {
    return json_is_true(json_object_get(line, "outdated"));
}

static double number_at(const json_t *result, const char *key) {
    const json_t *value = json_object_get(result, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

// Failed episodes have no reward, so the mean of a few that are left says little.
static double merit(const json_t *line) {
    if (number_at(line, "failed") > number_at(line, "episodes") / 2)
        return -INFINITY;
    if (!isnan(number_at(line, "elo")))
        return number_at(line, "elo");
    double reward = number_at(line, "reward_mean");
    return isnan(reward) ? -number_at(line, "loss") : reward;
}

bool hr_score_beats(const json_t *line, const json_t *best) {
    if (isnan(merit(line)) || !best)
        return !isnan(merit(line));
    if (hr_score_is_outdated(line) != hr_score_is_outdated(best))
        return hr_score_is_outdated(best);
    return merit(line) != merit(best) ? merit(line) > merit(best)
                                      : hr_score_step(line) < hr_score_step(best);
}

json_t *hr_scores_best(const json_t *lines, const hr_steps *kept) {
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        if (hr_steps_has(kept, hr_score_step(line)) && hr_score_beats(line, best))
            best = line;
    }
    return best;
}

static void describe_rewards(hr_buf *out, const json_t *result) {
    hr_buf_printf(out, "%.0f episodes  mean reward %.3f", number_at(result, "episodes"),
                  number_at(result, "reward_mean"));
    if (!isnan(number_at(result, "success_rate")))
        hr_buf_printf(out, "  success %.1f%%", 100 * number_at(result, "success_rate"));
}

static void describe_loss(hr_buf *out, const json_t *result) {
    hr_buf_printf(out, "%.0f rows  loss %.4f", number_at(result, "episodes"),
                  number_at(result, "loss"));
    if (!isnan(number_at(result, "perplexity")))
        hr_buf_printf(out, "  perplexity %.2f", number_at(result, "perplexity"));
    if (!isnan(number_at(result, "accuracy")))
        hr_buf_printf(out, "  accuracy %.1f%%", 100 * number_at(result, "accuracy"));
}

static void describe_rating(hr_buf *out, const json_t *result) {
    hr_buf_printf(out, "Elo %.0f", number_at(result, "elo"));
    if (number_at(result, "elo_error") > 0)
        hr_buf_printf(out, " +/- %.0f", number_at(result, "elo_error"));
    if (number_at(result, "episodes") > 0)
        hr_buf_printf(out, "  won %.1f%% of %.0f games", 100 * number_at(result, "success_rate"),
                      number_at(result, "episodes"));
}

void hr_score_describe(hr_buf *out, const json_t *result) {
    if (!isnan(number_at(result, "elo"))) {
        describe_rating(out, result);
        return;
    }
    bool rewarded = !isnan(number_at(result, "reward_mean"));
    (rewarded ? describe_rewards : describe_loss)(out, result);
    if (number_at(result, "failed") > 0)
        hr_buf_printf(out, "  failed %.0f", number_at(result, "failed"));
    double cut = number_at(result, "cut_share");
    if (cut > 0 || (rewarded && cut == 0))
        hr_buf_printf(out, "  cut %.1f%%", 100 * cut);
}
