#include "lm/layout.h"

#include "base/reader.h"
#include "lm/names.h"

#include <stdio.h>
#include <stdlib.h>

static const hr_module no_module = {HR_NO_TENSOR, HR_NO_TENSOR};

static void shape_projection(hr_projection_shape *shape, int count, int inputs, const int *rows) {
    *shape = (hr_projection_shape){.count = count, .inputs = inputs};
    for (int i = 0; i < count; i++) {
        shape->rows[i] = rows[i];
        shape->columns[i] = shape->width;
        shape->width += hr_round_up(rows[i], HR_PANEL);
    }
}

static void shape_projections(hr_model *model) {
    const hr_lm_config *config = &model->config;
    const hr_module_names *names = config->family->names;
    int queries = config->shape.heads * config->shape.head_dim;
    int keys = config->shape.kv_heads * config->shape.head_dim;
    hr_projection_shape *qkv = &model->shapes[HR_QKV];
    if (names->projections[HR_QKV][1]) {
        shape_projection(qkv, 3, config->hidden, (int[]){queries, keys, keys});
        model->key_column = qkv->columns[1];
        model->value_column = qkv->columns[2];
    } else {
        shape_projection(qkv, 1, config->hidden, (int[]){queries + 2 * keys});
        model->key_column = queries;
        model->value_column = queries + keys;
    }
    shape_projection(&model->shapes[HR_ATTENTION_OUT], 1, queries, &config->hidden);
    bool dense = false;
    for (int i = 0; i < config->layers; i++)
        dense |= hr_has_dense_block(config, i);
    if (!dense)
        return;
    shape_projection(&model->shapes[HR_MLP_IN], names->projections[HR_MLP_IN][1] ? 2 : 1,
                     config->hidden, (int[]){config->ffn, config->ffn});
    shape_projection(&model->shapes[HR_MLP_OUT], 1, config->ffn, &config->hidden);
}

typedef struct {
    hr_model *model;
    hr_type type;
    char scope[64]; // what names start with
} builder;

static int add_vector(builder *build, int size, const char *module, const char *kind) {
    return hr_weights_add(&build->model->weights, (hr_tensor){.type = HR_F32, .cols = size},
                          "%s%s.%s", build->scope, module, kind);
}

static int add_matrix(builder *build, hr_tensor shape, const char *module) {
    hr_model *model = build->model;
    snprintf(shape.name, sizeof shape.name, "%s%s.weight", build->scope, module);
    shape.type = build->type;
    if (build->type == HR_AS_STORED) {
        hr_stored_tensor stored;
        hr_error reported_by_load;
        bool found = model->source && hr_weights_find(&model->weights, &shape, model->source,
                                                      &stored, &reported_by_load);
        shape.type = found ? stored.type : HR_F32;
    }
    return hr_weights_add(&model->weights, shape, "%s%s.weight", build->scope, module);
}

static hr_module add_norm(builder *build, int size, const char *module) {
    if (!module)
        return no_module;
    hr_module norm = {add_vector(build, size, module, "weight"), HR_NO_TENSOR};
    if (build->model->config.family->layer_norm)
        norm.bias = add_vector(build, size, module, "bias");
    return norm;
}

static void add_projection(builder *build, hr_layer *layer, hr_projection which) {
    const hr_lm_config *config = &build->model->config;
    const hr_projection_shape *shape = &build->model->shapes[which];
    for (int i = 0; i < shape->count; i++) {
        const char *module = config->family->names->projections[which][i];
        hr_module *part = &layer->projections[which][i];
        part->weight = add_matrix(build,
                                  (hr_tensor){.rows = shape->rows[i],
                                              .cols = shape->inputs,
                                              .transposed = config->family->transposed},
                                  module);
        part->bias =
            config->bias[which] ? add_vector(build, shape->rows[i], module, "bias") : HR_NO_TENSOR;
    }
}

// Every mixture has Qwen's names here; names.c knows the others. Rounding the router would change
// which experts run, and save next to nothing.
static void add_experts(builder *build, hr_layer *layer) {
    hr_weights *weights = &build->model->weights;
    int hidden = build->model->config.hidden;
    hr_mixture mixture = build->model->config.mixture;
    layer->router =
        hr_weights_add(weights, (hr_tensor){.type = HR_F32, .rows = mixture.count, .cols = hidden},
                       "%smlp.gate.weight", build->scope);
    layer->first_expert = (int)weights->count;
    for (int expert = 0; expert < mixture.count; expert++) {
        hr_weights_align(weights, HR_READ_ALIGNMENT);
        for (int part = 0; part < HR_EXPERT_TENSORS; part++) {
            static const char *const names[] = {"gate_proj", "up_proj", "down_proj"};
            char module[48];
            snprintf(module, sizeof module, "mlp.experts.%d.%s", expert, names[part]);
            hr_tensor gate_or_up = {.rows = mixture.ffn,
                                    .cols = hidden,
                                    .slice = 2 * expert + part,
                                    .slices = 2 * mixture.count,
                                    .depth = mixture.count};
            hr_tensor down = {.rows = hidden,
                              .cols = mixture.ffn,
                              .slice = expert,
                              .slices = mixture.count,
                              .depth = mixture.count};
            add_matrix(build, part == HR_EXPERT_DOWN ? down : gate_or_up, module);
        }
    }
}

static void add_dense_start(builder *build, hr_layer *layer) {
    const hr_lm_config *config = &build->model->config;
    layer->mlp_norm = add_norm(build, config->hidden, config->family->names->mlp_norm);
    add_projection(build, layer, HR_MLP_IN);
}

static void add_layer(builder *build, int index) {
    const hr_lm_config *config = &build->model->config;
    const hr_module_names *names = config->family->names;
    hr_layer *layer = &build->model->layers[index];
    snprintf(build->scope, sizeof build->scope, "%s%s.%d.", names->prefix, names->layers, index);
    layer->offset = build->model->weights.size;
    layer->attention_norm = add_norm(build, config->hidden, names->attention_norm);
    add_projection(build, layer, HR_QKV);
    layer->query_norm = layer->key_norm = no_module;
    if (config->family->head_norms) {
        layer->query_norm = add_norm(build, config->shape.head_dim, "self_attn.q_norm");
        layer->key_norm = add_norm(build, config->shape.head_dim, "self_attn.k_norm");
    }
    // A delayed dense block starts together with attention.
    bool delayed = config->pipeline.dense_delay > 0;
    if (delayed)
        add_dense_start(build, layer);
    add_projection(build, layer, HR_ATTENTION_OUT);
    layer->attention_post_norm = add_norm(build, config->hidden, names->attention_post_norm);
    if (hr_has_dense_block(config, index)) {
        if (!delayed)
            add_dense_start(build, layer);
        add_projection(build, layer, HR_MLP_OUT);
    } else {
        layer->mlp_norm = add_norm(build, config->hidden, names->mlp_norm);
        for (int i = 0; i < HR_MAX_PARTS; i++)
            layer->projections[HR_MLP_IN][i] = layer->projections[HR_MLP_OUT][i] = no_module;
    }
    layer->experts_norm =
        add_norm(build, config->hidden, config->pipeline.on ? "pre_experts_layernorm" : NULL);
    layer->router = layer->first_expert = HR_NO_TENSOR;
    if (config->sparse[index])
        add_experts(build, layer);
    layer->mlp_post_norm = add_norm(build, config->hidden, names->mlp_post_norm);
    layer->size = build->model->weights.size - layer->offset;
}

// What lies outside the layers comes first, since a tied embedding is used at both ends.
bool hr_model_lay_out(hr_model *model, hr_type type, hr_error *err) {
    const hr_lm_config *config = &model->config;
    const hr_module_names *names = config->family->names;
    model->layers = calloc((size_t)config->layers, sizeof *model->layers);
    if (!model->layers)
        return hr_no_memory(err);
    shape_projections(model);
    model->weights.stored_name = hr_stored_name;
    model->weights.saved_name = config->family->saved_name;
    builder build = {.model = model, .type = hr_table_type(type)};
    snprintf(build.scope, sizeof build.scope, "%s", names->prefix);
    hr_tensor table = {.rows = config->vocab, .cols = config->hidden};
    model->head = model->embedding = add_matrix(&build, table, names->embedding);
    model->positions = HR_NO_TENSOR;
    if (names->positions)
        model->positions = add_matrix(
            &build, (hr_tensor){.rows = config->context, .cols = config->hidden}, names->positions);
    model->final_norm = add_norm(&build, config->hidden, names->final_norm);
    build.scope[0] = '\0';
    if (!config->tied)
        model->head = add_matrix(&build, table, "lm_head");
    build.type = type;
    for (int i = 0; i < config->blocks; i++)
        add_layer(&build, i);
    for (int i = config->blocks; i < config->layers; i++)
        model->layers[i] = model->layers[i % config->blocks];
    return !model->weights.failed || hr_no_memory(err);
}
