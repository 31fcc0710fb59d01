#include "lm/traffic.h"

#include <math.h>

typedef struct {
    const hr_model *model;
    size_t (*size_of)(const hr_tensor *tensor);
} measure;

static size_t tensor_size(const measure *by, int index) {
    return index == HR_NO_TENSOR ? 0 : by->size_of(&by->model->weights.tensors[index]);
}

static size_t module_size(const measure *by, hr_module module) {
    return tensor_size(by, module.weight) + tensor_size(by, module.bias);
}

static size_t projection_size(const measure *by, const hr_layer *layer, hr_projection which) {
    size_t size = 0;
    for (int i = 0; i < by->model->shapes[which].count; i++)
        size += module_size(by, layer->projections[which][i]);
    return size;
}

static size_t attention_size(const measure *by, const hr_layer *layer) {
    return module_size(by, layer->attention_norm) + projection_size(by, layer, HR_QKV) +
           module_size(by, layer->query_norm) + module_size(by, layer->key_norm) +
           projection_size(by, layer, HR_ATTENTION_OUT) +
           module_size(by, layer->attention_post_norm);
}

static size_t dense_size(const measure *by, const hr_layer *layer) {
    return module_size(by, layer->mlp_norm) + projection_size(by, layer, HR_MLP_IN) +
           projection_size(by, layer, HR_MLP_OUT) + module_size(by, layer->mlp_post_norm);
}

static size_t experts_size(const measure *by, const hr_layer *layer) {
    size_t one = 0;
    for (int i = 0; layer->router != HR_NO_TENSOR && i < HR_EXPERT_TENSORS; i++)
        one += tensor_size(by, layer->first_expert + i);
    return module_size(by, layer->experts_norm) + tensor_size(by, layer->router) +
           one * (size_t)by->model->config.mixture.chosen;
}

static hr_traffic measure_traffic(const measure *by) {
    const hr_model *model = by->model;
    const hr_pipeline *pipeline = &model->config.pipeline;
    hr_traffic sum = {.head = module_size(by, model->final_norm) + tensor_size(by, model->head)};
    for (int i = 0; i < model->config.layers; i++) {
        const hr_layer *layer = &model->layers[i];
        size_t attention = attention_size(by, layer), dense = dense_size(by, layer);
        size_t experts = experts_size(by, layer);
        if (!hr_has_dense_block(&model->config, i)) // its norm is the experts'
            experts += dense, dense = 0;
        sum.attention += attention, sum.dense += dense, sum.experts += experts;
        sum.critical_path +=
            fmax((double)attention, fmax((double)dense / (pipeline->dense_delay + 1),
                                         (double)experts / (pipeline->expert_delay + 1)));
    }
    sum.all = sum.attention + sum.dense + sum.experts + sum.head;
    return sum;
}

hr_traffic hr_traffic_bytes(const hr_model *model) {
    return measure_traffic(&(measure){model, hr_tensor_bytes});
}

static size_t matrix_values(const hr_tensor *tensor) {
    return (size_t)tensor->rows * (size_t)tensor->cols;
}

size_t hr_traffic_weights(const hr_model *model) {
    return measure_traffic(&(measure){model, matrix_values}).all;
}
