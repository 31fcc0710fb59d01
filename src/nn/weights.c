#include "nn/weights.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    weights->size += hr_tensor_bytes(&shape);
    hr_weights_align(weights, HR_TENSOR_ALIGNMENT);
    weights->tensors[weights->count] = shape;
    return (int)weights->count++;
}

void hr_weights_align(hr_weights *weights, size_t alignment) {
    weights->size = (weights->size + alignment - 1) / alignment * alignment;
}

bool hr_weights_allocate(hr_weights *weights, hr_error *err) {
    if (weights->failed)
        return hr_no_memory(err);
    hr_arena_take(&weights->arena, hr_weights_held(weights), 1);
    if (!hr_arena_allocate(&weights->arena, err))
        return false;
    weights->data = hr_arena_take(&weights->arena, hr_weights_held(weights), 1);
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

bool hr_weights_stream(const hr_weights *weights, hr_panels_fn *make, void *maker,
                       hr_piece_fn *take, void *taker, hr_error *err) {
    hr_buf piece = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < weights->count; i++) {
        const hr_tensor *tensor = &weights->tensors[i];
        size_t panel = hr_tensor_panel_bytes(tensor);
        int panels = hr_tensor_panels(tensor), step = hr_tensor_piece(tensor);
        for (int first = 0; ok && first < panels; first += step) {
            int count = hr_min(step, panels - first);
            hr_buf_truncate(&piece, 0);
            char *room = hr_buf_extend(&piece, count * panel);
            ok = (room || hr_no_memory(err)) &&
                 make(maker, tensor, first, count, memset(room, 0, piece.size), err) &&
                 take(taker, tensor->offset + first * panel, room, piece.size, err);
        }
    }
    hr_buf_free(&piece);
    return ok;
}

bool hr_weights_find(const hr_weights *weights, const hr_tensor *tensor, hr_source *source,
                     hr_stored_tensor *stored, hr_error *err) {
    hr_tensor_name other;
    const char *name = tensor->name;
    if (weights->stored_name) {
        other = weights->stored_name(source, name);
        name = other.text;
    }
    *stored = (hr_stored_tensor){0};
    if (!source->kind->get(source, name, stored, err))
        return false;
    bool transposed = tensor->transposed && !stored->upright;
    int rows = transposed ? tensor->cols : hr_max(1, tensor->rows);
    int cols = transposed ? tensor->rows : tensor->cols;
    if (stored->rank == 3 && !tensor->slices)
        return hr_reject(err, "%s: tensor %s is not a vector or matrix", source->name, name);
    int64_t all_rows = (int64_t)rows * (stored->rank == 3 ? tensor->slices : 1);
    if (stored->rows != all_rows || stored->cols != cols)
        return hr_reject(err,
                         "%s: tensor %s is %d x %d%s, but the config calls for %" PRId64
                         " x %d; the two do not "
                         "belong together",
                         source->name, name, stored->rows, stored->cols,
                         stored->rank == 3 ? " over all experts" : "", all_rows, cols);
    stored->first_row = stored->rank == 3 ? tensor->slice * rows : 0;
    stored->rows = rows;
    return true;
}
