#include "run/checkpoint.h"

#include "base/log.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { CHECKPOINT_FORMAT = 1, HASH_BYTES = 32 << 20 };

static const char weights_file[] = "weights.safetensors", manifest_file[] = "checkpoint.json";
static const char *const moment_files[][2] = {
    [HR_ADAMW] = {"adamw-mean.safetensors", "adamw-square.safetensors"},
    [HR_SGD] = {"sgd-momentum.safetensors"}};

static hr_path folder_of(const char *run, int64_t step, const char *suffix) {
    return hr_path_format("%s/checkpoints/step-%06" PRId64 "%s", run, step, suffix);
}

// The step of the newest checkpoint below `limit`, or -1.
static int64_t newest_below(const char *run, int64_t limit) {
    int64_t newest = -1;
    DIR *folder = opendir(hr_path_join(run, "checkpoints").text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, "step-", 5) != 0)
            continue;
        char *end;
        int64_t step = strtoll(entry->d_name + 5, &end, 10);
        if (!*end && step < limit && step > newest)
            newest = step;
    }
    if (folder)
        closedir(folder);
    return newest;
}

typedef struct {
    char text[17];
} checksum;

static bool hash_file(const char *folder, const char *name, checksum *sum, hr_error *err) {
    hr_mapping file;
    if (!hr_file_map(hr_path_join(folder, name).text, &file, err))
        return false;
    XXH3_state_t *state = XXH3_createState();
    if (state) {
        XXH3_64bits_reset(state);
        for (size_t at = 0; at < file.size; at += HASH_BYTES) {
            XXH3_64bits_update(state, file.data + at,
                               file.size - at < HASH_BYTES ? file.size - at : HASH_BYTES);
            hr_file_release_pages(&file);
        }
        snprintf(sum->text, sizeof sum->text, "%016" PRIx64, (uint64_t)XXH3_64bits_digest(state));
    }
    bool ok = state || hr_no_memory(err);
    XXH3_freeState(state);
    hr_file_unmap(&file);
    return ok;
}

static bool save_tensors(const char *folder, const char *name, const hr_weights *layout,
                         const void *data, json_t *files, hr_error *err) {
    checksum sum;
    return hr_weights_save(layout, data, &(hr_write_options){.type = HR_F32},
                           hr_path_join(folder, name).text, err) &&
           hash_file(folder, name, &sum, err) &&
           (json_object_set_new(files, name, json_string(sum.text)) == 0 || hr_no_memory(err));
}

static bool write_folder(const char *folder, hr_run_position position, const hr_weights *parameters,
                         const hr_optimizer *optimizer, hr_error *err) {
    json_t *manifest = json_pack("{s:i,s:I,s:f,s:I,s:{}}", "format", CHECKPOINT_FORMAT, "step",
                                 (json_int_t)position.step, "elapsed_s", position.elapsed_s,
                                 "updates", (json_int_t)optimizer->updates, "files");
    json_t *files = json_object_get(manifest, "files");
    bool ok = hr_folder_make(folder, err) &&
              save_tensors(folder, weights_file, parameters, parameters->data, files, err);
    for (int i = 0; ok && i < optimizer->moment_count; i++)
        ok = save_tensors(folder, moment_files[optimizer->settings.kind][i], parameters,
                          optimizer->moments[i], files, err);
    ok = ok && hr_json_save(hr_path_join(folder, manifest_file).text, manifest, err);
    json_decref(manifest);
    return ok;
}

bool hr_checkpoint_save(const char *run, hr_run_position position, const hr_weights *parameters,
                        const hr_optimizer *optimizer, int64_t keep, hr_error *err) {
    // Old ones leave through this name too, so that a crash never leaves half of one in view.
    hr_path partial = hr_path_format("%s/checkpoints/partial", run);
    if (!hr_remove_tree(partial.text, err))
        return false;
    if (!write_folder(partial.text, position, parameters, optimizer, err) ||
        !hr_rename_durably(partial.text, folder_of(run, position.step, "").text, err)) {
        hr_error ignored;
        hr_remove_tree(partial.text, &ignored);
        return false;
    }
    int64_t kept = 0;
    for (int64_t step = INT64_MAX; keep > 0 && (step = newest_below(run, step)) >= 0;)
        if (++kept > keep &&
            !(hr_rename_durably(folder_of(run, step, "").text, partial.text, err) &&
              hr_remove_tree(partial.text, err)))
            return false;
    return true;
}

bool hr_checkpoint_save_time(const char *run, hr_run_position position, hr_error *err) {
    hr_path path = hr_path_join(folder_of(run, position.step, "").text, manifest_file);
    json_t *manifest = NULL;
    bool ok = hr_json_load(path.text, &manifest, err) &&
              (json_object_set_new(manifest, "elapsed_s", json_real(position.elapsed_s)) == 0 ||
               hr_no_memory(err)) &&
              hr_json_save(path.text, manifest, err);
    json_decref(manifest);
    return ok;
}

static bool is_newer_format(const json_t *manifest) {
    return json_integer_value(json_object_get(manifest, "format")) > CHECKPOINT_FORMAT;
}

// The caller owns *manifest, even after a failure.
static bool verify(const char *folder, int64_t step, json_t **manifest, hr_error *err) {
    hr_path path = hr_path_join(folder, manifest_file);
    *manifest = NULL;
    if (!hr_json_load(path.text, manifest, err))
        return false;
    if (is_newer_format(*manifest))
        return hr_reject(err, "%s has a later format; use a newer Headrace", path.text);
    json_t *files = json_object_get(*manifest, "files"), *expected;
    if (!json_object_get(files, weights_file) ||
        json_integer_value(json_object_get(*manifest, "step")) != step)
        return hr_reject(err, "%s is damaged", path.text);
    const char *name;
    json_object_foreach(files, name, expected) {
        checksum sum;
        if (!hash_file(folder, name, &sum, err))
            return false;
        if (!json_is_string(expected) || strcmp(sum.text, json_string_value(expected)) != 0)
            return hr_reject(err, "%s/%s is damaged: its checksum is wrong", folder, name);
    }
    return true;
}

static bool read_tensors(const char *folder, const char *name, const hr_weights *layout, void *data,
                         hr_team *team, hr_error *err) {
    hr_safetensors *file;
    bool ok = hr_safetensors_open(&file, hr_path_join(folder, name).text, err) &&
              hr_weights_read(layout, data, file, team, err);
    hr_safetensors_close(file);
    return ok;
}

static bool read_optimizer(const char *folder, const json_t *manifest, const hr_weights *layout,
                           hr_optimizer *optimizer, hr_team *team, hr_error *err) {
    const char *const *names = moment_files[optimizer->settings.kind];
    if (optimizer->moment_count && !json_object_get(json_object_get(manifest, "files"), names[0])) {
        hr_log("the optimizer has changed, so its state starts from zero");
        return true;
    }
    optimizer->updates = json_integer_value(json_object_get(manifest, "updates"));
    for (int i = 0; i < optimizer->moment_count; i++)
        if (!read_tensors(folder, names[i], layout, optimizer->moments[i], team, err))
            return false;
    return true;
}

// Gives -1 if there is no checkpoint at all, and fails if there are only damaged ones.
static bool newest_whole(const char *run, int64_t *step, json_t **manifest, hr_error *err) {
    *manifest = NULL;
    for (*step = newest_below(run, INT64_MAX); *step >= 0;) {
        if (verify(folder_of(run, *step, "").text, *step, manifest, err))
            return true;
        bool fatal = is_newer_format(*manifest);
        json_decref(*manifest);
        *manifest = NULL;
        if (fatal)
            return false;
        if ((*step = newest_below(run, *step)) < 0)
            return hr_reject(err,
                             "%s, and there is no earlier checkpoint; restore the folder from a "
                             "copy, or start anew with --fresh",
                             err->message);
        hr_log("%s; falling back to step %" PRId64, err->message, *step);
    }
    return true;
}

bool hr_checkpoint_resume(const char *run, hr_run_position *position, hr_weights *parameters,
                          hr_optimizer *optimizer, hr_team *team, bool *found, hr_error *err) {
    json_t *manifest;
    int64_t step;
    *position = (hr_run_position){0};
    if (!newest_whole(run, &step, &manifest, err))
        return false;
    *found = step >= 0;
    if (!*found)
        return true;
    *position = (hr_run_position){step, json_number_value(json_object_get(manifest, "elapsed_s"))};
    hr_path folder = folder_of(run, step, "");
    bool ok = read_tensors(folder.text, weights_file, parameters, parameters->data, team, err) &&
              read_optimizer(folder.text, manifest, parameters, optimizer, team, err);
    json_decref(manifest);
    for (int64_t damaged; ok && (damaged = newest_below(run, INT64_MAX)) > step;)
        ok = hr_remove_tree(folder_of(run, damaged, ".damaged").text, err) &&
             hr_rename_durably(folder_of(run, damaged, "").text,
                               folder_of(run, damaged, ".damaged").text, err);
    return ok;
}

static bool refuse_missing(const char *run, const char *which, hr_error *err) {
    hr_buf steps = {0};
    for (int64_t step = INT64_MAX; (step = newest_below(run, step)) >= 0;)
        hr_buf_printf(&steps, ", %" PRId64, step);
    if (steps.size)
        hr_error_set(err, HR_BAD_INPUT, "%s has no checkpoint '%s'; choose from last%s", run, which,
                     steps.data);
    else
        hr_error_set(err, HR_BAD_INPUT, "%s has no checkpoint yet; train it further", run);
    hr_buf_free(&steps);
    return false;
}

bool hr_checkpoint_find(const char *run, const char *which, hr_path *weights, int64_t *step,
                        hr_error *err) {
    json_t *manifest = NULL;
    bool ok;
    if (strcmp(which, "last") == 0) {
        ok = newest_whole(run, step, &manifest, err) &&
             (*step >= 0 || refuse_missing(run, which, err));
    } else {
        char *end;
        *step = strtoll(which, &end, 10);
        hr_path folder = folder_of(run, *step, "");
        ok = end != which && !*end && hr_folder_exists(folder.text)
                 ? verify(folder.text, *step, &manifest, err)
                 : refuse_missing(run, which, err);
    }
    json_decref(manifest);
    *weights = hr_path_join(folder_of(run, *step, "").text, weights_file);
    return ok;
}
