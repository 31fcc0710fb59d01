#include "nn/attention.h"

#include <math.h>

static size_t value_bytes(hr_type type) {
    return type == HR_F32 ? sizeof(float) : sizeof(uint16_t);
}

static int padded(int head_dim) {
    return hr_round_up(head_dim, HR_PANEL);
}

static size_t head_bytes(hr_type type, int head_dim, int page_slots) {
    return value_bytes(type) * page_slots * (head_dim + padded(head_dim));
}

size_t hr_kv_page_bytes(hr_type type, hr_head_shape shape, int page_slots) {
    return shape.kv_heads * head_bytes(type, shape.head_dim, page_slots);
}

static uint8_t *head_start(const hr_kv *kv, int slot, int head) {
    return kv->data + slot / kv->page_slots * kv->page_stride +
           head * head_bytes(kv->type, kv->head_dim, kv->page_slots);
}

static uint8_t *key_panel(const hr_kv *kv, int slot, int head) {
    return head_start(kv, slot, head) +
           slot % kv->page_slots / HR_PANEL * hr_panel_bytes(kv->type, kv->head_dim);
}

static uint8_t *value_row(const hr_kv *kv, int slot, int head) {
    size_t keys = (size_t)kv->page_slots * kv->head_dim;
    return head_start(kv, slot, head) +
           value_bytes(kv->type) * (keys + (size_t)(slot % kv->page_slots) * padded(kv->head_dim));
}

void hr_kv_store(const hr_kv *kv, int slot, int head, const float *key, const float *value) {
    int head_dim = kv->head_dim;
    if (kv->type == HR_F32) {
        float *column = (float *)key_panel(kv, slot, head) + slot % HR_PANEL;
        for (int i = 0; i < head_dim; i++)
            column[i * HR_PANEL] = key[i];
        memcpy(value_row(kv, slot, head), value, head_dim * sizeof *value);
    } else {
        uint16_t narrow[HR_MAX_HEAD_DIM];
        uint16_t *column = (uint16_t *)key_panel(kv, slot, head) + slot % HR_PANEL;
        hr_kernels.to_f16(narrow, key, head_dim);
        for (int i = 0; i < head_dim; i++)
            column[i * HR_PANEL] = narrow[i];
        hr_kernels.to_f16((uint16_t *)value_row(kv, slot, head), value, head_dim);
    }
}

// Some queries of one key head, and the context that they see.
typedef struct {
    const hr_key_run *runs; // from the one that holds `start`
    int start, end;         // the first position, and one past the last
    int head, rows;
} head_task;

static int first_visible(const hr_attention *attention, int position) {
    return attention->window ? hr_max(0, position + 1 - attention->window) : 0;
}

// For `group` query heads of each of the block's rows.
static head_task task_of(const hr_attention *attention, hr_query_block block, int head, int group) {
    head_task task = {attention->runs + block.first_run, first_visible(attention, block.position),
                      block.position + block.count, head, block.count * group};
    while (task.runs->position + task.runs->length <= task.start)
        task.runs++;
    return task;
}

static hr_key_run visible_part(const head_task *task, const hr_key_run *run) {
    int first = hr_max(run->position, task->start);
    return (hr_key_run){run->slot + first - run->position, first,
                        hr_min(run->position + run->length, task->end) - first};
}

static ptrdiff_t distance_to_next_page(const head_task *task, const hr_kv *kv,
                                       const hr_key_run *run) {
    if (run->position + run->length >= task->end)
        return 0;
    return (run[1].slot / kv->page_slots - run->slot / kv->page_slots) * (ptrdiff_t)kv->page_stride;
}

// scores[rows, end] = queries keysᵀ. A run that starts inside a panel writes over the scores
// before it, which are put back; what it writes past its end, the next run replaces.
static void score(const head_task *task, const hr_kv *kv, hr_view scores, hr_view queries,
                  hr_view saved) {
    for (const hr_key_run *next = task->runs;; next++) {
        hr_key_run run = visible_part(task, next);
        int lead = run.slot % HR_PANEL;
        hr_view out = hr_view_from(scores, 0, run.position - lead);
        for (int row = 0; lead && row < task->rows; row++)
            memcpy(hr_row(saved, row), hr_row(out, row), HR_PANEL * sizeof(float));
        hr_kernels.gemm[kv->type](&(hr_gemm){
            .a = queries.data,
            .a_row = queries.stride,
            .a_step = 1,
            .b = key_panel(kv, run.slot, task->head),
            .b_panel = hr_panel_bytes(kv->type, kv->head_dim),
            .b_step = HR_PANEL * value_bytes(kv->type),
            .c = out.data,
            .c_row = out.stride,
            .c_panel = HR_PANEL,
            .rows = task->rows,
            .panels = hr_ceil_div(lead + run.length, HR_PANEL),
            .depth = kv->head_dim,
            .b_next = distance_to_next_page(task, kv, next),
        });
        for (int row = 0; lead && row < task->rows; row++)
            memcpy(hr_row(out, row), hr_row(saved, row), lead * sizeof(float));
        if (run.position + run.length == task->end)
            return;
    }
}

// out[rows, head_dim] = weights values
static void mix(const head_task *task, const hr_kv *kv, hr_view out, hr_view weights) {
    for (const hr_key_run *next = task->runs;; next++) {
        hr_key_run run = visible_part(task, next);
        hr_kernels.gemm[kv->type](&(hr_gemm){
            .a = weights.data + run.position,
            .a_row = weights.stride,
            .a_step = 1,
            .b = value_row(kv, run.slot, task->head),
            .b_panel = HR_PANEL * value_bytes(kv->type),
            .b_step = padded(kv->head_dim) * value_bytes(kv->type),
            .c = out.data,
            .c_row = out.stride,
            .c_panel = HR_PANEL,
            .rows = task->rows,
            .panels = padded(kv->head_dim) / HR_PANEL,
            .depth = run.length,
            .accumulate = next != task->runs,
            .b_next = distance_to_next_page(task, kv, next),
        });
        if (run.position + run.length == task->end)
            return;
    }
}

// by_slot[slot, head_dim] += weightsᵀ rows, the transpose of mix.
static void scatter(const head_task *task, hr_view by_slot, hr_view weights, hr_view rows,
                    int head_dim) {
    for (const hr_key_run *next = task->runs;; next++) {
        hr_key_run run = visible_part(task, next);
        hr_kernels.gemm[HR_F32](&(hr_gemm){
            .a = weights.data + run.position,
            .a_row = 1,
            .a_step = weights.stride,
            .b = rows.data,
            .b_panel = HR_PANEL * sizeof(float),
            .b_step = rows.stride * sizeof(float),
            .c = hr_row(by_slot, run.slot),
            .c_row = by_slot.stride,
            .c_panel = HR_PANEL,
            .rows = run.length,
            .panels = padded(head_dim) / HR_PANEL,
            .depth = task->rows,
            .accumulate = true,
        });
        if (run.position + run.length == task->end)
            return;
    }
}

// Turns a row of scores into weights that have yet to be divided by the sum, which it returns.
static float exponentiate(const hr_attention *attention, const head_task *task, int position,
                          float *scores) {
    int first = first_visible(attention, position), count = position + 1 - first;
    float *visible = scores + first;
    memset(scores + task->start, 0, (first - task->start) * sizeof *scores);
    memset(visible + count, 0, (task->end - position - 1) * sizeof *scores);
    return hr_kernels.exp_sum(visible, visible, count, hr_kernels.max(visible, count),
                              attention->scale);
}

static int scratch_rows(hr_head_shape shape) {
    return HR_QUERY_ROWS * hr_max(2, shape.heads / shape.kv_heads);
}

size_t hr_attention_scratch(hr_head_shape shape, int context) {
    return scratch_rows(shape) *
           (2 * padded(shape.head_dim) + HR_PANEL + hr_stride(context + 2 * HR_PANEL));
}

typedef struct {
    hr_view inputs, outputs, saved, scores;
} head_scratch;

static head_scratch carve(float *start, hr_head_shape shape, int end) {
    size_t rows = (size_t)scratch_rows(shape), width = (size_t)padded(shape.head_dim);
    float *saved = start + 2 * rows * width;
    return (head_scratch){{start, width},
                          {start + rows * width, width},
                          {saved, HR_PANEL},
                          {saved + rows * HR_PANEL + HR_PANEL, hr_stride(end + 2 * HR_PANEL)}};
}

typedef struct {
    const hr_attention *attention;
    const hr_attention_gradients *gradients;
    hr_view scratch, out;
} attention_job;

// A zero weight does not hide a value that is not finite, so a later row of the block would spoil
// earlier ones, which other sequences may share. The first row shows whether that has happened.
static void mix_causally(const hr_attention *attention, hr_query_block block, const head_task *task,
                         const head_scratch *scratch) {
    mix(task, attention->kv, scratch->outputs, scratch->scores);
    const float *first = scratch->outputs.data;
    if (block.count == 1 || isfinite(hr_kernels.dot(first, first, attention->shape.head_dim)))
        return;
    int group = task->rows / block.count;
    for (int i = 0; i < block.count; i++) {
        hr_query_block row = {block.row + i, 1, block.position + i, block.first_run};
        head_task alone = task_of(attention, row, task->head, group);
        mix(&alone, attention->kv, hr_view_from(scratch->outputs, i * group, 0),
            hr_view_from(scratch->scores, i * group, 0));
    }
}

// One block of rows and all the query heads of one key head, which then is read once.
static void forward_chunk(void *context, int chunk, int thread) {
    const attention_job *job = context;
    const hr_attention *attention = job->attention;
    hr_head_shape shape = attention->shape;
    // Last blocks first: they have the longest contexts, and should not be left for the end.
    hr_query_block block = attention->blocks[attention->block_count - 1 - chunk / shape.kv_heads];
    int group = shape.heads / shape.kv_heads;
    head_task task = task_of(attention, block, chunk % shape.kv_heads, group);
    head_scratch scratch = carve(hr_row(job->scratch, thread), shape, task.end);
    int column = task.head * group * shape.head_dim;

    for (int i = 0; i < task.rows; i++)
        memcpy(hr_row(scratch.inputs, i),
               hr_row(attention->queries, block.row + i / group) + column +
                   i % group * shape.head_dim,
               shape.head_dim * sizeof(float));
    score(&task, attention->kv, scratch.scores, scratch.inputs, scratch.saved);
    float *sums = scratch.saved.data;
    for (int i = 0; i < task.rows; i++)
        sums[i] =
            exponentiate(attention, &task, block.position + i / group, hr_row(scratch.scores, i));
    mix_causally(attention, block, &task, &scratch);
    for (int i = 0; i < task.rows; i++) {
        float *out = hr_row(job->out, block.row + i / group) + column + i % group * shape.head_dim;
        memcpy(out, hr_row(scratch.outputs, i), shape.head_dim * sizeof *out);
        hr_scale(out, 1 / sums[i], shape.head_dim);
    }
}

void hr_attention_forward(const hr_workers *workers, const hr_attention *attention, hr_view out) {
    attention_job job = {.attention = attention, .scratch = workers->scratch, .out = out};
    hr_team_run(workers->team, attention->block_count * attention->shape.kv_heads, forward_chunk,
                &job);
}

// The weights are computed again rather than kept: they would take rows x context floats.
static void backward_block(const attention_job *job, hr_query_block block, int head, int thread) {
    const hr_attention *attention = job->attention;
    const hr_attention_gradients *gradients = job->gradients;
    hr_head_shape shape = attention->shape;
    head_task task = task_of(attention, block, head / (shape.heads / shape.kv_heads), 1);
    head_scratch scratch = carve(hr_row(job->scratch, thread), shape, task.end);
    hr_view queries = scratch.inputs, d_out = hr_view_from(scratch.inputs, HR_QUERY_ROWS, 0);
    hr_view weights = scratch.scores, d_scores = hr_view_from(scratch.scores, HR_QUERY_ROWS, 0);
    int column = head * shape.head_dim, own_column = head * padded(shape.head_dim);
    size_t bytes = shape.head_dim * sizeof(float);

    for (int i = 0; i < block.count; i++) {
        memcpy(hr_row(queries, i), hr_row(attention->queries, block.row + i) + column, bytes);
        memcpy(hr_row(d_out, i), hr_row(gradients->d_out, block.row + i) + column, bytes);
    }
    score(&task, attention->kv, weights, queries, scratch.saved);
    score(&task, gradients->swapped, d_scores, d_out, scratch.saved);
    for (int i = 0; i < block.count; i++) {
        float *weight = hr_row(weights, i), *d_score = hr_row(d_scores, i);
        int position = block.position + i, first = first_visible(attention, position);
        int count = position + 1 - first;
        hr_scale(weight + first, 1 / exponentiate(attention, &task, position, weight), count);
        float mean = hr_kernels.dot(weight + first, d_score + first, count),
              scale = attention->scale;
        for (int j = task.start; j < task.end; j++)
            d_score[j] = weight[j] * (d_score[j] - mean) * scale;
    }
    mix(&task, gradients->swapped, scratch.outputs, d_scores);
    for (int i = 0; i < block.count; i++)
        memcpy(hr_row(gradients->d_queries, block.row + i) + column, hr_row(scratch.outputs, i),
               bytes);
    scatter(&task, hr_view_from(gradients->d_keys, 0, own_column), d_scores, queries,
            shape.head_dim);
    scatter(&task, hr_view_from(gradients->d_values, 0, own_column), weights, d_out,
            shape.head_dim);
}

static void backward_head(void *context, int head, int thread) {
    const attention_job *job = context;
    size_t width = (size_t)padded(job->attention->shape.head_dim);
    for (int row = 0; row < job->gradients->rows; row++) {
        memset(hr_row(job->gradients->d_keys, row) + head * width, 0, width * sizeof(float));
        memset(hr_row(job->gradients->d_values, row) + head * width, 0, width * sizeof(float));
    }
    for (int i = 0; i < job->attention->block_count; i++)
        backward_block(job, job->attention->blocks[i], head, thread);
}

void hr_attention_backward(const hr_workers *workers, const hr_attention *attention,
                           const hr_attention_gradients *gradients) {
    attention_job job = {
        .attention = attention, .gradients = gradients, .scratch = workers->scratch};
    hr_team_run(workers->team, attention->shape.heads, backward_head, &job);
}
