#include "lm/layer.h"

#include "lm/disk.h"

hr_layer_work hr_layer_begin(hr_pass *pass, int layer) {
    hr_kv kv = pass->kv;
    if (pass->plan.cache)
        kv.data += layer * hr_kv_page_bytes(kv.type, pass->model->config.shape, kv.page_slots);
    return (hr_layer_work){pass,
                           pass->workers.team,
                           layer,
                           pass->batch->rows,
                           hr_pass_acquire_layer(pass, layer),
                           &pass->layers[layer],
                           kv,
                           pass->model->config.sliding[layer]};
}

static void project(const hr_layer_work *work, hr_projection which, hr_view out, hr_view in,
                    hr_view residual) {
    hr_linear_forward(work->team, &work->blocks.projections[which],
                      &(hr_linear_io){work->rows, in, out, residual, work->state->low_rank[which],
                                      work->pass->quantized});
}

static void project_backward(const hr_layer_work *work, hr_projection which, hr_view d_in,
                             hr_view d_out, hr_view in) {
    hr_linear_backward(&work->pass->workers, &work->blocks.projections[which],
                       &(hr_linear_gradients){work->rows, in, work->state->low_rank[which], d_out,
                                              d_in, work->pass->d_low_rank});
}

static hr_residual residual_of(const hr_layer_work *work, hr_projection which) {
    const hr_lm_config *config = &work->pass->model->config;
    bool mlp = which == HR_MLP_OUT;
    return (hr_residual){mlp ? work->blocks.mlp_post_norm : work->blocks.attention_post_norm,
                         config->scales.residual, work->rows, config->hidden,
                         mlp ? work->state->mlp_branch : work->state->attention_branch};
}

// A block's last projection, and its way into the stream.
static void join(const hr_layer_work *work, hr_projection which, hr_view out, hr_view in,
                 hr_view stream) {
    hr_residual residual = residual_of(work, which);
    if (!residual.branch.data) {
        project(work, which, out, in, stream);
        return;
    }
    project(work, which, residual.branch, in, (hr_view){0});
    hr_residual_forward(work->team, &residual, out, stream, work->pass->normed);
}

static void join_backward(const hr_layer_work *work, hr_projection which, hr_view d_in,
                          hr_view in) {
    const hr_pass *pass = work->pass;
    hr_residual residual = residual_of(work, which);
    if (residual.branch.data)
        hr_residual_backward(work->team, &residual, pass->d_branch, pass->d_stream);
    project_backward(work, which, d_in, residual.branch.data ? pass->d_branch : pass->d_stream, in);
}

static hr_heads heads_of(const hr_layer_work *work) {
    const hr_pass *pass = work->pass;
    bool local = work->sliding && pass->local_angles.data;
    return (hr_heads){pass->model->config.shape, work->rows,
                      work->state->qkv,          pass->model->key_column,
                      pass->model->value_column, work->blocks.query_norm,
                      work->blocks.key_norm,     local ? pass->local_angles : pass->angles,
                      pass->batch->slots};
}

static hr_attention attention_of(const hr_layer_work *work) {
    const hr_batch *batch = work->pass->batch;
    const hr_lm_config *config = &work->pass->model->config;
    return (hr_attention){config->shape,
                          batch->blocks,
                          batch->block_count,
                          batch->runs,
                          &work->kv,
                          work->pass->queries,
                          config->scales.attention,
                          work->sliding ? config->window : 0};
}

void hr_layer_attend(const hr_layer_work *work) {
    hr_heads heads = heads_of(work);
    hr_attention attention = attention_of(work);
    hr_heads_forward(work->team, &heads, work->pass->queries, &work->kv, NULL);
    hr_attention_forward(&work->pass->workers, &attention, work->state->attended);
}

void hr_layer_attention_forward(const hr_layer_work *work) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    hr_norm_forward(work->team, &work->blocks.attention_norm, work->rows, pass->normed,
                    state->input);
    project(work, HR_QKV, state->qkv, pass->normed, (hr_view){0});
    hr_layer_attend(work);
    join(work, HR_ATTENTION_OUT, state->middle, state->attended, state->input);
}

void hr_layer_attention_backward(const hr_layer_work *work, bool to_input) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    const hr_norm *norm = &work->blocks.attention_norm;
    hr_heads heads = heads_of(work);
    hr_attention attention = attention_of(work);
    attention.kv = &pass->unrounded;
    join_backward(work, HR_ATTENTION_OUT, pass->d_attended, state->attended);
    hr_heads_forward(work->team, &heads, pass->queries, &pass->unrounded, &pass->swapped);
    hr_attention_backward(&pass->workers, &attention,
                          &(hr_attention_gradients){work->rows, &pass->swapped, pass->d_attended,
                                                    pass->d_qkv, pass->d_keys, pass->d_values});
    hr_heads_backward(work->team, &heads, pass->d_qkv, pass->d_keys, pass->d_values);
    hr_norm_forward(work->team, norm, work->rows, pass->normed, state->input);
    project_backward(work, HR_QKV, to_input ? pass->d_normed : (hr_view){0}, pass->d_qkv,
                     pass->normed);
    if (to_input)
        hr_norm_backward(work->team, norm, work->rows, pass->d_stream, pass->d_normed,
                         state->input);
}

static hr_activation activation_of(const hr_model *model) {
    return (hr_activation){model->config.nonlinearity, model->config.ffn,
                           model->shapes[HR_MLP_IN].columns[1]};
}

void hr_layer_activate(const hr_layer_work *work) {
    hr_activation activation = activation_of(work->pass->model);
    hr_activation_forward(work->team, &activation, work->rows, work->pass->activated,
                          work->state->expanded);
}

void hr_layer_dense_forward(const hr_layer_work *work, hr_view out, hr_view in, hr_view stream) {
    hr_pass *pass = work->pass;
    hr_norm_forward(work->team, &work->blocks.mlp_norm, work->rows, pass->normed, in);
    project(work, HR_MLP_IN, work->state->expanded, pass->normed, (hr_view){0});
    hr_layer_activate(work);
    join(work, HR_MLP_OUT, out, pass->activated, stream);
}

void hr_layer_dense_backward(const hr_layer_work *work, hr_view d_in, hr_view in) {
    hr_pass *pass = work->pass;
    const hr_norm *norm = &work->blocks.mlp_norm;
    hr_activation activation = activation_of(pass->model);
    hr_view expanded = work->state->expanded, d_expanded = expanded;
    hr_norm_forward(work->team, norm, work->rows, pass->normed, in);
    hr_layer_activate(work);
    join_backward(work, HR_MLP_OUT, pass->d_activated, pass->activated);
    hr_activation_backward(work->team, &activation, work->rows, d_expanded, pass->d_activated,
                           expanded);
    project_backward(work, HR_MLP_IN, pass->d_normed, d_expanded, pass->normed);
    hr_norm_backward(work->team, norm, work->rows, d_in, pass->d_normed, in);
}

static const hr_norm *experts_norm(const hr_layer_work *work) {
    return work->pass->model->config.pipeline.on ? &work->blocks.experts_norm
                                                 : &work->blocks.mlp_norm;
}

hr_experts_call hr_layer_experts_call(const hr_layer_work *work, const hr_experts *experts) {
    hr_pass *pass = work->pass;
    hr_view in = pass->model->config.pipeline.on ? work->state->experts_in : pass->normed;
    return (hr_experts_call){experts, &work->state->experts, &pass->experts, work->rows, in};
}

// A layer changes the stream little, so the next router would choose much the same from it now.
static void guess_next_experts(const hr_layer_work *work, hr_view stream) {
    hr_pass *pass = work->pass;
    const hr_lm_config *config = &pass->model->config;
    int layer = work->layer + 1;
    while (layer < config->layers && !config->sparse[layer])
        layer++;
    if (layer == config->layers)
        return;
    hr_layer_work next = hr_layer_begin(pass, layer);
    hr_experts experts = hr_pass_experts(&next.blocks.experts);
    hr_norm_forward(work->team, experts_norm(&next), work->rows, pass->guess_input, stream);
    hr_experts_route(work->team, &(hr_experts_call){&experts, &pass->guess, NULL, work->rows,
                                                    pass->guess_input});
    hr_expert_cache_guess(hr_disk_cache(pass->model->disk), layer, &pass->guess.routing,
                          work->rows);
}

void hr_layer_route(const hr_layer_work *work, hr_view stream) {
    const hr_model *model = work->pass->model;
    hr_experts experts = hr_pass_experts(&work->blocks.experts);
    hr_experts_call call = hr_layer_experts_call(work, &experts);
    hr_norm_forward(work->team, experts_norm(work), work->rows, call.in, stream);
    hr_experts_route(work->team, &call);
    if (!model->disk)
        return;
    hr_expert_cache *cache = hr_disk_cache(model->disk);
    hr_expert_cache_want(cache, work->layer, &work->state->experts.routing);
    if (hr_expert_cache_takes_guesses(cache))
        guess_next_experts(work, stream);
}

void hr_layer_experts_forward(const hr_layer_work *work, hr_view out, hr_view stream) {
    hr_experts experts = hr_pass_experts(&work->blocks.experts);
    hr_experts_call call = hr_layer_experts_call(work, &experts);
    hr_experts_forward(work->team, &call, out, stream);
}

void hr_layer_experts_backward(const hr_layer_work *work, hr_view d_out, hr_view stream,
                               const float *balance_slopes) {
    hr_pass *pass = work->pass;
    const hr_norm *norm = experts_norm(work);
    hr_experts experts = hr_pass_experts(&work->blocks.experts);
    hr_experts_call call = hr_layer_experts_call(work, &experts);
    hr_norm_forward(work->team, norm, work->rows, call.in, stream);
    hr_experts_backward(&pass->workers, &call, pass->d_normed, d_out, balance_slopes);
    hr_norm_backward(work->team, norm, work->rows, pass->d_stream, pass->d_normed, stream);
}
