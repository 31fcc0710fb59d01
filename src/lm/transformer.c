// Each layer computes
//   middle = input  + out(attention(heads(qkv(norm(input)))))
//   output = middle + down(activation(expand(norm(middle))))
// A family may normalise or scale what is added, and a sparse layer has experts for the second
// line.
#include "lm/pass_state.h"

// One layer on the present batch.
typedef struct {
    hr_pass *pass;
    hr_team *team;
    int rows;
    hr_layer_blocks blocks;
    const hr_layer_state *state;
    hr_kv kv;
    bool sliding;
} layer_work;

static layer_work begin_layer(hr_pass *pass, int layer) {
    hr_kv kv = pass->kv;
    if (pass->plan.cache)
        kv.data += layer * hr_kv_page_bytes(kv.type, pass->model->config.shape, kv.page_slots);
    return (layer_work){pass,
                        pass->workers.team,
                        pass->batch->rows,
                        hr_pass_acquire_layer(pass, layer),
                        &pass->layers[layer],
                        kv,
                        pass->model->config.sliding[layer]};
}

static void project(const layer_work *work, hr_projection which, hr_view out, hr_view in,
                    hr_view residual) {
    hr_linear_forward(work->team, &work->blocks.projections[which],
                      &(hr_linear_io){work->rows, in, out, residual, work->state->low_rank[which],
                                      work->pass->quantized});
}

static void project_backward(const layer_work *work, hr_projection which, hr_view d_in,
                             hr_view d_out, hr_view in) {
    hr_linear_backward(&work->pass->workers, &work->blocks.projections[which],
                       &(hr_linear_gradients){work->rows, in, work->state->low_rank[which], d_out,
                                              d_in, work->pass->d_low_rank});
}

static hr_residual residual_of(const layer_work *work, hr_projection which) {
    const hr_lm_config *config = &work->pass->model->config;
    bool mlp = which == HR_MLP_OUT;
    return (hr_residual){mlp ? work->blocks.mlp_post_norm : work->blocks.attention_post_norm,
                         config->scales.residual, work->rows, config->hidden,
                         mlp ? work->state->mlp_branch : work->state->attention_branch};
}

// A block's last projection, and its way into the stream.
static void join(const layer_work *work, hr_projection which, hr_view out, hr_view in,
                 hr_view stream) {
    hr_residual residual = residual_of(work, which);
    if (!residual.branch.data) {
        project(work, which, out, in, stream);
        return;
    }
    project(work, which, residual.branch, in, (hr_view){0});
    hr_residual_forward(work->team, &residual, out, stream, work->pass->normed);
}

static void join_backward(const layer_work *work, hr_projection which, hr_view d_in, hr_view in) {
    const hr_pass *pass = work->pass;
    hr_residual residual = residual_of(work, which);
    if (residual.branch.data)
        hr_residual_backward(work->team, &residual, pass->d_branch, pass->d_stream);
    project_backward(work, which, d_in, residual.branch.data ? pass->d_branch : pass->d_stream, in);
}

static hr_heads heads_of(const layer_work *work) {
    const hr_pass *pass = work->pass;
    bool local = work->sliding && pass->local_angles.data;
    return (hr_heads){pass->model->config.shape, work->rows,
                      work->state->qkv,          pass->model->key_column,
                      pass->model->value_column, work->blocks.query_norm,
                      work->blocks.key_norm,     local ? pass->local_angles : pass->angles,
                      pass->batch->slots};
}

static hr_attention attention_of(const layer_work *work) {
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

static void attention_forward(const layer_work *work) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    hr_heads heads = heads_of(work);
    hr_attention attention = attention_of(work);
    hr_norm_forward(work->team, &work->blocks.attention_norm, work->rows, pass->normed,
                    state->input);
    project(work, HR_QKV, state->qkv, pass->normed, (hr_view){0});
    hr_heads_forward(work->team, &heads, pass->queries, &work->kv, NULL);
    hr_attention_forward(&pass->workers, &attention, state->attended);
    join(work, HR_ATTENTION_OUT, state->middle, state->attended, state->input);
}

static void attention_backward(const layer_work *work, bool to_input) {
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

static bool is_sparse(const layer_work *work) {
    return work->blocks.experts.first != HR_NO_TENSOR;
}

static hr_experts_call experts_call(const layer_work *work, const hr_experts *experts) {
    return (hr_experts_call){experts, &work->state->experts, &work->pass->experts, work->rows,
                             work->pass->normed};
}

static void mlp_forward(const layer_work *work) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    hr_activation activation = activation_of(pass->model);
    hr_norm_forward(work->team, &work->blocks.mlp_norm, work->rows, pass->normed, state->middle);
    if (is_sparse(work)) {
        hr_experts experts = hr_pass_experts(&work->blocks.experts);
        hr_experts_call call = experts_call(work, &experts);
        hr_experts_forward(work->team, &call, state->output, state->middle);
        return;
    }
    project(work, HR_MLP_IN, state->expanded, pass->normed, (hr_view){0});
    hr_activation_forward(work->team, &activation, work->rows, pass->activated, state->expanded);
    join(work, HR_MLP_OUT, state->output, pass->activated, state->middle);
}

static void dense_backward(const layer_work *work) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    hr_activation activation = activation_of(pass->model);
    hr_view d_expanded = state->expanded;
    hr_activation_forward(work->team, &activation, work->rows, pass->activated, state->expanded);
    join_backward(work, HR_MLP_OUT, pass->d_activated, pass->activated);
    hr_activation_backward(work->team, &activation, work->rows, d_expanded, pass->d_activated,
                           state->expanded);
    project_backward(work, HR_MLP_IN, pass->d_normed, d_expanded, pass->normed);
}

static void mlp_backward(const layer_work *work, const float *balance_slopes) {
    hr_pass *pass = work->pass;
    const hr_norm *norm = &work->blocks.mlp_norm;
    hr_view middle = work->state->middle;
    hr_norm_forward(work->team, norm, work->rows, pass->normed, middle);
    if (is_sparse(work)) {
        hr_experts experts = hr_pass_experts(&work->blocks.experts);
        hr_experts_call call = experts_call(work, &experts);
        hr_experts_backward(&pass->workers, &call, pass->d_normed, pass->d_stream, balance_slopes);
    } else {
        dense_backward(work);
    }
    hr_norm_backward(work->team, norm, work->rows, pass->d_stream, pass->d_normed, middle);
}

typedef struct {
    const hr_pass *pass;
    hr_outer_blocks blocks;
} embed_job;

static void embed_row(const void *context, int row) {
    const embed_job *job = context;
    const hr_pass *pass = job->pass;
    int hidden = pass->model->config.hidden;
    float *out = hr_row(pass->layers[0].input, row), *place = hr_row(pass->normed, row);
    hr_matrix_read_row(&job->blocks.embedding, pass->batch->tokens[row], out);
    hr_scale(out, pass->model->config.scales.embedding, hidden);
    if (job->blocks.positions.data) {
        hr_matrix_read_row(&job->blocks.positions, pass->batch->positions[row], place);
        hr_add_scaled(out, place, 1, hidden);
    }
    if (pass->d_stream.data)
        memset(hr_row(pass->d_stream, row), 0, hidden * sizeof(float));
}

static void skip_layer(const hr_pass *pass, int layer, bool backward) {
    hr_pass_acquire_layer(pass, layer);
    hr_pass_release(pass, layer, backward);
}

void hr_pass_forward(hr_pass *pass, const hr_batch *batch) {
    const hr_lm_config *config = &pass->model->config;
    hr_team *team = pass->workers.team;
    pass->batch = batch;
    hr_balance_clear(&pass->balance);
    if (batch->rows == 0) {
        for (int layer = 0; layer < config->layers; layer++)
            skip_layer(pass, layer, false);
        return;
    }
    hr_pass_fit_layers(pass, batch->rows);
    hr_team_enter(team);
    hr_for_rows(team, batch->rows, 4 * config->hidden, embed_row,
                &(embed_job){pass, hr_pass_acquire_outer(pass)});
    hr_pass_release(pass, HR_OUTER_STAGE, false);
    if (config->rotary)
        hr_rotary_angles(team, batch->rows, pass->angles, batch->positions, config->frequencies,
                         config->shape.head_dim);
    if (pass->local_angles.data)
        hr_rotary_angles(team, batch->rows, pass->local_angles, batch->positions,
                         config->local_frequencies, config->shape.head_dim);
    for (int layer = 0; layer < config->layers; layer++) {
        layer_work work = begin_layer(pass, layer);
        attention_forward(&work);
        mlp_forward(&work);
        if (is_sparse(&work) && pass->balance_weight)
            hr_balance_add(&pass->balance, &work.state->experts.routing, work.rows);
        hr_pass_release(pass, layer, false);
    }
    hr_team_leave(team);
}

static void embed_backward(const hr_pass *pass) {
    hr_outer_blocks blocks = hr_pass_acquire_outer(pass);
    for (int row = 0; blocks.embedding.gradient && row < pass->batch->rows; row++) {
        float *gradient = hr_row(pass->d_stream, row);
        if (blocks.positions.data)
            hr_matrix_add_row_gradient(&blocks.positions, pass->batch->positions[row], gradient);
        hr_scale(gradient, pass->model->config.scales.embedding, blocks.embedding.cols);
        hr_matrix_add_row_gradient(&blocks.embedding, pass->batch->tokens[row], gradient);
    }
    hr_pass_release(pass, HR_OUTER_STAGE, true);
}

static const float *weigh_balance(hr_pass *pass) {
    if (pass->balance.rows == 0)
        return NULL;
    double weight = pass->balance_weight(pass->balance_context, hr_balance_loss(&pass->balance));
    return weight == 0 ? NULL : hr_balance_slopes(&pass->balance, weight);
}

void hr_pass_backward(hr_pass *pass) {
    const float *balance_slopes = weigh_balance(pass);
    int last = pass->model->config.layers - 1;
    hr_team_enter(pass->workers.team);
    for (int layer = last; layer >= 0; layer--) {
        if (pass->batch->rows == 0) {
            skip_layer(pass, layer, true);
            continue;
        }
        layer_work work = begin_layer(pass, layer);
        if (pass->plan.mode == HR_PASS_TRAIN_RECOMPUTE && layer < last) {
            attention_forward(&work);
            mlp_forward(&work);
        }
        mlp_backward(&work, balance_slopes);
        attention_backward(&work, layer > 0 || !pass->adapter);
        hr_pass_release(pass, layer, true);
    }
    embed_backward(pass);
    hr_team_leave(pass->workers.team);
}
