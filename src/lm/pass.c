// A pass's memory. transformer.c has the computation.
#include "lm/disk.h"
#include "lm/pass_state.h"

#include <stdlib.h>

static bool has_branches(const hr_lm_config *config) {
    return config->family->names->mlp_post_norm || config->scales.residual != 1;
}

static hr_experts_plan experts_plan(const hr_pass *pass) {
    const hr_lm_config *config = &pass->model->config;
    return (hr_experts_plan){config->mixture, config->hidden, pass->plan.rows, pass->plan.rank,
                             pass->plan.mode != HR_PASS_INFER};
}

// Inference keeps nothing, so the buffers of attention may lie in those of the feed-forward block,
// unless a pipeline runs the two at once.
typedef struct {
    float *data; // NULL while measuring
    size_t floats;
} spare;

static spare spare_of(const hr_pass *pass, hr_view view, int rows) {
    bool idle = pass->plan.mode == HR_PASS_INFER && !pass->model->config.pipeline.on;
    return (spare){view.data, idle ? rows * view.stride : 0};
}

static hr_view take_or_reuse(hr_pass *pass, spare *idle, int width) {
    hr_view view = {idle->data, hr_stride(width)};
    size_t floats = pass->plan.rows * view.stride;
    if (floats > idle->floats)
        return hr_view_take(&pass->arena, pass->plan.rows, width);
    *idle = (spare){view.data ? view.data + floats : NULL, idle->floats - floats};
    return view;
}

// Buffers that layers share must serve both kinds.
static void lay_out_layer(hr_pass *pass, hr_layer_state *layer, spare *idle, bool dense,
                          bool sparse) {
    const hr_projection_shape *shapes = pass->model->shapes;
    hr_arena *arena = &pass->arena;
    int rows = pass->plan.rows, hidden = pass->model->config.hidden;
    bool branches = has_branches(&pass->model->config);
    hr_experts_plan experts = experts_plan(pass);
    if (pass->plan.mode != HR_PASS_INFER)
        layer->middle = hr_view_take(arena, rows, hidden);
    if (pass->plan.mode != HR_PASS_INFER && pass->model->config.pipeline.on)
        layer->after_dense = hr_view_take(arena, rows, hidden);
    if (dense)
        layer->expanded = hr_view_take(arena, rows, shapes[HR_MLP_IN].width);
    if (sparse)
        layer->experts = hr_experts_take_state(arena, &experts);
    spare expanded = dense
                         ? spare_of(pass, layer->expanded, rows)
                         : spare_of(pass, layer->experts.expanded, hr_experts_wave_slots(&experts));
    layer->qkv = take_or_reuse(pass, &expanded, shapes[HR_QKV].width);
    layer->attended = take_or_reuse(pass, idle, shapes[HR_ATTENTION_OUT].inputs);
    // Whatever else lies in `qkv` is done with by the time that a branch is written.
    spare for_attention = spare_of(pass, layer->qkv, rows), for_mlp = for_attention;
    if (branches)
        layer->attention_branch = take_or_reuse(pass, &for_attention, hidden);
    if (dense && branches)
        layer->mlp_branch = take_or_reuse(pass, &for_mlp, hidden);
    for (int i = 0; i < HR_PROJECTIONS; i++)
        layer->low_rank[i] =
            hr_view_take(arena, rows, hr_low_rank_width(shapes[i].count, pass->plan.rank));
}

// A short history: what the experts need until they join, and without training the streams that
// dense blocks have yet to read. Layers take turns in those buffers.
static void lay_out_history(hr_pass *pass, hr_layer_state *layer, int index) {
    const hr_lm_config *config = &pass->model->config;
    int rows = pass->plan.rows, turns = config->pipeline.expert_delay + 1;
    bool infers = pass->plan.mode == HR_PASS_INFER;
    if (index < turns) {
        layer->experts_in = hr_view_take(&pass->arena, rows, config->hidden);
        layer->experts_out = hr_view_take(&pass->arena, rows, config->hidden);
        if (infers && index > 0)
            layer->experts.routing = hr_routing_take(&pass->arena, config->mixture, rows);
    } else if (pass->layers) {
        const hr_layer_state *earlier = &pass->layers[index - turns];
        layer->experts_in = earlier->experts_in;
        layer->experts_out = earlier->experts_out;
        if (infers)
            layer->experts.routing = earlier->experts.routing;
    }
    int delay = config->pipeline.dense_delay;
    if (infers && index < delay)
        layer->output = hr_view_take(&pass->arena, rows, config->hidden);
    else if (infers && delay > 0 && pass->layers)
        layer->output = pass->layers[index - delay].input;
    if (infers)
        layer->middle = layer->after_dense = layer->output;
}

static void lay_out_layers(hr_pass *pass, spare *idle) {
    const hr_lm_config *config = &pass->model->config;
    hr_pass_mode mode = pass->plan.mode;
    pass->layers_start = pass->arena.used;
    pass->layers = hr_arena_take(&pass->arena, config->layers, sizeof *pass->layers);
    hr_layer_state layer = {.output = hr_view_take(&pass->arena, pass->plan.rows, config->hidden)};
    for (int i = 0; i < config->layers; i++) {
        if (mode == HR_PASS_TRAIN)
            lay_out_layer(pass, &layer, idle, hr_has_dense_block(config, i), config->sparse[i]);
        else if (i == 0)
            lay_out_layer(pass, &layer, idle, pass->model->shapes[HR_MLP_IN].count,
                          config->mixture.count);
        layer.input = layer.output;
        if (mode == HR_PASS_INFER)
            layer.middle = layer.input;
        else
            layer.output = hr_view_take(&pass->arena, pass->plan.rows, config->hidden);
        if (config->pipeline.on)
            lay_out_history(pass, &layer, i);
        if (pass->layers)
            pass->layers[i] = layer;
    }
    pass->layers_end = pass->arena.used;
}

void hr_pass_fit_layers(hr_pass *pass, int rows) {
    if (pass->plan.mode == HR_PASS_INFER || pass->model->config.mixture.count)
        return;
    hr_pass fitted = *pass;
    fitted.plan.rows = rows;
    fitted.arena = hr_arena_reuse(&pass->arena, pass->layers_start, pass->layers_end);
    lay_out_layers(&fitted, &(spare){0});
}

static hr_kv take_one_page(hr_pass *pass, hr_type type) {
    hr_head_shape shape = pass->model->config.shape;
    int slots = hr_round_up(pass->plan.rows, HR_PANEL);
    return (hr_kv){type, shape.head_dim, slots, 0,
                   hr_arena_take(&pass->arena, hr_kv_page_bytes(type, shape, slots), 1)};
}

static void lay_out_gradients(hr_pass *pass) {
    const hr_lm_config *config = &pass->model->config;
    hr_arena *arena = &pass->arena;
    int rows = pass->plan.rows;
    int by_head = config->shape.heads * hr_round_up(config->shape.head_dim, HR_PANEL);
    pass->unrounded = pass->kv.type == HR_F32 ? pass->kv : take_one_page(pass, HR_F32);
    pass->workers.words =
        hr_arena_take(arena, hr_matmul_words_bytes(hr_max(rows, pass->plan.logit_rows)), 1);
    pass->swapped = take_one_page(pass, HR_F32);
    pass->d_stream = hr_view_take(arena, rows, config->hidden);
    if (has_branches(config))
        pass->d_branch = hr_view_take(arena, rows, config->hidden);
    pass->d_normed = hr_view_take(arena, hr_max(rows, pass->plan.logit_rows), config->hidden);
    pass->d_activated = hr_view_take(arena, rows, pass->model->shapes[HR_MLP_OUT].inputs);
    pass->d_attended = hr_view_take(arena, rows, by_head);
    pass->d_qkv = hr_view_take(arena, rows, pass->model->shapes[HR_QKV].width);
    pass->d_keys = hr_view_take(arena, rows, by_head);
    pass->d_values = hr_view_take(arena, rows, by_head);
    pass->d_low_rank = hr_view_take(arena, rows, pass->plan.rank);
    pass->balance = hr_balance_take(arena, config->mixture.count);
}

static void lay_out_pipeline(hr_pass *pass, int widest) {
    const hr_lm_config *config = &pass->model->config;
    hr_pipeline_state *state = &pass->pipeline;
    hr_arena *arena = &pass->arena;
    int rows = pass->plan.rows;
    state->dense_out = hr_view_take(arena, rows, config->hidden);
    if (pass->plan.mode == HR_PASS_INFER) {
        state->dense_normed = hr_view_take(arena, HR_FUSED_ROWS, config->hidden);
        for (int i = 0; i < HR_GUEST_LINEARS; i++)
            state->quantized[i] = hr_quantized_take(arena, HR_FUSED_ROWS, widest);
        return;
    }
    for (int i = 0; i <= config->pipeline.expert_delay; i++)
        state->d_outputs[i] = hr_view_take(arena, rows, config->hidden);
    for (int i = 0; i < config->pipeline.dense_delay; i++)
        state->d_owed[i] = hr_view_take(arena, rows, config->hidden);
}

static void lay_out_guess(hr_pass *pass) {
    const hr_lm_config *config = &pass->model->config;
    int rows = pass->plan.rows;
    pass->guess_input = hr_view_take(&pass->arena, rows, config->hidden);
    pass->guess.routing = hr_routing_take(&pass->arena, config->mixture, rows);
    pass->guess.router_low_rank =
        hr_view_take(&pass->arena, rows, hr_low_rank_width(1, pass->plan.rank));
}

static void lay_out(hr_pass *pass, int threads) {
    const hr_lm_config *config = &pass->model->config;
    const hr_pass_plan *plan = &pass->plan;
    hr_arena *arena = &pass->arena;
    bool training = plan->mode != HR_PASS_INFER;
    int queries = config->shape.heads * config->shape.head_dim;
    int widest = hr_max(hr_max(config->hidden, pass->model->shapes[HR_MLP_OUT].inputs), queries);

    size_t scratch = hr_attention_scratch(config->shape, plan->context);
    if (training && scratch < HR_MATMUL_SCRATCH)
        scratch = HR_MATMUL_SCRATCH;
    pass->workers.scratch =
        (hr_view){hr_arena_take(arena, threads, scratch * sizeof(float)), scratch};
    pass->normed = hr_view_take(arena, plan->rows, config->hidden);
    pass->activated = hr_view_take(arena, plan->rows, pass->model->shapes[HR_MLP_OUT].inputs);
    hr_experts_plan experts = experts_plan(pass);
    int slots = hr_experts_wave_slots(&experts);
    pass->quantized = hr_quantized_take(arena, hr_max(hr_max(plan->rows, plan->logit_rows), slots),
                                        hr_max(widest, config->mixture.ffn));
    spare idle = spare_of(pass, pass->activated, plan->rows);
    if (config->mixture.count) {
        pass->experts = hr_experts_take_scratch(arena, &experts, pass->quantized);
        idle = spare_of(pass, pass->experts.gathered, slots);
    }
    pass->queries = take_or_reuse(pass, &idle, queries);
    lay_out_layers(pass, &idle);
    if (config->rotary)
        pass->angles = hr_view_take(arena, plan->rows, config->shape.head_dim);
    if (config->family->local_rotary)
        pass->local_angles = hr_view_take(arena, plan->rows, config->shape.head_dim);
    // Training rounds keys as a cache does, so that it finds the log-probabilities that were
    // sampled.
    pass->kv = plan->cache ? *plan->cache : take_one_page(pass, hr_model_cache_type(pass->model));
    pass->head_input = hr_view_take(arena, plan->logit_rows, config->hidden);
    pass->logit_rows = hr_arena_take(arena, plan->logit_rows, sizeof *pass->logit_rows);
    pass->first_target = hr_arena_take(arena, plan->logit_rows + 1, sizeof *pass->first_target);
    pass->logits = hr_view_take(arena, plan->logit_rows, config->vocab);
    if (config->pipeline.on)
        lay_out_pipeline(pass, widest);
    if (pass->model->disk)
        lay_out_guess(pass);
    if (training)
        lay_out_gradients(pass);
}

size_t hr_pass_bytes(const hr_model *model, const hr_pass_plan *plan, int threads) {
    hr_pass pass = {.model = model, .plan = *plan};
    lay_out(&pass, threads);
    return pass.arena.used;
}

static bool choose_schedule(bool *serial, hr_error *err) {
    const char *choice = getenv("HEADRACE_SCHEDULE");
    *serial = choice && strcmp(choice, "serial") == 0;
    return *serial || !choice || !*choice || strcmp(choice, "fused") == 0 ||
           hr_reject(err, "HEADRACE_SCHEDULE is '%s', but must be fused or serial", choice);
}

bool hr_pass_open(hr_pass **out, const hr_model *model, const hr_pass_plan *plan, hr_team *team,
                  hr_error *err) {
    bool serial;
    *out = NULL;
    if (!choose_schedule(&serial, err))
        return false;
    hr_pass *pass = *out = malloc(sizeof *pass);
    if (!pass)
        return hr_no_memory(err);
    *pass =
        (hr_pass){.model = model, .plan = *plan, .workers.team = team, .pipeline.serial = serial};
    lay_out(pass, hr_team_threads(team));
    if (!hr_arena_allocate(&pass->arena, err)) {
        free(pass);
        *out = NULL;
        return false;
    }
    lay_out(pass, hr_team_threads(team));
    return true;
}

void hr_pass_close(hr_pass *pass) {
    if (pass)
        hr_arena_free(&pass->arena);
    free(pass);
}

void hr_pass_set_adapter(hr_pass *pass, const hr_adapter *adapter) {
    pass->adapter = adapter;
}

void hr_pass_set_gradient(hr_pass *pass, float *gradient) {
    pass->gradient = gradient;
}

void hr_pass_set_balance(hr_pass *pass, hr_balance_weight *weight, void *context) {
    pass->balance_weight = weight;
    pass->balance_context = context;
}

bool hr_pass_check(const hr_pass *pass, hr_error *err) {
    return !pass->model->disk || hr_expert_cache_check(hr_disk_cache(pass->model->disk), err);
}
