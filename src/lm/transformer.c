// Each layer computes
//   middle = input  + out(attention(heads(qkv(norm(input)))))
//   output = middle + down(activation(expand(norm(middle))))
// A family may normalise or scale what is added, and a sparse layer has experts for the second
// line. pipeline.c joins the same blocks in another way.
#include "lm/layer.h"

static void layer_forward(const hr_layer_work *work) {
    const hr_lm_config *config = &work->pass->model->config;
    const hr_layer_state *state = work->state;
    if (config->pipeline.on) {
        hr_pipeline_forward(work);
        return;
    }
    hr_layer_attention_forward(work);
    if (config->sparse[work->layer]) {
        hr_layer_route(work, state->middle);
        hr_layer_experts_forward(work, state->output, state->middle);
    } else {
        hr_layer_dense_forward(work, state->output, state->middle, state->middle);
    }
}

static void layer_backward(const hr_layer_work *work, const float *balance_slopes) {
    const hr_pass *pass = work->pass;
    bool to_input = work->layer > 0 || !pass->adapter;
    if (pass->model->config.pipeline.on) {
        hr_pipeline_backward(work, to_input, balance_slopes);
        return;
    }
    if (pass->model->config.sparse[work->layer])
        hr_layer_experts_backward(work, pass->d_stream, work->state->middle, balance_slopes);
    else
        hr_layer_dense_backward(work, pass->d_stream, work->state->middle);
    hr_layer_attention_backward(work, to_input);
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
        hr_layer_work work = hr_layer_begin(pass, layer);
        layer_forward(&work);
        if (config->sparse[layer] && pass->balance_weight)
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
        hr_layer_work work = hr_layer_begin(pass, layer);
        if (pass->plan.mode == HR_PASS_TRAIN_RECOMPUTE && layer < last)
            layer_forward(&work);
        layer_backward(&work, balance_slopes);
        hr_pass_release(pass, layer, true);
    }
    embed_backward(pass);
    hr_team_leave(pass->workers.team);
}
