// Tiles back into safetensors.
#include "nn/matmul.h"
#include "nn/weights.h"

#include <errno.h>
#include <stdlib.h>

enum { FLUSH_BYTES = 4 << 20 };

// Bytes gather in `pending`, and go on to the file if there is one.
typedef struct {
    hr_buf *pending;
    hr_file_writer *file;
    const hr_write_options *options;
} sink;

static void flush(const sink *out) {
    if (out->file) {
        hr_file_append(out->file, out->pending->data, out->pending->size);
        hr_buf_truncate(out->pending, 0);
    }
}

static size_t value_bytes(const sink *out) {
    return out->options->type == HR_F32 ? sizeof(float) : sizeof(uint16_t);
}

static void put_values(const sink *out, const float *values, size_t count, size_t stride) {
    char *bytes = hr_buf_extend(out->pending, count * value_bytes(out));
    for (size_t i = 0; bytes && out->options->type == HR_F32 && i < count; i++)
        memcpy(bytes + i * sizeof(float), &values[i * stride], sizeof(float));
    for (size_t i = 0; bytes && out->options->type != HR_F32 && i < count; i++) {
        uint16_t narrow = hr_float_to_bf16(values[i * stride]);
        memcpy(bytes + i * sizeof narrow, &narrow, sizeof narrow);
    }
    if (out->pending->size >= FLUSH_BYTES)
        flush(out);
}

// A tensor of the file: one of the weights, or a stack that starts with it.
typedef struct {
    hr_tensor_name name;
    int slices; // 0 unless it is a stack
} entry;

// False for the later slices of a stack.
static bool find_entry(const hr_weights *weights, const hr_tensor *tensor, entry *found) {
    memcpy(found->name.text, tensor->name, sizeof tensor->name);
    bool stacked = weights->saved_name && weights->saved_name(tensor->name, &found->name);
    found->slices = stacked ? tensor->slices : 0;
    return !stacked || tensor->slice == 0;
}

static json_t *describe(const sink *out, const hr_tensor *tensor, const entry *saved,
                        size_t *offset) {
    json_int_t start = (json_int_t)*offset;
    *offset += (size_t)hr_max(1, saved->slices) * hr_max(1, tensor->rows) * tensor->cols *
               value_bytes(out);
    json_t *shape = tensor->rows == 0 ? json_pack("[i]", tensor->cols)
                    : saved->slices
                        ? json_pack("[iii]", tensor->depth,
                                    saved->slices / tensor->depth * tensor->rows, tensor->cols)
                    : tensor->transposed ? json_pack("[ii]", tensor->cols, tensor->rows)
                                         : json_pack("[ii]", tensor->rows, tensor->cols);
    return json_pack("{s:s,s:o,s:[II]}", "dtype", out->options->type == HR_F32 ? "F32" : "BF16",
                     "shape", shape, "data_offsets", start, (json_int_t)*offset);
}

static bool put_header(const sink *out, const hr_weights *weights, hr_error *err) {
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    bool ok = header && (!out->options->metadata ||
                         json_object_update(json_object_get(header, "__metadata__"),
                                            out->options->metadata) == 0);
    size_t offset = 0;
    entry saved;
    for (size_t i = 0; ok && i < weights->count; i++)
        ok = !find_entry(weights, &weights->tensors[i], &saved) ||
             json_object_set_new(header, saved.name.text,
                                 describe(out, &weights->tensors[i], &saved, &offset)) == 0;
    hr_buf text = {0};
    hr_json_append(&text, header);
    while (!text.failed && text.size % 8) // so that the data is aligned
        hr_buf_putc(&text, ' ');
    uint64_t length = text.size;
    hr_buf_append(out->pending, &length, sizeof length);
    hr_buf_append(out->pending, text.data, text.size);
    ok = ok && !text.failed;
    hr_buf_free(&text);
    json_decref(header);
    return ok || hr_no_memory(err);
}

// A piece of the tensor, from this panel on, or NULL.
static const uint8_t *piece_at(const hr_weights *weights, const void *data, const hr_tensor *tensor,
                               int panel, hr_error *err) {
    const hr_spread *spread = &weights->spread;
    size_t offset = tensor->offset + panel * hr_tensor_panel_bytes(tensor);
    int count = hr_min(hr_tensor_piece(tensor), hr_tensor_panels(tensor) - panel);
    return spread->held ? spread->fetch(spread->context, data, offset,
                                        count * hr_tensor_panel_bytes(tensor), err)
                        : (const uint8_t *)data + offset;
}

static bool put_vector(const sink *out, const hr_weights *weights, const hr_tensor *tensor,
                       const void *data, hr_error *err) {
    const uint8_t *values = piece_at(weights, data, tensor, 0, err);
    if (values)
        put_values(out, (const float *)values, (size_t)tensor->cols, 1);
    return values != NULL;
}

static bool put_matrix(const sink *out, const hr_weights *weights, int index, const void *data,
                       hr_error *err) {
    const hr_tensor *tensor = &weights->tensors[index];
    hr_matrix piece = {.type = tensor->type, .cols = tensor->cols};
    int piece_rows = hr_tensor_piece(tensor) * HR_PANEL;
    size_t cols = (size_t)tensor->cols;
    float *rows = malloc((tensor->transposed ? tensor->rows : 1) * cols * sizeof *rows);
    if (!rows)
        return hr_no_memory(err);
    for (int row = 0; row < tensor->rows; row++) {
        if (row % piece_rows == 0 &&
            !(piece.data = piece_at(weights, data, tensor, row / HR_PANEL, err))) {
            free(rows);
            return false;
        }
        float *values = rows + (tensor->transposed ? row * cols : 0);
        hr_matrix_read_row(&piece, row % piece_rows, values);
        if (out->options->edit_row)
            out->options->edit_row(out->options->context, index, row, values);
        if (!tensor->transposed)
            put_values(out, values, cols, 1);
    }
    for (size_t col = 0; tensor->transposed && col < cols; col++)
        put_values(out, rows + col, (size_t)tensor->rows, cols);
    free(rows);
    return true;
}

// Its slices lie in order, with other tensors between them.
static bool put_stack(const sink *out, const hr_weights *weights, int first, const entry *stack,
                      const void *data, hr_error *err) {
    for (int i = first, left = stack->slices; left > 0; i++) {
        entry other;
        find_entry(weights, &weights->tensors[i], &other);
        if (strcmp(other.name.text, stack->name.text) != 0)
            continue;
        if (!put_matrix(out, weights, i, data, err))
            return false;
        left--;
    }
    return true;
}

static bool put_all(const sink *out, const hr_weights *weights, const void *data, hr_error *err) {
    bool ok = put_header(out, weights, err);
    for (size_t i = 0; ok && i < weights->count; i++) {
        const hr_tensor *tensor = &weights->tensors[i];
        entry saved;
        if (!find_entry(weights, tensor, &saved))
            continue;
        if (saved.slices)
            ok = put_stack(out, weights, (int)i, &saved, data, err);
        else if (tensor->rows == 0)
            ok = put_vector(out, weights, tensor, data, err);
        else
            ok = put_matrix(out, weights, (int)i, data, err);
    }
    flush(out);
    return ok && hr_buf_check(out->pending, err);
}

bool hr_weights_append(const hr_weights *weights, const void *data, const hr_write_options *options,
                       hr_buf *out, hr_error *err) {
    return put_all(&(sink){out, NULL, options}, weights, data, err);
}

bool hr_weights_save(const hr_weights *weights, const void *data, const hr_write_options *options,
                     const char *path, hr_error *err) {
    hr_file_writer file;
    if (!hr_file_begin(&file, path, err))
        return false;
    hr_buf pending = {0};
    if (!put_all(&(sink){&pending, &file, options}, weights, data, err) && !file.failure)
        file.failure = ENOMEM;
    hr_buf_free(&pending);
    return hr_file_finish(&file, err);
}

json_t *hr_weights_shapes(const hr_weights *weights) {
    json_t *shapes = json_object();
    for (const hr_tensor *one = weights->tensors; one < weights->tensors + weights->count; one++)
        json_object_set_new(shapes, one->name,
                            one->rows == 0    ? json_pack("[i]", one->cols)
                            : one->transposed ? json_pack("[ii]", one->cols, one->rows)
                                              : json_pack("[ii]", one->rows, one->cols));
    return shapes;
}
