// A pass's way to the weights.
#include "lm/disk.h"
#include "lm/pass_state.h"

static hr_stage acquire(const hr_pass *pass, int stage) {
    const hr_model *model = pass->model;
    hr_stage from = {.tensors = model->weights.tensors,
                     .offset = stage == HR_OUTER_STAGE ? 0 : model->layers[stage].offset};
    if (pass->plan.hooks) {
        from.memory = pass->plan.hooks->acquire(pass->plan.hooks->context, stage);
    } else if (model->disk) {
        from.memory.weights = hr_disk_stage(model->disk, stage);
    } else {
        from.memory.weights = model->weights.data + from.offset;
        if (pass->gradient && !pass->adapter)
            from.memory.gradient = (uint8_t *)pass->gradient + from.offset;
    }
    return from;
}

void hr_pass_release(const hr_pass *pass, int stage, bool gradient_ready) {
    const hr_weight_hooks *hooks = pass->plan.hooks;
    if (hooks && gradient_ready)
        hooks->gradient_ready(hooks->context, stage);
    if (hooks)
        hooks->release(hooks->context, stage);
}

static hr_matrix matrix_at(const hr_stage *from, int index) {
    if (index == HR_NO_TENSOR)
        return (hr_matrix){0};
    const hr_tensor *tensor = &from->tensors[index];
    size_t offset = tensor->offset - from->offset;
    return (hr_matrix){tensor->type, tensor->rows, tensor->cols, from->memory.weights + offset,
                       from->memory.gradient ? (float *)(from->memory.gradient + offset) : NULL};
}

static hr_vector vector_at(const hr_stage *from, int index) {
    hr_matrix row = matrix_at(from, index);
    return (hr_vector){(const float *)row.data, row.gradient};
}

static hr_norm norm_at(const hr_pass *pass, const hr_stage *from, hr_module module) {
    const hr_lm_config *config = &pass->model->config;
    return (hr_norm){vector_at(from, module.weight),      vector_at(from, module.bias),
                     matrix_at(from, module.weight).cols, config->epsilon,
                     config->family->layer_norm,          config->family->norms_add_one};
}

static hr_linear_part part_at(const hr_pass *pass, const hr_stage *from, hr_module module) {
    const hr_adapter *adapter = pass->adapter;
    hr_linear_part part = {.weight = matrix_at(from, module.weight),
                           .bias = vector_at(from, module.bias)};
    int down = adapter ? adapter->down_of[module.weight] : HR_NO_TENSOR;
    if (down != HR_NO_TENSOR) {
        hr_stage lora = {
            adapter->weights.tensors, 0, {adapter->weights.data, (uint8_t *)pass->gradient}};
        part.down = matrix_at(&lora, down);
        part.up = matrix_at(&lora, down + 1);
    }
    return part;
}

static hr_linear linear_at(const hr_pass *pass, const hr_stage *from, const hr_module *modules,
                           const hr_projection_shape *shape) {
    hr_linear linear = {.count = shape->count,
                        .lora_scale = pass->adapter ? pass->adapter->scale : 0};
    for (int i = 0; i < shape->count; i++) {
        linear.parts[i] = part_at(pass, from, modules[i]);
        linear.parts[i].column = shape->columns[i];
    }
    return linear;
}

static hr_expert_cache *cache_of(const hr_expert_blocks *blocks) {
    return hr_disk_cache(blocks->pass->model->disk);
}

static hr_linear_part expert_part(const void *context, int tensor) {
    const hr_expert_blocks *blocks = context;
    hr_stage from = blocks->stage;
    if (blocks->pass->model->disk) {
        int expert = tensor / HR_EXPERT_TENSORS;
        from.offset = from.tensors[blocks->first + expert * HR_EXPERT_TENSORS].offset;
        from.memory.weights = hr_expert_cache_find(cache_of(blocks), blocks->layer, expert);
    }
    return part_at(blocks->pass, &from, (hr_module){blocks->first + tensor, HR_NO_TENSOR});
}

static int await_experts(const void *context, int end) {
    const hr_expert_blocks *blocks = context;
    return hr_expert_cache_await(cache_of(blocks), blocks->pass->workers.team, blocks->layer, end);
}

static void release_experts(const void *context) {
    hr_expert_cache_release(cache_of(context));
}

hr_experts hr_pass_experts(const hr_expert_blocks *blocks) {
    const hr_model *model = blocks->pass->model;
    const hr_lm_config *config = &model->config;
    return (hr_experts){config->mixture,
                        config->nonlinearity,
                        config->scales.residual,
                        blocks->router,
                        expert_part,
                        model->disk ? await_experts : NULL,
                        model->disk ? release_experts : NULL,
                        blocks};
}

hr_layer_blocks hr_pass_acquire_layer(const hr_pass *pass, int layer) {
    hr_stage from = acquire(pass, layer);
    const hr_layer *modules = &pass->model->layers[layer];
    hr_layer_blocks blocks = {.attention_norm = norm_at(pass, &from, modules->attention_norm),
                              .mlp_norm = norm_at(pass, &from, modules->mlp_norm),
                              .query_norm = norm_at(pass, &from, modules->query_norm),
                              .key_norm = norm_at(pass, &from, modules->key_norm)};
    blocks.experts_norm = norm_at(pass, &from, modules->experts_norm);
    blocks.attention_post_norm = norm_at(pass, &from, modules->attention_post_norm);
    blocks.mlp_post_norm = norm_at(pass, &from, modules->mlp_post_norm);
    const hr_lm_config *config = &pass->model->config;
    blocks.experts = (hr_expert_blocks){
        .pass = pass, .stage = from, .layer = layer, .first = modules->first_expert};
    if (config->sparse[layer])
        blocks.experts.router = linear_at(pass, &from, &(hr_module){modules->router, HR_NO_TENSOR},
                                          &(hr_projection_shape){.count = 1});
    for (int i = 0; i < (hr_has_dense_block(config, layer) ? HR_PROJECTIONS : HR_MLP_IN); i++)
        blocks.projections[i] =
            linear_at(pass, &from, modules->projections[i], &pass->model->shapes[i]);
    return blocks;
}

hr_outer_blocks hr_pass_acquire_outer(const hr_pass *pass) {
    const hr_model *model = pass->model;
    hr_stage from = acquire(pass, HR_OUTER_STAGE);
    return (hr_outer_blocks){matrix_at(&from, model->embedding),
                             matrix_at(&from, model->positions),
                             norm_at(pass, &from, model->final_norm),
                             {.parts = {{.weight = matrix_at(&from, model->head)}}, .count = 1}};
}
