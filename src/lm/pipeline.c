// A layer of a pipeline, with delays d and e:
//   middle      = input + attention(input)
//   after_dense = middle + dense(middle, or with d > 0 the input of d - 1 layers before)
//   output      = after_dense + the experts of e layers before, which read their middle or
//   after_dense
// Each block's output is computed apart and then added, so no bit depends on when it ran.
#include "lm/layer.h"

static int dense_source(const hr_layer_work *work) {
    return hr_max(0, work->layer + 1 - work->pass->model->config.pipeline.dense_delay);
}

static hr_view dense_input(const hr_layer_work *work) {
    const hr_pass *pass = work->pass;
    return pass->model->config.pipeline.dense_delay ? pass->layers[dense_source(work)].input
                                                    : work->state->middle;
}

typedef struct {
    hr_view out, first, second;
    int width;
} sum_job;

static void sum_row(const void *context, int row) {
    const sum_job *job = context;
    float *out = hr_row(job->out, row);
    if (!job->first.data)
        memset(out, 0, job->width * sizeof *out);
    else if (job->first.data != job->out.data)
        memcpy(out, hr_row(job->first, row), job->width * sizeof *out);
    if (job->second.data)
        hr_add_scaled(out, hr_row(job->second, row), 1, job->width);
}

// `first` may be `out`, and either term {0}.
static void sum(const hr_layer_work *work, hr_view out, hr_view first, hr_view second) {
    int width = work->pass->model->config.hidden;
    hr_for_rows(work->team, work->rows, width, sum_row, &(sum_job){out, first, second, width});
}

typedef struct {
    bool fuses_dense, fuses_experts; // with attention; the experts are the previous layer's
    int lag;                         // the layers by which experts run after their router
} schedule;

// Experts in memory run as early as they can, and those on disk as late. Hooks lend out one layer's
// weights at a time, and a backward pass needs each layer's own state.
static schedule schedule_of(const hr_layer_work *work) {
    const hr_pass *pass = work->pass;
    const hr_pipeline *pipeline = &pass->model->config.pipeline;
    bool fuses = pass->plan.mode == HR_PASS_INFER && !pass->plan.hooks && !pass->pipeline.serial &&
                 work->rows <= HR_FUSED_ROWS;
    bool dense = fuses && pipeline->dense_delay > 0;
    // Without a delay of their own, reads have only the dense block to hide behind.
    if (pass->model->disk)
        return (schedule){dense && pipeline->expert_delay > 0, false, pipeline->expert_delay};
    bool experts = fuses && pipeline->expert_delay > 0 &&
                   work->rows * pass->model->config.mixture.chosen <= pass->experts.wave_slots;
    return (schedule){dense, experts && work->layer > 0, experts};
}

// Runs the `count` linears that the experts have listed, together with attention's and perhaps the
// dense block's.
static void run_together(const hr_layer_work *work, int count, const hr_projection *which,
                         const hr_linear_io *ios, int guests) {
    const hr_pass *pass = work->pass;
    for (int i = 0; i < guests; i++, count++) {
        hr_linear_io *io = &pass->experts.ios[count];
        pass->experts.linears[count] = work->blocks.projections[which[i]];
        *io = ios[i];
        io->rows = work->rows;
        io->low_rank = work->state->low_rank[which[i]];
        io->quantized = pass->pipeline.quantized[i];
    }
    hr_linear_forward_many(work->team, pass->experts.linears, pass->experts.ios, count);
}

// Two jobs of products, in place of up to six.
static void fused_forward(const hr_layer_work *work, schedule plan) {
    hr_pass *pass = work->pass;
    const hr_layer_state *state = work->state;
    hr_view dense_normed = pass->pipeline.dense_normed;
    hr_layer_work previous = plan.fuses_experts ? hr_layer_begin(pass, work->layer - 1) : *work;
    hr_experts experts = hr_pass_experts(&previous.blocks.experts);
    hr_experts_call call = hr_layer_experts_call(&previous, &experts);
    int guests = 1 + plan.fuses_dense;

    hr_norm_forward(work->team, &work->blocks.attention_norm, work->rows, pass->normed,
                    state->input);
    if (plan.fuses_dense)
        hr_norm_forward(work->team, &work->blocks.mlp_norm, work->rows, dense_normed,
                        dense_input(work));
    run_together(work, plan.fuses_experts ? hr_experts_begin(work->team, &call) : 0,
                 (hr_projection[]){HR_QKV, HR_MLP_IN},
                 (hr_linear_io[]){{.in = pass->normed, .out = state->qkv},
                                  {.in = dense_normed, .out = state->expanded}},
                 guests);
    hr_layer_attend(work);
    if (plan.fuses_dense)
        hr_layer_activate(work);
    run_together(
        work, plan.fuses_experts ? hr_experts_turn(work->team, &call) : 0,
        (hr_projection[]){HR_ATTENTION_OUT, HR_MLP_OUT},
        (hr_linear_io[]){{.in = state->attended, .out = state->middle, .residual = state->input},
                         {.in = pass->activated, .out = pass->pipeline.dense_out}},
        guests);
    if (plan.fuses_experts)
        hr_experts_end(work->team, &call, previous.state->experts_out);
}

// The last layer also takes all that would come after it.
static int last_due(const hr_layer_work *work, int lag) {
    return work->layer == work->pass->model->config.layers - 1 ? work->layer : work->layer - lag;
}

static void run_experts(const hr_layer_work *work, schedule plan) {
    int first = hr_max(0, work->layer - plan.lag + plan.fuses_experts);
    for (int layer = first; layer <= last_due(work, plan.lag); layer++) {
        hr_layer_work owner = layer == work->layer ? *work : hr_layer_begin(work->pass, layer);
        hr_layer_experts_forward(&owner, owner.state->experts_out, (hr_view){0});
    }
}

void hr_pipeline_forward(const hr_layer_work *work) {
    const hr_pass *pass = work->pass;
    const hr_pipeline *pipeline = &pass->model->config.pipeline;
    const hr_layer_state *state = work->state;
    schedule plan = schedule_of(work);
    if (plan.fuses_dense || plan.fuses_experts)
        fused_forward(work, plan);
    else
        hr_layer_attention_forward(work);
    if (pipeline->routes_early)
        hr_layer_route(work, state->middle);
    if (!plan.fuses_dense)
        hr_layer_dense_forward(work, pass->pipeline.dense_out, dense_input(work), (hr_view){0});
    sum(work, state->after_dense, state->middle, pass->pipeline.dense_out);
    if (!pipeline->routes_early)
        hr_layer_route(work, state->after_dense);
    run_experts(work, plan);
    sum(work, state->output, state->after_dense, (hr_view){0});
    int delay = pipeline->expert_delay;
    for (int layer = hr_max(0, work->layer - delay); layer <= last_due(work, delay); layer++)
        sum(work, state->output, state->output, pass->layers[layer].experts_out);
}

void hr_pipeline_backward(const hr_layer_work *work, bool to_input, const float *balance_slopes) {
    const hr_pass *pass = work->pass;
    const hr_pipeline *pipeline = &pass->model->config.pipeline;
    const hr_view *d_outputs = pass->pipeline.d_outputs, *d_owed = pass->pipeline.d_owed;
    int turns = pipeline->expert_delay + 1, delay = pipeline->dense_delay;
    int joined_at = hr_min(work->layer + pipeline->expert_delay, pass->model->config.layers - 1);
    hr_view d_experts = d_outputs[joined_at % turns];
    sum(work, d_outputs[work->layer % turns], pass->d_stream, (hr_view){0});
    if (!pipeline->routes_early)
        hr_layer_experts_backward(work, d_experts, work->state->after_dense, balance_slopes);
    hr_layer_dense_backward(work, delay ? d_owed[dense_source(work) % delay] : pass->d_stream,
                            dense_input(work));
    if (pipeline->routes_early)
        hr_layer_experts_backward(work, d_experts, work->state->middle, balance_slopes);
    hr_layer_attention_backward(work, to_input);
    if (delay == 0)
        return;
    sum(work, pass->d_stream, pass->d_stream, d_owed[work->layer % delay]);
    sum(work, d_owed[work->layer % delay], (hr_view){0}, (hr_view){0});
}
