#include "task/common/terms.h"

#include "store/episode.h"

#include <inttypes.h>
#include <xxhash.h>

static json_t *describe_tokenizer(const hr_chat *chat) {
    const hr_tokenizer *tokenizer = chat ? hr_chat_tokenizer(chat) : NULL;
    uint64_t fingerprint;
    if (!chat)
        return json_null();
    if (!hr_tokenizer_fingerprint(tokenizer, &fingerprint))
        return NULL;
    return json_sprintf("%d tokens with fingerprint %016" PRIx64 ", bos_token %d, eos_token %d",
                        hr_tokenizer_size(tokenizer), fingerprint,
                        hr_chat_named_token(chat, "bos_token"),
                        hr_chat_named_token(chat, "eos_token"));
}

static json_t *describe_template(const hr_chat *chat) {
    if (!chat || !hr_chat_has_template(chat))
        return json_null();
    uint64_t fingerprint = 0;
    for (int with_tools = 0; with_tools < 2; with_tools++) {
        const char *source = hr_chat_template_source(chat, with_tools);
        if (source)
            fingerprint = XXH3_64bits_withSeed(source, strlen(source), fingerprint);
    }
    return json_sprintf("one with fingerprint %016" PRIx64, fingerprint);
}

// What changes the computation, and does not show in the weights.
static json_t *describe_config(const hr_lm_config *config) {
    const hr_scales *scales = &config->scales;
    const float factors[] = {scales->embedding, scales->attention, scales->residual,
                             scales->logits};
    return json_pack("{so so so si si so so}", "rope_theta", hr_json_float(config->rope.theta),
                     "rope_factor", hr_json_float(config->rope.factor), "epsilon",
                     hr_json_float(config->epsilon), "heads", config->shape.heads, "sliding_window",
                     config->window, "scales", hr_json_floats(factors, HR_COUNT(factors)),
                     "eos_token_id",
                     hr_json_integers(config->stop.ids, (size_t)config->stop.count));
}

// An actor that joins gets a starting adapter's shape from the run, and its values as weights.
static bool add_identity(json_t *terms, const hr_run_config *config, const hr_model *model,
                         hr_error *err) {
    bool has_origin = hr_lm_settings_of(config)->adapter, follows = has_origin && config->terms;
    hr_adapter *adapter = NULL;
    bool ok =
        (json_object_set_new(terms, "adapter", json_string(has_origin ? "set" : "unset")) == 0 ||
         hr_no_memory(err)) &&
        (follows || hr_lm_adapter(&adapter, config, model, err)) &&
        (json_object_update_new(terms, hr_lm_identity(model, adapter)) == 0 || hr_no_memory(err));
    if (follows)
        json_object_del(terms, "learn.lora_rank");
    hr_adapter_close(adapter);
    return ok;
}

bool hr_lm_terms(json_t *terms, const hr_run_config *config, const hr_model *model,
                 const hr_chat *chat, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    int max_length;
    if (!add_identity(terms, config, model, err) ||
        !hr_lm_max_length(settings, model, &max_length, err))
        return false;
    // As the config is saved, so without passwords.
    json_t *template_args =
        json_object_get(hr_settings_resolved(config->settings), "template_args");
    json_t *more = json_pack(
        "{so so so sO? si si}", "model's config", describe_config(&model->config), "tokenizer",
        describe_tokenizer(chat), "chat_template", describe_template(chat), "template_args",
        template_args, "rollout.max_length", max_length, "format of records", HR_EPISODE_FORMAT);
    return json_object_update_new(terms, more) == 0 || hr_no_memory(err);
}

bool hr_source_terms(json_t *terms, const hr_task_source *source, hr_error *err) {
    hr_path section = source->name ? hr_path_format("env.mix.%s.", source->name) : (hr_path){""};
    json_t *rows = source->rows ? json_sprintf("%zu rows to train on, with checksum %016" PRIx64,
                                               source->count, hr_rows_checksum(source->rows))
                                : json_null();
    json_t *columns = source->columns ? source->columns : json_null();
    return (json_object_set_new(terms, hr_path_format("%sdata", section.text).text, rows) == 0 &&
            json_object_set(terms, hr_path_format("%scolumns", section.text).text, columns) == 0) ||
           hr_no_memory(err);
}
