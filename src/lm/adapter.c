#include "lm/adapter.h"

#include "base/random.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PEFT_PREFIX "base_model.model."
#define EXPERTS_TARGET "experts"
#define ROUTER_TARGET "router"

// Whether a projection gets an adapter. `module` is its whole name.
typedef bool choose_fn(const void *context, const char *module);

static void add_pair(hr_adapter *adapter, int base, choose_fn *choose, const void *context) {
    if (base == HR_NO_TENSOR)
        return;
    const hr_lm_config *config = &adapter->model->config;
    const hr_tensor *tensor = &adapter->model->weights.tensors[base];
    const char *prefix = config->family->names->prefix, *inner = tensor->name + strlen(prefix);
    char module[sizeof tensor->name];
    snprintf(module, sizeof module, "%s%s%.*s", prefix, config->multimodal ? "language_model." : "",
             (int)(strrchr(inner, '.') - inner), inner);
    if (!choose(context, module))
        return;
    int rank = adapter->shape.rank;
    adapter->down_of[base] =
        hr_weights_add(&adapter->weights, (hr_tensor){.rows = rank, .cols = tensor->cols},
                       PEFT_PREFIX "%s.lora_A.weight", module);
    hr_weights_add(&adapter->weights, (hr_tensor){.rows = tensor->rows, .cols = rank},
                   PEFT_PREFIX "%s.lora_B.weight", module);
}

static int expert_tensors(const hr_model *model, const hr_layer *layer) {
    return layer->router == HR_NO_TENSOR ? 0 : model->config.mixture.count * HR_EXPERT_TENSORS;
}

static void add_layer(hr_adapter *adapter, const hr_layer *layer, choose_fn *choose,
                      const void *context) {
    for (int which = 0; which < HR_PROJECTIONS; which++)
        for (int i = 0; i < adapter->model->shapes[which].count; i++)
            add_pair(adapter, layer->projections[which][i].weight, choose, context);
    add_pair(adapter, layer->router, choose, context);
    for (int i = 0; i < expert_tensors(adapter->model, layer); i++)
        add_pair(adapter, layer->first_expert + i, choose, context);
}

static bool lay_out(hr_adapter **out, const hr_model *model, const hr_lora_shape *shape,
                    choose_fn *choose, const void *context, hr_error *err) {
    hr_adapter *adapter = *out = calloc(1, sizeof *adapter);
    if (!adapter || !(adapter->down_of = malloc(model->weights.count * sizeof(int))))
        return hr_no_memory(err);
    adapter->model = model;
    adapter->shape = (hr_lora_shape){shape->rank, shape->alpha, shape->rank_stabilized, NULL};
    adapter->scale =
        (float)(shape->alpha / (shape->rank_stabilized ? sqrt(shape->rank) : shape->rank));
    for (size_t i = 0; i < model->weights.count; i++)
        adapter->down_of[i] = HR_NO_TENSOR;
    for (int layer = 0; layer < model->config.blocks; layer++)
        add_layer(adapter, &model->layers[layer], choose, context);
    return !adapter->weights.failed || hr_no_memory(err);
}

static bool keep_if(bool ok, hr_adapter **out) {
    if (!ok) {
        hr_adapter_close(*out);
        *out = NULL;
    }
    return ok;
}

static bool matches_target(const char *module, const char *target) {
    size_t length = strlen(module), tail = strlen(target);
    return strcmp(target, "all-linear") == 0 ||
           (tail <= length && strcmp(module + length - tail, target) == 0 &&
            (tail == length || module[length - tail - 1] == '.'));
}

// Experts and routers are no modules in transformers 5, so PEFT's names never choose them.
static const char *mixture_target(const char *module) {
    if (strstr(module, ".mlp.experts."))
        return EXPERTS_TARGET;
    return matches_target(module, "mlp.gate") ? ROUTER_TARGET : NULL;
}

static bool is_target(const void *context, const char *module) {
    const char *const *targets = context;
    const char *special = mixture_target(module);
    for (size_t i = 0; targets && targets[i]; i++)
        if (special ? strcmp(special, targets[i]) == 0 : matches_target(module, targets[i]))
            return true;
    return !targets && !special;
}

static bool check_target(const hr_model *model, const char *target, hr_error *err) {
    hr_buf known = {0};
    bool found = false;
    for (int which = 0; which < HR_PROJECTIONS; which++) {
        for (int i = 0; i < model->shapes[which].count; i++) {
            const char *module = model->config.family->names->projections[which][i];
            found |= matches_target(module, target);
            hr_buf_printf(&known, "%s%s", known.size ? ", " : "", strchr(module, '.') + 1);
        }
    }
    if (model->config.mixture.count) {
        found |= strcmp(target, EXPERTS_TARGET) == 0 || strcmp(target, ROUTER_TARGET) == 0;
        hr_buf_puts(&known, ", " EXPERTS_TARGET ", " ROUTER_TARGET);
    }
    if (!found)
        hr_error_set(err, HR_BAD_INPUT, "the LoRA target '%s' is not in this model; choose from %s",
                     target, hr_buf_text(&known));
    hr_buf_free(&known);
    return found;
}

bool hr_adapter_create(hr_adapter **out, const hr_model *model, const hr_lora_shape *shape,
                       hr_error *err) {
    *out = NULL;
    for (size_t i = 0; shape->targets && shape->targets[i]; i++)
        if (!check_target(model, shape->targets[i], err))
            return false;
    return keep_if(lay_out(out, model, shape, is_target, shape->targets, err), out);
}

void hr_adapter_randomize(hr_adapter *adapter, uint64_t seed) {
    for (size_t i = 0; i < adapter->weights.count; i += 2) {
        const hr_tensor *down = &adapter->weights.tensors[i];
        float *tiles = (float *)(adapter->weights.data + down->offset);
        hr_random random = {hr_random_key(seed, i)};
        double bound = 1 / sqrt(down->cols);
        for (int row = 0; row < down->rows; row++)
            for (int col = 0; col < down->cols; col++)
                tiles[((size_t)(row / HR_PANEL) * down->cols + col) * HR_PANEL + row % HR_PANEL] =
                    (float)(bound * (2 * hr_random_uniform(&random) - 1));
    }
}

void hr_adapter_close(hr_adapter *adapter) {
    if (!adapter)
        return;
    hr_weights_free(&adapter->weights);
    free(adapter->down_of);
    free(adapter);
}

static bool is_off(const json_t *value) {
    if (json_is_string(value))
        return strcmp(json_string_value(value), "none") == 0;
    if (json_is_object(value) || json_is_array(value))
        return json_object_size(value) + json_array_size(value) == 0;
    return !value || json_is_null(value) || json_is_false(value);
}

static bool changes_base(const char *initialisation) {
    static const char *const methods[] = {"pissa", "olora", "corda", "loftq"};
    for (size_t i = 0; i < HR_COUNT(methods); i++)
        if (strncasecmp(initialisation, methods[i], strlen(methods[i])) == 0)
            return true;
    return false;
}

static bool read_peft_config(const json_t *json, hr_lora_shape *shape, hr_error *err) {
    static const char *const must_be_off[] = {"use_dora",
                                              "rank_pattern",
                                              "alpha_pattern",
                                              "bias",
                                              "lora_bias",
                                              "modules_to_save",
                                              "layer_replication",
                                              "use_qalora",
                                              "target_parameters",
                                              "arrow_config",
                                              "trainable_token_indices",
                                              "alora_invocation_tokens"};
    const char *type = hr_json_string_at(json, "peft_type");
    if (!type || strcmp(type, "LORA") != 0)
        return hr_reject(err, "peft_type is %s, but only LORA is supported",
                         type ? type : "missing");
    for (size_t i = 0; i < HR_COUNT(must_be_off); i++)
        if (!is_off(json_object_get(json, must_be_off[i])))
            return hr_reject(err, "%s is not supported; merge the adapter with PEFT instead",
                             must_be_off[i]);
    const char *start = hr_json_string_at(json, "init_lora_weights");
    if (start && changes_base(start))
        return hr_reject(err,
                         "init_lora_weights is %s, which also changes the base weights; merge the "
                         "adapter with PEFT instead",
                         start);
    const json_t *rank = json_object_get(json, "r"), *alpha = json_object_get(json, "lora_alpha");
    if (alpha && (!json_is_number(alpha) || fabs(json_number_value(alpha)) > FLT_MAX))
        return hr_reject(err, "lora_alpha must be a number of a sane size, without quotes");
    double size = rank ? json_number_value(rank) : 8;
    if (size < 1 || size > HR_MAX_RANK || size != floor(size))
        return hr_reject(err, "r must be a whole number from 1 to %d", HR_MAX_RANK);
    *shape = (hr_lora_shape){.rank = (int)size,
                             .alpha = alpha ? json_number_value(alpha) : 8,
                             .rank_stabilized = json_is_true(json_object_get(json, "use_rslora"))};
    return true;
}

// The file says which modules were adapted more surely than the config's patterns do.
static bool is_in_file(const void *file, const char *module) {
    char name[2 * sizeof(((hr_tensor *)0)->name)];
    snprintf(name, sizeof name, PEFT_PREFIX "%s.lora_A.weight", module);
    return hr_safetensors_has(file, name);
}

bool hr_adapter_load(hr_adapter **out, const hr_model *model, const char *folder, hr_team *team,
                     hr_error *err) {
    hr_path config_path = hr_path_join(folder, "adapter_config.json");
    hr_path weights_path = hr_path_join(folder, "adapter_model.safetensors");
    *out = NULL;
    if (!hr_file_exists(config_path.text))
        return hr_reject(err, "%s has no adapter_config.json; `headrace export` makes one of a run",
                         folder);
    json_t *json = NULL;
    hr_safetensors *file = NULL;
    hr_lora_shape shape;
    bool ok = hr_json_load(config_path.text, &json, err) &&
              (read_peft_config(json, &shape, err) || hr_fail_in(err, "%s", config_path.text)) &&
              hr_safetensors_open(&file, weights_path.text, err) &&
              lay_out(out, model, &shape, is_in_file, file, err) &&
              hr_weights_allocate(&(*out)->weights, err) &&
              hr_weights_read(&(*out)->weights, (*out)->weights.data, file, team, err);
    if (ok && hr_safetensors_unread(file))
        ok = hr_reject(err,
                       "%s: tensor %s belongs to no projection of this model; check that the "
                       "adapter was made for it, or merge it with PEFT",
                       weights_path.text, hr_safetensors_unread(file));
    if (ok && (*out)->weights.count == 0)
        ok = hr_reject(err, "%s holds no tensors; save the adapter again", weights_path.text);
    hr_safetensors_close(file);
    json_decref(json);
    return keep_if(ok, out);
}

static bool adapts(const hr_adapter *adapter, int base) {
    return base != HR_NO_TENSOR && adapter->down_of[base] != HR_NO_TENSOR;
}

static bool adapts_projection(const hr_adapter *adapter, int which, int part) {
    for (int layer = 0; layer < adapter->model->config.layers; layer++)
        if (adapts(adapter, adapter->model->layers[layer].projections[which][part].weight))
            return true;
    return false;
}

static bool adapts_mixture(const hr_adapter *adapter, bool router) {
    const hr_model *model = adapter->model;
    for (const hr_layer *layer = model->layers; layer < model->layers + model->config.layers;
         layer++)
        for (int i = 0; i < expert_tensors(model, layer); i++)
            if (adapts(adapter, router ? layer->router : layer->first_expert + i))
                return true;
    return false;
}

json_t *hr_adapter_targets(const hr_adapter *adapter) {
    const hr_model *model = adapter->model;
    json_t *targets = json_array();
    for (int which = 0; which < HR_PROJECTIONS; which++) {
        for (int i = 0; i < model->shapes[which].count; i++) {
            const char *module = model->config.family->names->projections[which][i];
            // The short name is the one that other tools know, but GPT-2 has c_proj twice.
            if (!model->config.family->transposed)
                module = strchr(module, '.') + 1;
            if (adapts_projection(adapter, which, i))
                json_array_append_new(targets, json_string(module));
        }
    }
    if (adapts_mixture(adapter, false))
        json_array_append_new(targets, json_string(EXPERTS_TARGET));
    if (adapts_mixture(adapter, true))
        json_array_append_new(targets, json_string(ROUTER_TARGET));
    return targets;
}

bool hr_adapter_check_peft(const hr_adapter *adapter, hr_error *err) {
    bool experts = adapts_mixture(adapter, false);
    return !(experts || adapts_mixture(adapter, true)) ||
           hr_reject(
               err,
               "PEFT cannot load an adapter with the LoRA target '%s'; export it with --merge "
               "or --gguf",
               experts ? EXPERTS_TARGET : ROUTER_TARGET);
}

bool hr_adapter_save(const hr_adapter *adapter, const char *base_name, hr_type type,
                     const char *folder, hr_error *err) {
    if (!hr_adapter_check_peft(adapter, err))
        return false;
    double alpha = adapter->shape.alpha;
    json_t *config = json_pack(
        "{s:s,s:s,s:o,s:i,s:o,s:b,s:o,s:b,s:s,s:f,s:b}", "peft_type", "LORA", "task_type",
        "CAUSAL_LM", "base_model_name_or_path", hr_json_text(base_name, strlen(base_name)), "r",
        adapter->shape.rank, "lora_alpha",
        alpha == floor(alpha) ? json_integer((json_int_t)alpha) : json_real(alpha), "use_rslora",
        adapter->shape.rank_stabilized, "target_modules", hr_adapter_targets(adapter),
        "fan_in_fan_out", adapter->model->config.family->transposed, "bias", "none", "lora_dropout",
        0.0, "inference_mode", true);
    bool ok =
        (config || hr_no_memory(err)) &&
        hr_weights_save(&adapter->weights, adapter->weights.data, &(hr_write_options){.type = type},
                        hr_path_join(folder, "adapter_model.safetensors").text, err) &&
        hr_json_save(hr_path_join(folder, "adapter_config.json").text, config, err);
    json_decref(config);
    return ok;
}

void hr_adapter_merge_row(const void *context, int tensor, int row, float *values) {
    const hr_adapter *adapter = context;
    int index = adapter->down_of[tensor];
    if (index == HR_NO_TENSOR)
        return;
    hr_matrix down = hr_tensor_matrix(&adapter->weights.tensors[index], adapter->weights.data);
    hr_matrix up = hr_tensor_matrix(&adapter->weights.tensors[index + 1], adapter->weights.data);
    float mix[HR_MAX_RANK + HR_PANEL] = {0};
    hr_matrix_read_row(&up, row, mix);
    for (int col = 0; col < down.cols; col++) {
        float sum = 0;
        for (int panel = 0; panel < hr_matrix_panels(&down); panel++)
            sum += hr_kernels.dot(mix + panel * HR_PANEL,
                                  (const float *)hr_matrix_at(&down, panel, col), HR_PANEL);
        values[col] += adapter->scale * sum;
    }
}
