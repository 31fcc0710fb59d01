#include "nn/weights.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, PANELS_A_CHUNK = 8, RELEASE_BYTES = 32 << 20 };

static size_t tensor_bytes(const hr_tensor *tensor) {
    if (tensor->rows == 0)
        return tensor->cols * sizeof(float);
    return hr_ceil_div(tensor->rows, HR_PANEL) * hr_panel_bytes(tensor->type, tensor->cols);
}

int hr_weights_add(hr_weights *weights, hr_tensor shape, const char *name_format, ...) {
    if (!hr_grow(&weights->tensors, &weights->capacity, weights->count + 1, sizeof shape)) {
        weights->failed = true;
        return HR_NO_TENSOR;
    }
    va_list args;
    va_start(args, name_format);
    vsnprintf(shape.name, sizeof shape.name, name_format, args);
    va_end(args);
    shape.offset = weights->size;
    weights->size += (tensor_bytes(&shape) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    weights->tensors[weights->count] = shape;
    return (int)weights->count++;
}

bool hr_weights_allocate(hr_weights *weights, hr_error *err) {
    if (weights->failed)
        return hr_no_memory(err);
    hr_arena_take(&weights->arena, weights->size, 1);
    if (!hr_arena_allocate(&weights->arena, err))
        return false;
    weights->data = hr_arena_take(&weights->arena, weights->size, 1);
    return true;
}

void hr_weights_free(hr_weights *weights) {
    hr_arena_free(&weights->arena);
    free(weights->tensors);
    *weights = (hr_weights){0};
}

size_t hr_weights_value_count(const hr_weights *weights) {
    size_t count = 0;
    for (size_t i = 0; i < weights->count; i++)
        count += (size_t)hr_max(1, weights->tensors[i].rows) * weights->tensors[i].cols;
    return count;
}

hr_matrix hr_tensor_matrix(const hr_tensor *tensor, const void *data) {
    return (hr_matrix){.type = tensor->type,
                       .rows = tensor->rows,
                       .cols = tensor->cols,
                       .data = (const uint8_t *)data + tensor->offset};
}

typedef struct {
    const hr_tensor *tensor;
    hr_stored_tensor stored;
    uint8_t *tiles;
    hr_view scratch; // a panel's rows for each thread
} tile_job;

static void gather_panel(const tile_job *job, hr_view rows, int first) {
    int count = hr_min(HR_PANEL, job->tensor->rows - first), cols = job->tensor->cols;
    for (int row = 0; row < HR_PANEL; row++) {
        int filled = row < count ? cols : 0;
        memset(hr_row(rows, row) + filled, 0, (rows.stride - filled) * sizeof(float));
        if (filled && !job->tensor->transposed)
            hr_stored_tensor_read(&job->stored, first + row, 0, cols, hr_row(rows, row));
    }
    for (int col = 0; job->tensor->transposed && col < cols; col++) {
        float column[HR_PANEL];
        hr_stored_tensor_read(&job->stored, col, first, count, column);
        for (int row = 0; row < count; row++)
            hr_row(rows, row)[col] = column[row];
    }
}

static void tile_chunk(void *context, int chunk, int thread) {
    const tile_job *job = context;
    const hr_tensor *tensor = job->tensor;
    hr_view rows = {hr_row(job->scratch, thread), hr_stride(hr_round_up(tensor->cols, HR_BLOCK))};
    int end = hr_min(hr_ceil_div(tensor->rows, HR_PANEL), (chunk + 1) * PANELS_A_CHUNK);
    for (int panel = chunk * PANELS_A_CHUNK; panel < end; panel++) {
        gather_panel(job, rows, panel * HR_PANEL);
        hr_types[tensor->type].pack(job->tiles + panel * hr_panel_bytes(tensor->type, tensor->cols),
                                    rows.data, rows.stride, tensor->cols);
    }
}

bool hr_weights_find(const hr_weights *weights, const hr_tensor *tensor, hr_safetensors *file,
                     hr_stored_tensor *stored, hr_error *err) {
    const char *name = tensor->name, *prefix = weights->optional_prefix;
    if (prefix && strncmp(name, prefix, strlen(prefix)) == 0 && !hr_safetensors_has(file, name) &&
        hr_safetensors_has(file, name + strlen(prefix)))
        name += strlen(prefix);
    if (!hr_safetensors_get(file, name, stored, err))
        return false;
    int rows = tensor->transposed ? tensor->cols : hr_max(1, tensor->rows);
    int cols = tensor->transposed ? tensor->rows : tensor->cols;
    if (stored->rows == rows && stored->cols == cols)
        return true;
    return hr_reject(err,
                     "%s: tensor %s is %d x %d, but the config calls for %d x %d; the two do not "
                     "belong together",
                     hr_safetensors_name(file), name, stored->rows, stored->cols, rows, cols);
}

bool hr_weights_read(const hr_weights *weights, void *data, hr_safetensors *file, hr_team *team,
                     hr_error *err) {
    tile_job job;
    int widest = 0;
    // Everything is checked first, so that a failure leaves `data` as it was.
    for (size_t i = 0; i < weights->count; i++) {
        if (!hr_weights_find(weights, &weights->tensors[i], file, &job.stored, err))
            return false;
        widest = hr_max(widest, weights->tensors[i].cols);
    }
    job.scratch.stride = HR_PANEL * hr_stride(hr_round_up(widest, HR_BLOCK));
    job.scratch.data = malloc(job.scratch.stride * hr_team_threads(team) * sizeof(float));
    bool ok = job.scratch.data || hr_no_memory(err);
    hr_team_enter(team);
    for (size_t i = 0, unreleased = 0; ok && i < weights->count; i++) {
        job.tensor = &weights->tensors[i];
        job.tiles = (uint8_t *)data + job.tensor->offset;
        ok = hr_weights_find(weights, job.tensor, file, &job.stored, err);
        if (ok && job.tensor->rows == 0)
            hr_stored_tensor_read(&job.stored, 0, 0, job.tensor->cols, (float *)job.tiles);
        else if (ok)
            hr_team_run(team, hr_ceil_div(job.tensor->rows, HR_PANEL * PANELS_A_CHUNK), tile_chunk,
                        &job);
        unreleased += tensor_bytes(job.tensor);
        if (unreleased > RELEASE_BYTES) {
            hr_safetensors_release_pages(file);
            unreleased = 0;
        }
    }
    hr_team_leave(team);
    free(job.scratch.data);
    return ok;
}
