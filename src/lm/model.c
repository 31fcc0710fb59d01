#include "lm/model.h"

#include "lm/hub.h"
#include "lm/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { FINGERPRINT_VALUES = 256 }; // of each tensor

static bool keep_if(bool ok, hr_model **out) {
    if (!ok) {
        hr_model_close(*out);
        *out = NULL;
    }
    return ok;
}

bool hr_model_create(hr_model **out, const hr_lm_config *config, hr_type type, hr_error *err) {
    hr_model *model = *out = calloc(1, sizeof *model);
    if (!model)
        return hr_no_memory(err);
    model->config = *config;
    return keep_if(hr_model_lay_out(model, type, err), out);
}

static bool check_source(hr_model *model, hr_error *err) {
    for (size_t i = 0; i < model->weights.count; i++) {
        hr_stored_tensor stored;
        if (!hr_weights_find(&model->weights, &model->weights.tensors[i], model->source, &stored,
                             err))
            return false;
        float sample[2 + FINGERPRINT_VALUES] = {(float)stored.rows, (float)stored.cols};
        hr_stored_tensor_read(&stored, 0, 0, hr_min(stored.cols, FINGERPRINT_VALUES), sample + 2);
        model->fingerprint = XXH3_64bits_withSeed(sample, sizeof sample, model->fingerprint);
    }
    return true;
}

// Whatever the config says, transformers keeps a stored head that differs from the embedding.
static bool untie_if_stored_apart(hr_model *model, hr_error *err) {
    const hr_module_names *names = model->config.family->names;
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", names->prefix, names->embedding);
    if (!model->config.tied || !hr_safetensors_has(model->source, "lm_head.weight") ||
        !hr_safetensors_has(model->source, name))
        return true;
    hr_stored_tensor head, table;
    if (!hr_safetensors_get(model->source, "lm_head.weight", &head, err) ||
        !hr_safetensors_get(model->source, name, &table, err))
        return false;
    size_t size = head.rows * hr_panel_bytes(head.type, head.cols) / HR_PANEL;
    model->config.tied = head.type == table.type && head.rows == table.rows &&
                         head.cols == table.cols && memcmp(head.data, table.data, size) == 0;
    hr_safetensors_release_pages(model->source);
    return true;
}

bool hr_model_open(hr_model **out, const char *name, hr_type type, hr_error *err) {
    hr_model *model = *out = calloc(1, sizeof *model);
    if (!model)
        return hr_no_memory(err);
    // The config is read again because generation_config.json arrives with the rest.
    return keep_if(hr_hub_resolve(name, HR_HUB_CONFIG, &model->folder, err) &&
                       hr_lm_config_load(&model->config, model->folder.text, err) &&
                       hr_hub_resolve(name, HR_HUB_EVERYTHING, &model->folder, err) &&
                       hr_lm_config_load(&model->config, model->folder.text, err) &&
                       hr_safetensors_open_model(&model->source, model->folder.text, err) &&
                       untie_if_stored_apart(model, err) && hr_model_lay_out(model, type, err) &&
                       check_source(model, err),
                   out);
}

bool hr_model_load(hr_model *model, hr_team *team, hr_error *err) {
    bool ok = hr_weights_allocate(&model->weights, err) &&
              hr_weights_read(&model->weights, model->weights.data, model->source, team, err);
    hr_safetensors_close(model->source);
    model->source = NULL;
    return ok;
}

void hr_model_close(hr_model *model) {
    if (!model)
        return;
    hr_safetensors_close(model->source);
    hr_weights_free(&model->weights);
    free(model->layers);
    free(model);
}

hr_type hr_model_cache_type(const hr_model *model) {
    return model->weights.tensors[model->embedding].type == HR_Q8 ? HR_F16 : HR_F32;
}
