#include "task/common/origin.h"

#include "run/checkpoint.h"
#include "run/folder.h"

#define KEPT_COPY "start.safetensors"

static bool lay_out_from_run(hr_adapter **out, const char *folder, const hr_model *model,
                             hr_error *err) {
    hr_run_record record;
    if (!hr_run_record_load(&record, folder, err))
        return false;
    hr_trained trained = {.identity = record.identity};
    bool ok = (hr_trained_has_adapter(&trained) ||
               hr_reject(err,
                         "%s trained every weight, so it has no adapter; `headrace export` it, and "
                         "give that folder as `model`",
                         folder)) &&
              hr_lm_recorded_adapter(out, model, &trained, err);
    json_decref(record.identity);
    return ok;
}

// A run's record names only the targets, so they must describe the adapter in full.
static bool lay_out_from_peft(hr_adapter **out, const char *folder, const hr_model *model,
                              hr_error *err) {
    hr_pool *pool = NULL;
    hr_adapter *given = NULL;
    json_t *identity = NULL;
    bool ok = hr_pool_open(&pool, 1, -1, err) &&
              hr_adapter_load(&given, model, folder, hr_pool_team(pool, 0), err) &&
              ((identity = hr_lm_identity(model, given)) || hr_no_memory(err)) &&
              hr_lm_recorded_adapter(out, model, &(hr_trained){.identity = identity}, err) &&
              (memcmp((*out)->down_of, given->down_of, model->weights.count * sizeof(int)) == 0 ||
               hr_reject(err,
                         "%s adapts some layers only, which cannot train on; merge it with PEFT, "
                         "and give that folder as `model`",
                         folder));
    json_decref(identity);
    hr_adapter_close(given);
    hr_pool_close(pool);
    return ok;
}

static bool reject_key(const hr_lm_settings *settings, const char *key, json_t *own,
                       hr_error *err) {
    hr_buf text = {0};
    hr_json_append(&text, own);
    hr_error_set(err, HR_BAD_INPUT, "%s differs from that of the adapter in %s, %s; remove the key",
                 key, settings->adapter, hr_buf_text(&text));
    hr_buf_free(&text);
    json_decref(own);
    return false;
}

static bool check_targets(const hr_lm_settings *settings, const hr_adapter *adapter,
                          hr_error *err) {
    hr_adapter *asked;
    hr_lora_shape shape = {.rank = 1, .targets = settings->lora_targets.items};
    if (!hr_adapter_create(&asked, adapter->model, &shape, err))
        return hr_fail_in(err, "learn.lora_targets");
    bool same =
        memcmp(asked->down_of, adapter->down_of, adapter->model->weights.count * sizeof(int)) == 0;
    hr_adapter_close(asked);
    return same || reject_key(settings, "learn.lora_targets", hr_adapter_targets(adapter), err);
}

static bool check_keys(const hr_run_config *config, const hr_adapter *adapter, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    if (hr_settings_given(config->settings, "learn.lora_rank") &&
        settings->lora_rank != adapter->shape.rank)
        return reject_key(settings, "learn.lora_rank", json_integer(adapter->shape.rank), err);
    if (settings->lora_alpha > 0 && settings->lora_alpha != adapter->shape.alpha)
        return reject_key(settings, "learn.lora_alpha", json_real(adapter->shape.alpha), err);
    return !hr_settings_given(config->settings, "learn.lora_targets") ||
           check_targets(settings, adapter, err);
}

bool hr_origin_lay_out(hr_adapter **out, const hr_run_config *config, const hr_model *model,
                       hr_error *err) {
    const char *folder = hr_lm_settings_of(config)->adapter;
    if (!hr_folder_exists(folder))
        return hr_reject(err,
                         "adapter: %s is not a folder; give a PEFT folder or a run's. If it was "
                         "removed since this run began, resume with adapter=RUN, this run's own "
                         "folder",
                         folder);
    return ((hr_run_exists(folder) ? lay_out_from_run : lay_out_from_peft)(out, folder, model,
                                                                           err) ||
            hr_fail_in(err, "adapter")) &&
           check_keys(config, *out, err);
}

bool hr_origin_is_kept(const hr_run_config *config) {
    return hr_file_exists(hr_path_join(config->run, KEPT_COPY).text) &&
           hr_folder_exists(hr_path_join(config->run, "checkpoints").text);
}

static bool read_file(hr_adapter *adapter, const char *path, hr_team *team, hr_error *err) {
    hr_safetensors *file = NULL;
    bool ok = hr_safetensors_open(&file, path, err) &&
              hr_weights_read(&adapter->weights, adapter->weights.data, file, team, err);
    hr_safetensors_close(file);
    return ok;
}

bool hr_origin_read(hr_adapter *adapter, const hr_run_config *config, hr_team *team,
                    hr_error *err) {
    const char *folder = hr_lm_settings_of(config)->adapter;
    if (hr_origin_is_kept(config))
        return read_file(adapter, hr_path_join(config->run, KEPT_COPY).text, team, err);
    if (strcmp(folder, config->run) == 0)
        return hr_reject(
            err,
            "adapter: %s is this run's own folder, and the run is new; name the folder "
            "of an earlier one, such as the RUN.old-N that --fresh keeps",
            folder);
    hr_path path = hr_path_join(folder, "adapter_model.safetensors");
    int64_t step;
    return ((!hr_run_exists(folder) || hr_checkpoint_find(folder, "last", &path, &step, err)) &&
            read_file(adapter, path.text, team, err)) ||
           hr_fail_in(err, "adapter");
}

bool hr_origin_start(hr_adapter *adapter, const hr_run_config *config, hr_team *team,
                     hr_error *err) {
    return hr_origin_read(adapter, config, team, err) &&
           (hr_origin_is_kept(config) || !hr_run_exists(config->run) ||
            hr_weights_save(&adapter->weights, adapter->weights.data,
                            &(hr_write_options){.type = HR_F32},
                            hr_path_join(config->run, KEPT_COPY).text, err));
}
