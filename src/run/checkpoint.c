#include "run/checkpoint.h"

#include "base/log.h"
#include "run/formats.h"
#include "run/scores.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { HASH_BYTES = 32 << 20 };

static const char weights_file[] = HR_WEIGHTS_FILE, parameters_file[] = HR_PARAMETERS_FILE;
static const char manifest_file[] = "checkpoint.json";
static const char *const moment_files[][2] = {
    [HR_ADAMW] = {"adamw-mean.safetensors", "adamw-square.safetensors"},
    [HR_SGD] = {"sgd-momentum.safetensors"},
    [HR_MUON] = {"muon-mean.safetensors", "muon-square.safetensors"}};

static hr_path folder_of(const char *run, int64_t step, const char *suffix) {
    return hr_path_format("%s/checkpoints/step-%06" PRId64 "%s", run, step, suffix);
}

static hr_path leaving_folder(const char *run) {
    return hr_path_join(run, "checkpoints/leaving");
}

bool hr_checkpoint_list(const char *run, hr_steps *steps, hr_error *err) {
    DIR *folder = opendir(hr_path_join(run, "checkpoints").text);
    bool ok = true;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, "step-", 5) != 0)
            continue;
        char *end;
        int64_t step = strtoll(entry->d_name + 5, &end, 10);
        ok = *end || step < 0 || !hr_folder_exists(folder_of(run, step, "").text) ||
             hr_steps_add(steps, step, err);
    }
    if (folder)
        closedir(folder);
    return ok;
}

typedef bool entry_visitor(void *context, const char *root, const char *name,
                           const struct stat *info, hr_error *err);

// Each file and folder below `root`, by its path from there. `within` starts as "".
static bool walk(const char *root, const char *within, entry_visitor *visit, void *context,
                 hr_error *err) {
    DIR *folder = opendir(hr_path_join(root, within).text);
    bool ok = true;
    struct stat info;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        hr_path name = hr_path_format("%s%s%s", within, *within ? "/" : "", entry->d_name);
        ok = visit(context, root, name.text, &info, err) &&
             (!S_ISDIR(info.st_mode) || walk(root, name.text, visit, context, err));
    }
    if (folder)
        closedir(folder);
    return ok;
}

static bool add_size(void *bytes, const char *root, const char *name, const struct stat *info,
                     hr_error *err) {
    (void)root, (void)name, (void)err;
    *(int64_t *)bytes += S_ISREG(info->st_mode) ? info->st_size : 0;
    return true;
}

int64_t hr_checkpoint_bytes(const char *run, int64_t step) {
    int64_t bytes = 0;
    walk(folder_of(run, step, "").text, "", add_size, &bytes, NULL);
    return bytes;
}

// It leaves under another name, so that a crash never leaves half of one in view.
bool hr_checkpoint_remove(const char *run, int64_t step, hr_error *err) {
    hr_path folder = folder_of(run, step, ""), leaving = leaving_folder(run);
    return !hr_folder_exists(folder.text) ||
           (hr_rename_durably(folder.text, leaving.text, err) && hr_remove_tree(leaving.text, err));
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

// Of all its other members, as a changed digit leaves JSON readable.
static bool seal(json_t *manifest, hr_error *err) {
    hr_buf text = {0};
    json_object_del(manifest, "checksum");
    hr_json_append(&text, manifest);
    uint64_t sum = XXH3_64bits(text.data, text.size);
    bool ok = hr_buf_check(&text, err) &&
              (json_object_set_new(manifest, "checksum", json_sprintf("%016" PRIx64, sum)) == 0 ||
               hr_no_memory(err));
    hr_buf_free(&text);
    return ok;
}

static bool check_seal(const char *path, json_t *manifest, hr_error *err) {
    json_t *stated = json_incref(json_object_get(manifest, "checksum"));
    bool ok = !stated || (seal(manifest, err) &&
                          (json_equal(stated, json_object_get(manifest, "checksum")) ||
                           hr_reject(err, "%s is damaged: its checksum is wrong", path)));
    json_decref(stated);
    return ok;
}

static bool add_mark(json_t *manifest, hr_window_mark mark, hr_error *err) {
    return mark.admitted == 0 ||
           json_object_set_new(manifest, "window",
                               json_pack("{s:I,s:I,s:f,s:I}", "admitted", (json_int_t)mark.admitted,
                                         "drawn", (json_int_t)mark.drawn, "credit", mark.credit,
                                         "first_step", (json_int_t)mark.first_step)) == 0 ||
           hr_no_memory(err);
}

static hr_run_position position_in(const json_t *manifest) {
    const json_t *mark = json_object_get(manifest, "window");
    return (hr_run_position){json_integer_value(json_object_get(manifest, "step")),
                             json_number_value(json_object_get(manifest, "elapsed_s")),
                             {json_integer_value(json_object_get(mark, "admitted")),
                              json_integer_value(json_object_get(mark, "drawn")),
                              json_number_value(json_object_get(mark, "credit")),
                              json_integer_value(json_object_get(mark, "first_step"))}};
}

static json_t *new_manifest(hr_run_position position, int64_t updates) {
    return json_pack("{s:i,s:I,s:f,s:I,s:{}}", "format", HR_CHECKPOINT_FORMAT, "step",
                     (json_int_t)position.step, "elapsed_s", position.elapsed_s, "updates",
                     (json_int_t)updates, "files");
}

static bool write_folder(const char *folder, hr_run_position position, const hr_weights *parameters,
                         const hr_weights *kept, const hr_optimizer *optimizer, hr_error *err) {
    json_t *manifest = new_manifest(position, optimizer->updates);
    json_t *files = json_object_get(manifest, "files");
    bool ok = add_mark(manifest, position.window, err) && hr_folder_make(folder, err) &&
              save_tensors(folder, kept ? parameters_file : weights_file, parameters,
                           parameters->data, files, err) &&
              (!kept || save_tensors(folder, weights_file, kept, kept->data, files, err));
    for (int i = 0; ok && i < optimizer->moment_count; i++)
        ok = save_tensors(folder, moment_files[optimizer->settings.kind][i], parameters,
                          optimizer->moments[i], files, err);
    ok = ok && seal(manifest, err) &&
         hr_json_save(hr_path_join(folder, manifest_file).text, manifest, err);
    json_decref(manifest);
    return ok;
}

bool hr_checkpoint_save(const char *run, hr_run_position position, const hr_weights *parameters,
                        const hr_weights *kept, const hr_optimizer *optimizer, hr_error *err) {
    hr_path partial = hr_path_format("%s/checkpoints/partial", run);
    if (!hr_remove_tree(partial.text, err))
        return false;
    if (!write_folder(partial.text, position, parameters, kept, optimizer, err) ||
        !hr_rename_durably(partial.text, folder_of(run, position.step, "").text, err)) {
        hr_error ignored;
        hr_remove_tree(partial.text, &ignored);
        return false;
    }
    return true;
}

// Its name has the epoch, as no fence stops a replaced learner's own writes.
bool hr_checkpoint_prepare(const char *run, int64_t epoch, hr_path *folder, hr_error *err) {
    hr_path all = hr_path_join(run, "checkpoints/unfinished");
    *folder = hr_path_format("%s/%" PRId64, all.text, epoch);
    return hr_remove_tree(all.text, err) && hr_folder_make(folder->text, err);
}

static bool sync_and_list(void *files, const char *root, const char *name, const struct stat *info,
                          hr_error *err) {
    hr_path path = hr_path_join(root, name);
    int file = open(path.text, O_RDONLY | O_CLOEXEC);
    checksum sum;
    bool ok = (file >= 0 && fsync(file) == 0) || hr_fail_errno(err, "cannot sync %s", path.text);
    if (file >= 0)
        close(file);
    return ok && (!S_ISREG(info->st_mode) ||
                  (hash_file(root, name, &sum, err) &&
                   (json_object_set_new(files, name, json_string(sum.text)) == 0 ||
                    hr_fail(err, "the name of %s is not UTF-8", path.text))));
}

bool hr_checkpoint_adopt(const char *run, const char *folder, hr_run_position position,
                         hr_error *err) {
    json_t *manifest = new_manifest(position, 0), *files = json_object_get(manifest, "files");
    bool ok = add_mark(manifest, position.window, err) &&
              walk(folder, "", sync_and_list, files, err) &&
              (json_object_get(files, weights_file) ||
               hr_fail(err, "the learner left no %s in %s", weights_file, folder)) &&
              seal(manifest, err) &&
              hr_json_save(hr_path_join(folder, manifest_file).text, manifest, err) &&
              hr_rename_durably(folder, folder_of(run, position.step, "").text, err) &&
              hr_remove_tree(hr_path_parent(folder).text, err);
    json_decref(manifest);
    return ok;
}

bool hr_checkpoint_save_time(const char *run, hr_run_position position, hr_error *err) {
    hr_path path = hr_path_join(folder_of(run, position.step, "").text, manifest_file);
    json_t *manifest = NULL;
    bool ok = hr_json_load(path.text, &manifest, err) && check_seal(path.text, manifest, err) &&
              (json_object_set_new(manifest, "elapsed_s", json_real(position.elapsed_s)) == 0 ||
               hr_no_memory(err)) &&
              seal(manifest, err) && hr_json_save(path.text, manifest, err);
    json_decref(manifest);
    return ok;
}

bool hr_checkpoint_position(const char *run, int64_t step, hr_run_position *position,
                            hr_error *err) {
    hr_path path = hr_path_join(folder_of(run, step, "").text, manifest_file);
    json_t *manifest = NULL;
    bool ok = hr_json_load(path.text, &manifest, err) && check_seal(path.text, manifest, err);
    *position = position_in(manifest);
    json_decref(manifest);
    return ok;
}

static json_int_t format_of(const json_t *manifest) {
    return json_integer_value(json_object_get(manifest, "format"));
}

// The caller owns *manifest, even after a failure.
static bool verify(const char *folder, int64_t step, bool only_weights, json_t **manifest,
                   hr_error *err) {
    hr_path path = hr_path_join(folder, manifest_file);
    *manifest = NULL;
    if (!hr_json_load(path.text, manifest, err) ||
        !hr_format_check(path.text, format_of(*manifest), HR_CHECKPOINT_FORMAT, err) ||
        !check_seal(path.text, *manifest, err))
        return false;
    json_t *files = json_object_get(*manifest, "files"), *expected;
    if (!json_object_get(files, weights_file) ||
        json_integer_value(json_object_get(*manifest, "step")) != step)
        return hr_reject(err, "%s is damaged", path.text);
    const char *name;
    json_object_foreach(files, name, expected) {
        if (only_weights && strcmp(name, weights_file) != 0)
            continue;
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

// Gives HR_NO_STEP if there is no checkpoint at all, and fails if there are only damaged ones.
static bool newest_whole(const char *run, const hr_steps *steps, int64_t *step, json_t **manifest,
                         hr_error *err) {
    *manifest = NULL;
    *step = HR_NO_STEP;
    for (size_t i = steps->count; i-- > 0;) {
        *step = steps->items[i];
        if (verify(folder_of(run, *step, "").text, *step, false, manifest, err))
            return true;
        bool fatal = format_of(*manifest) > HR_CHECKPOINT_FORMAT;
        json_decref(*manifest);
        *manifest = NULL;
        if (fatal)
            return false;
        if (i == 0)
            return hr_reject(err,
                             "%s, and there is no earlier checkpoint; restore the folder from a "
                             "copy, or start anew with --fresh",
                             err->message);
        hr_log("%s; falling back to step %" PRId64, err->message, steps->items[i - 1]);
    }
    return true;
}

static bool set_aside_after(const char *run, const hr_steps *steps, int64_t step, hr_error *err) {
    for (size_t i = steps->count; i-- > 0 && steps->items[i] > step;) {
        hr_path aside = folder_of(run, steps->items[i], ".damaged");
        if (!hr_remove_tree(aside.text, err) ||
            !hr_rename_durably(folder_of(run, steps->items[i], "").text, aside.text, err))
            return false;
    }
    return true;
}

bool hr_checkpoint_resume(const char *run, hr_run_position *position, hr_weights *parameters,
                          hr_weights *kept, hr_optimizer *optimizer, hr_team *team, bool *found,
                          hr_error *err) {
    json_t *manifest = NULL;
    hr_steps steps = {0};
    int64_t step = HR_NO_STEP;
    *position = (hr_run_position){0};
    bool ok = hr_remove_tree(leaving_folder(run).text, err) &&
              hr_checkpoint_list(run, &steps, err) &&
              newest_whole(run, &steps, &step, &manifest, err);
    *found = ok && step != HR_NO_STEP;
    if (*found) {
        *position = position_in(manifest);
        hr_path folder = folder_of(run, step, "");
        ok = (!parameters ||
              (read_tensors(folder.text, kept ? parameters_file : weights_file, parameters,
                            parameters->data, team, err) &&
               (!kept || read_tensors(folder.text, weights_file, kept, kept->data, team, err)) &&
               read_optimizer(folder.text, manifest, parameters, optimizer, team, err))) &&
             set_aside_after(run, &steps, step, err);
    }
    json_decref(manifest);
    hr_steps_free(&steps);
    return ok;
}

bool hr_checkpoint_choose(const char *run, hr_run_position *position, hr_path *folder,
                          hr_error *err) {
    bool found;
    bool ok = hr_checkpoint_resume(run, position, NULL, NULL, NULL, NULL, &found, err);
    *folder = found ? folder_of(run, position->step, "") : (hr_path){0};
    return ok;
}

bool hr_checkpoint_weights(const char *run, int64_t step, hr_path *weights, hr_error *err) {
    hr_path folder = folder_of(run, step, "");
    json_t *manifest;
    bool ok = verify(folder.text, step, true, &manifest, err);
    json_decref(manifest);
    *weights = hr_path_join(folder.text, weights_file);
    return ok;
}

static bool find_best(const char *run, const hr_steps *steps, int64_t *step, hr_error *err) {
    json_t *lines;
    bool ok = hr_scores_load(run, &lines, err);
    const json_t *best = hr_scores_best(lines, steps);
    *step = hr_score_step(best);
    if (hr_score_is_outdated(best))
        hr_log("step %" PRId64 " was the best under the run's earlier evaluation settings", *step);
    json_decref(lines);
    return ok && (*step != HR_NO_STEP ||
                  hr_reject(err,
                            "%s has no best checkpoint, as none was evaluated during training; "
                            "train with eval.every=N, or use --checkpoint last",
                            run));
}

static bool find_numbered(const char *run, const hr_steps *steps, const char *which, int64_t *step,
                          hr_error *err) {
    char *end;
    *step = strtoll(which, &end, 10);
    if (end != which && !*end && hr_steps_has(steps, *step))
        return true;
    hr_buf choices = {0};
    for (size_t i = steps->count; i-- > 0;)
        hr_buf_printf(&choices, ", %" PRId64, steps->items[i]);
    hr_error ignored;
    hr_error_set(err, HR_BAD_INPUT, "%s has no checkpoint '%s'; choose from last%s%s", run, which,
                 find_best(run, steps, step, &ignored) ? ", best" : "", hr_buf_text(&choices));
    hr_buf_free(&choices);
    return false;
}

bool hr_checkpoint_find(const char *run, const char *which, hr_path *weights, int64_t *step,
                        hr_error *err) {
    hr_steps steps = {0};
    json_t *manifest = NULL;
    bool ok = hr_checkpoint_list(run, &steps, err) &&
              (steps.count || hr_reject(err, "%s has no checkpoint yet; train it further", run));
    if (ok && strcmp(which, "last") == 0) {
        ok = newest_whole(run, &steps, step, &manifest, err);
        *weights = hr_path_join(folder_of(run, *step, "").text, weights_file);
    } else if (ok) {
        ok = (strcmp(which, "best") == 0 ? find_best(run, &steps, step, err)
                                         : find_numbered(run, &steps, which, step, err)) &&
             hr_checkpoint_weights(run, *step, weights, err);
    }
    json_decref(manifest);
    hr_steps_free(&steps);
    return ok;
}
