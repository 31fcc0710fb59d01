#include "lm/adapter.h"

#include "base/random.h"
#include "lm/adapter_layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void add_pair(hr_adapter *adapter, int base, hr_adapter_choice *choose,
                     const void *context) {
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
                       HR_PEFT_PREFIX "%s.lora_A.weight", module);
    hr_weights_add(&adapter->weights, (hr_tensor){.rows = tensor->rows, .cols = rank},
                   HR_PEFT_PREFIX "%s.lora_B.weight", module);
}

static int expert_tensors(const hr_model *model, const hr_layer *layer) {
    return layer->router == HR_NO_TENSOR ? 0 : model->config.mixture.count * HR_EXPERT_TENSORS;
}

static void add_layer(hr_adapter *adapter, const hr_layer *layer, hr_adapter_choice *choose,
                      const void *context) {
    for (int which = 0; which < HR_PROJECTIONS; which++)
        for (int i = 0; i < adapter->model->shapes[which].count; i++)
            add_pair(adapter, layer->projections[which][i].weight, choose, context);
    add_pair(adapter, layer->router, choose, context);
    for (int i = 0; i < expert_tensors(adapter->model, layer); i++)
        add_pair(adapter, layer->first_expert + i, choose, context);
}

bool hr_adapter_lay_out(hr_adapter **out, const hr_model *model, const hr_lora_shape *shape,
                        hr_adapter_choice *choose, const void *context, hr_error *err) {
    hr_adapter *adapter = calloc(1, sizeof *adapter);
    if (!adapter || !(adapter->down_of = malloc(model->weights.count * sizeof(int)))) {
        free(adapter);
        return hr_no_memory(err);
    }
    adapter->model = model;
    adapter->shape = (hr_lora_shape){shape->rank, shape->alpha, shape->rank_stabilized, NULL};
    adapter->scale =
        (float)(shape->alpha / (shape->rank_stabilized ? sqrt(shape->rank) : shape->rank));
    for (size_t i = 0; i < model->weights.count; i++)
        adapter->down_of[i] = HR_NO_TENSOR;
    for (int layer = 0; layer < model->config.blocks; layer++)
        add_layer(adapter, &model->layers[layer], choose, context);
    if (adapter->weights.failed) {
        hr_adapter_close(adapter);
        return hr_no_memory(err);
    }
    *out = adapter;
    return true;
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
        return HR_EXPERTS_TARGET;
    return matches_target(module, "mlp.gate") ? HR_ROUTER_TARGET : NULL;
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
        found |= strcmp(target, HR_EXPERTS_TARGET) == 0 || strcmp(target, HR_ROUTER_TARGET) == 0;
        hr_buf_puts(&known, ", " HR_EXPERTS_TARGET ", " HR_ROUTER_TARGET);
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
    return hr_adapter_lay_out(out, model, shape, is_target, shape->targets, err);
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

static bool adapts(const hr_adapter *adapter, int base) {
    return base != HR_NO_TENSOR && adapter->down_of[base] != HR_NO_TENSOR;
}

static bool adapts_projection(const hr_adapter *adapter, int which, int part) {
    for (int layer = 0; layer < adapter->model->config.layers; layer++)
        if (adapts(adapter, adapter->model->layers[layer].projections[which][part].weight))
            return true;
    return false;
}

bool hr_adapter_has_mixture(const hr_adapter *adapter, bool router) {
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
    if (hr_adapter_has_mixture(adapter, false))
        json_array_append_new(targets, json_string(HR_EXPERTS_TARGET));
    if (hr_adapter_has_mixture(adapter, true))
        json_array_append_new(targets, json_string(HR_ROUTER_TARGET));
    return targets;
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
