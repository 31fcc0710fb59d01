#include "nn/heads.h"

#include <math.h>

typedef struct {
    hr_view angles;
    const int32_t *positions;
    const float *frequencies;
    int half;
} angle_job;

static void angle_row(const void *context, int row) {
    const angle_job *job = context;
    float *out = hr_row(job->angles, row);
    for (int i = 0; i < job->half; i++)
        sincosf((float)job->positions[row] * job->frequencies[i], &out[job->half + i], &out[i]);
}

void hr_rotary_angles(hr_team *team, int rows, hr_view angles, const int32_t *positions,
                      const float *frequencies, int head_dim) {
    hr_for_rows(team, rows, 8 * head_dim, angle_row,
                &(angle_job){angles, positions, frequencies, head_dim / 2});
}

// A direction of -1 undoes the rotation, which is also its backward pass.
static void rotate(const hr_heads *heads, int row, float *head, float direction) {
    if (!heads->angles.data)
        return;
    int half = heads->shape.head_dim / 2;
    const float *cosines = hr_row(heads->angles, row), *sines = cosines + half;
    float *restrict first = head, *restrict second = head + half;
    for (int i = 0; i < half; i++) {
        float x = first[i], y = second[i], sine = direction * sines[i];
        first[i] = x * cosines[i] - y * sine;
        second[i] = y * cosines[i] + x * sine;
    }
}

typedef struct {
    const hr_heads *heads;
    const hr_kv *kv, *swapped;
    hr_view out, d_keys, d_values;
} heads_job;

static void ready_head(const hr_heads *heads, const hr_norm *norm, int row, float *out,
                       const float *in) {
    if (norm->weight.data)
        hr_norm_row(norm, out, in);
    else
        memcpy(out, in, heads->shape.head_dim * sizeof *out);
    rotate(heads, row, out, 1);
}

static void forward_row(const void *context, int row) {
    const heads_job *job = context;
    const hr_heads *heads = job->heads;
    const float *qkv = hr_row(heads->qkv, row);
    int size = heads->shape.head_dim;
    for (int head = 0; head < heads->shape.heads; head++)
        ready_head(heads, &heads->query_norm, row, hr_row(job->out, row) + head * size,
                   qkv + head * size);
    for (int head = 0; head < heads->shape.kv_heads; head++) {
        float key[HR_MAX_HEAD_DIM];
        const float *value = qkv + heads->value_column + head * size;
        ready_head(heads, &heads->key_norm, row, key, qkv + heads->key_column + head * size);
        hr_kv_store(job->kv, heads->slots[row], head, key, value);
        if (job->swapped)
            hr_kv_store(job->swapped, heads->slots[row], head, value, key);
    }
}

void hr_heads_forward(hr_team *team, const hr_heads *heads, hr_view queries, const hr_kv *kv,
                      const hr_kv *swapped) {
    // Sixteen rows share the cache lines of a key panel, so they should go to one thread.
    hr_for_rows(team, heads->rows, 512, forward_row,
                &(heads_job){.heads = heads, .kv = kv, .swapped = swapped, .out = queries});
}

static void add_up_group(hr_head_shape shape, int head, float *out, const float *by_query_head) {
    int group = shape.heads / shape.kv_heads, width = hr_round_up(shape.head_dim, HR_PANEL);
    memset(out, 0, shape.head_dim * sizeof *out);
    for (int member = 0; member < group; member++)
        hr_add_scaled(out, by_query_head + (head * group + member) * width, 1, shape.head_dim);
}

static void unrotate_row(const void *context, int row) {
    const heads_job *job = context;
    const hr_heads *heads = job->heads;
    float *d_qkv = hr_row(job->out, row);
    int size = heads->shape.head_dim;
    for (int head = 0; head < heads->shape.heads; head++)
        rotate(heads, row, d_qkv + head * size, -1);
    for (int head = 0; head < heads->shape.kv_heads; head++) {
        float *d_key = d_qkv + heads->key_column + head * size;
        add_up_group(heads->shape, head, d_key, hr_row(job->d_keys, row));
        rotate(heads, row, d_key, -1);
        add_up_group(heads->shape, head, d_qkv + heads->value_column + head * size,
                     hr_row(job->d_values, row));
    }
}

// Query heads come first, then key heads.
static int head_column(const hr_heads *heads, int index, const hr_norm **norm) {
    bool query = index < heads->shape.heads;
    *norm = query ? &heads->query_norm : &heads->key_norm;
    return query ? index * heads->shape.head_dim
                 : heads->key_column + (index - heads->shape.heads) * heads->shape.head_dim;
}

static void norm_backward_row(const void *context, int row) {
    const heads_job *job = context;
    for (int i = 0; i < job->heads->shape.heads + job->heads->shape.kv_heads; i++) {
        const hr_norm *norm;
        int column = head_column(job->heads, i, &norm);
        hr_norm_row_backward(norm, hr_row(job->out, row) + column,
                             hr_row(job->heads->qkv, row) + column);
    }
}

void hr_heads_backward(hr_team *team, const hr_heads *heads, hr_view d_qkv, hr_view d_keys,
                       hr_view d_values) {
    heads_job job = {.heads = heads, .out = d_qkv, .d_keys = d_keys, .d_values = d_values};
    hr_for_rows(team, heads->rows, heads->value_column, unrotate_row, &job);
    if (!heads->query_norm.weight.data)
        return;
    for (int row = 0; heads->query_norm.weight.gradient && row < heads->rows; row++) {
        for (int i = 0; i < heads->shape.heads + heads->shape.kv_heads; i++) {
            const hr_norm *norm;
            int column = head_column(heads, i, &norm);
            hr_norm_row_gradient(norm, hr_row(d_qkv, row) + column,
                                 hr_row(heads->qkv, row) + column);
        }
    }
    hr_for_rows(team, heads->rows, heads->value_column, norm_backward_row, &job);
}
