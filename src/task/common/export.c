// A run's weights as transformers and PEFT load them, or llama.cpp and Ollama.
#include "lm/gguf/export.h"
#include "engine/stop.h"
#include "lm/export_mark.h"
#include "task/common/trained.h"

static const char *const companions[] = {
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
};

static bool copy_file(const char *from, const char *to, hr_error *err) {
    hr_buf bytes = {0};
    bool ok = hr_file_read(from, &bytes, err) && hr_file_write(to, bytes.data, bytes.size, err);
    hr_buf_free(&bytes);
    return ok;
}

static bool is_folder(const hr_model *model) {
    return hr_folder_exists(model->package.path.text);
}

static bool write_tokenizer(const hr_package *package, const char *folder, hr_error *err) {
    json_t *tokenizer, *config;
    bool ok = package->read_tokenizer(package, &tokenizer, &config, err) &&
              hr_json_save(hr_path_join(folder, "tokenizer.json").text, tokenizer, err) &&
              hr_json_save(hr_path_join(folder, "tokenizer_config.json").text, config, err);
    json_decref(tokenizer);
    json_decref(config);
    return ok;
}

// The template is the one that the run trained with, and never one that an earlier export left.
static bool copy_companions(const hr_lm_settings *settings, const hr_model *model,
                            const char *folder, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(companions); i++) {
        hr_path from = hr_path_join(model->package.path.text, companions[i]);
        hr_path to = hr_path_join(folder, companions[i]);
        if (hr_file_exists(from.text) ? !copy_file(from.text, to.text, err)
                                      : hr_file_exists(to.text) && !hr_remove_tree(to.text, err))
            return false;
    }
    if (!is_folder(model) && !write_tokenizer(&model->package, folder, err))
        return false;
    return !settings->chat_template ||
           copy_file(settings->chat_template, hr_path_join(folder, "chat_template.jinja").text,
                     err);
}

static bool write_config(const hr_model *model, const hr_export_options *options, hr_error *err) {
    json_t *config = is_folder(model) ? NULL : json_copy(model->package.config);
    if (!config &&
        !hr_json_load(hr_path_join(model->package.path.text, "config.json").text, &config, err))
        return false;
    json_t *whole = config; // the tensors are those of the text model alone
    bool found = hr_lm_config_text_model(&config, whole, err);
    json_decref(whole);
    if (!found)
        return false;
    const char *dtype = options->type == HR_F32 ? "float32" : "bfloat16";
    json_object_set_new(config, "torch_dtype", json_string(dtype));
    if (json_object_get(config, "dtype"))
        json_object_set_new(config, "dtype", json_string(dtype));
    bool ok = hr_json_save(hr_path_join(options->folder, "config.json").text, config, err);
    json_decref(config);
    return ok;
}

// An earlier export may be replaced, but no other model's files.
static bool check_not_foreign(const char *folder, hr_error *err) {
    static const char *const own[] = {"config.json", "model.safetensors", "adapter_config.json",
                                      "adapter_model.safetensors"};
    json_t *mark;
    bool ok = hr_export_mark_load(folder, &mark, err), marked = mark;
    json_decref(mark);
    if (!ok || marked)
        return ok;
    for (size_t i = 0; i < HR_COUNT(own) + HR_COUNT(companions); i++) {
        const char *name = i < HR_COUNT(own) ? own[i] : companions[i - HR_COUNT(own)];
        if (hr_file_exists(hr_path_join(folder, name).text))
            return hr_reject(err,
                             "%s has a %s that no export wrote; choose another folder with --to",
                             folder, name);
    }
    return true;
}

// transformers would load a mixture of the two kinds of export without a word.
static bool check_destination(const hr_model *model, const char *folder, bool whole,
                              hr_error *err) {
    if (hr_same_file(folder, model->package.path.text))
        return hr_reject(err, "%s is the base model's own folder; choose another with --to",
                         folder);
    const char *other = whole ? "adapter_config.json" : "config.json";
    return !hr_file_exists(hr_path_join(folder, other).text) ||
           hr_reject(err, "%s holds %s already; choose another folder with --to", folder,
                     whole ? "an adapter" : "a whole model");
}

// An adapter is merged into the weights as they are stored, whatever it was trained over.
static bool open_base(hr_model **out, const hr_run_config *config, const hr_trained *trained,
                      hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    if (settings->blank)
        return hr_model_open_blank(out, settings->model, 0, err);
    return hr_model_open(out, settings->model,
                         hr_trained_has_adapter(trained) ? HR_AS_STORED : HR_F32, err);
}

static bool export_gguf(const hr_run_config *config, const hr_trained *trained,
                        const hr_export_options *options, hr_team *team, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    hr_chat_options rendering = {settings->chat_template, settings->template_args, config->started};
    hr_model *model;
    hr_adapter *adapter = NULL;
    hr_chat *chat = NULL;
    bool ok = open_base(&model, config, trained, err) &&
              (!hr_same_file(options->gguf, model->package.path.text) ||
               hr_reject(err, "%s is the base model itself; choose another file with --to",
                         options->gguf)) &&
              hr_package_chat(&model->package, &chat, &rendering, err) &&
              hr_lm_load_trained(model, &adapter, trained, team, err);
    if (ok) {
        hr_gguf_contents contents = {.model = model,
                                     .adapter = adapter,
                                     .type = options->type,
                                     .chat = chat,
                                     .template_args = settings->template_args,
                                     .stop = hr_stop_tokens(&model->config, chat),
                                     .temperature = settings->eval_temperature};
        ok = hr_gguf_export(&contents, options->gguf, err);
    }
    hr_chat_close(chat);
    hr_adapter_close(adapter);
    hr_model_close(model);
    return ok;
}

bool hr_lm_export(const hr_run_config *config, const hr_trained *trained,
                  const hr_export_options *options, hr_team *team, hr_error *err) {
    if (options->gguf)
        return export_gguf(config, trained, options, team, err);
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    bool whole = options->merge || !hr_trained_has_adapter(trained);
    hr_model *model;
    hr_adapter *adapter = NULL;
    bool ok = open_base(&model, config, trained, err) &&
              check_destination(model, options->folder, whole, err) &&
              check_not_foreign(options->folder, err) &&
              hr_lm_load_trained(model, &adapter, trained, team, err) &&
              (whole || hr_adapter_check_peft(adapter, err)) &&
              hr_export_mark_save(options->folder, settings->template_args, err) &&
              copy_companions(settings, model, options->folder, err);
    if (ok && whole) {
        hr_write_options write = {.type = options->type,
                                  .edit_row = adapter ? hr_adapter_merge_row : NULL,
                                  .context = adapter};
        ok = hr_weights_save(&model->weights, model->weights.data, &write,
                             hr_path_join(options->folder, "model.safetensors").text, err) &&
             write_config(model, options, err);
    } else if (ok) {
        ok = hr_adapter_save(adapter, settings->model, options->type, options->folder, err);
    }
    hr_adapter_close(adapter);
    hr_model_close(model);
    return ok;
}
