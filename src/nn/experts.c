#include "nn/experts.h"

static int up_column(hr_mixture mixture) {
    return hr_round_up(mixture.ffn, HR_PANEL);
}

hr_experts_scratch hr_experts_take(hr_arena *arena, hr_mixture mixture, int hidden, int rows) {
    int slots = rows * mixture.chosen, widest = hr_max(hidden, mixture.ffn);
    hr_experts_scratch scratch;
    scratch.scores = hr_view_take(arena, rows, mixture.count);
    scratch.routes = hr_arena_take(arena, slots, sizeof *scratch.routes);
    scratch.ends = hr_arena_take(arena, mixture.count, sizeof *scratch.ends);
    scratch.inputs = hr_view_take(arena, slots, widest);
    scratch.outputs = hr_view_take(arena, slots, hr_max(hidden, 2 * up_column(mixture)));
    scratch.quantized = hr_quantized_take(arena, slots, widest);
    scratch.linears = hr_arena_take(arena, mixture.count, sizeof *scratch.linears);
    scratch.ios = hr_arena_take(arena, mixture.count, sizeof *scratch.ios);
    return scratch;
}

typedef struct {
    const hr_experts *experts;
    const hr_experts_scratch *scratch;
    int chosen, hidden;
    hr_view in, out, residual;
} experts_job;

// Ties go to the lower index. Whatever the scores, NaN too, the experts are distinct.
static void choose(hr_route *routes, hr_mixture mixture, const float *scores) {
    for (int expert = 0; expert < mixture.count; expert++) {
        int place = hr_min(expert, mixture.chosen);
        for (; place > 0 && scores[expert] > scores[routes[place - 1].expert]; place--)
            if (place < mixture.chosen)
                routes[place] = routes[place - 1];
        if (place < mixture.chosen)
            routes[place].expert = expert;
    }
}

static void route_row(const void *context, int row) {
    const experts_job *job = context;
    hr_mixture mixture = job->experts->mixture;
    hr_route *routes = job->scratch->routes + row * job->chosen;
    float *scores = hr_row(job->scratch->scores, row);
    choose(routes, mixture, scores);
    // Dividing by the sum over all, even where it cancels, lets a NaN among them show.
    float all =
        hr_kernels.exp_sum(scores, scores, mixture.count, hr_kernels.max(scores, mixture.count), 1);
    float sum = 0;
    for (int i = 0; i < job->chosen; i++) {
        routes[i].share = scores[routes[i].expert] / all;
        sum += routes[i].share;
    }
    for (int i = 0; mixture.normalized && i < job->chosen; i++)
        routes[i].share /= sum;
}

static void sort_by_expert(const hr_experts_scratch *scratch, int experts, int slots) {
    int32_t *ends = scratch->ends;
    memset(ends, 0, experts * sizeof *ends);
    for (int i = 0; i < slots; i++)
        ends[scratch->routes[i].expert]++;
    for (int expert = 0, start = 0; expert < experts; expert++) {
        int rows = ends[expert];
        ends[expert] = start;
        start += rows;
    }
    for (int i = 0; i < slots; i++)
        scratch->routes[i].slot = ends[scratch->routes[i].expert]++;
}

static void gather_row(const void *context, int row) {
    const experts_job *job = context;
    const hr_route *routes = job->scratch->routes + row * job->chosen;
    for (int i = 0; i < job->chosen; i++)
        memcpy(hr_row(job->scratch->inputs, routes[i].slot), hr_row(job->in, row),
               job->hidden * sizeof(float));
}

// From `inputs` to `outputs`, through `parts` of each expert's tensors, in one job.
static void project(hr_team *team, const hr_experts *experts, const hr_experts_scratch *scratch,
                    int first_part, int parts) {
    int busy = 0;
    for (int expert = 0, start = 0; expert < experts->mixture.count;
         start = scratch->ends[expert++]) {
        if (scratch->ends[expert] == start)
            continue;
        const hr_tensor *tensors = experts->tensors + expert * HR_EXPERT_TENSORS + first_part;
        hr_linear *linear = &scratch->linears[busy];
        linear->count = parts;
        for (int i = 0; i < parts; i++)
            linear->parts[i] = (hr_linear_part){
                .weight = {tensors[i].type, tensors[i].rows, tensors[i].cols,
                           experts->weights + (tensors[i].offset - experts->offset), NULL},
                .column = i * up_column(experts->mixture)};
        scratch->ios[busy++] = (hr_linear_io){
            .rows = scratch->ends[expert] - start,
            .in = hr_view_from(scratch->inputs, start, 0),
            .out = hr_view_from(scratch->outputs, start, 0),
            .quantized = hr_quantized_from(scratch->quantized, start, tensors->cols)};
    }
    hr_linear_forward_many(team, scratch->linears, scratch->ios, busy);
}

// In the row's own order of experts, which no other row can change.
static void combine_row(const void *context, int row) {
    const experts_job *job = context;
    const hr_route *routes = job->scratch->routes + row * job->chosen;
    float *out = hr_row(job->out, row);
    if (job->out.data != job->residual.data)
        memcpy(out, hr_row(job->residual, row), job->hidden * sizeof *out);
    for (int i = 0; i < job->chosen; i++)
        hr_add_scaled(out, hr_row(job->scratch->outputs, routes[i].slot),
                      job->experts->scale * routes[i].share, job->hidden);
}

void hr_experts_forward(hr_team *team, const hr_experts *experts, const hr_experts_scratch *scratch,
                        int rows, hr_view out, hr_view in, hr_view residual) {
    hr_mixture mixture = experts->mixture;
    experts_job job = {experts, scratch, mixture.chosen, experts->router.cols, in, out, residual};
    int slots = rows * mixture.chosen;
    hr_linear_forward(team, &(hr_linear){.parts = {{.weight = experts->router}}, .count = 1},
                      &(hr_linear_io){.rows = rows, .in = in, .out = scratch->scores});
    hr_for_rows(team, rows, mixture.count * mixture.chosen, route_row, &job);
    sort_by_expert(scratch, mixture.count, slots);
    hr_for_rows(team, rows, job.hidden, gather_row, &job);
    project(team, experts, scratch, HR_EXPERT_GATE, 2);
    hr_activation_forward(team,
                          &(hr_activation){experts->function, mixture.ffn, up_column(mixture)},
                          slots, scratch->inputs, scratch->outputs);
    project(team, experts, scratch, HR_EXPERT_DOWN, 1);
    hr_for_rows(team, rows, job.hidden, combine_row, &job);
}
