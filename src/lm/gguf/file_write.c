#include "lm/gguf/file.h"
#include "lm/gguf/format.h"

#include <errno.h>

enum { FLUSH_BYTES = 4 << 20 };

static void put_32(hr_buf *out, uint32_t value) {
    hr_buf_append(out, &value, sizeof value);
}

static void put_64(hr_buf *out, uint64_t value) {
    hr_buf_append(out, &value, sizeof value);
}

static void put_text(hr_buf *out, const char *text, size_t size) {
    put_64(out, size);
    hr_buf_append(out, text, size);
}

// `size` is that of what was written since the last aligned place.
static void pad(hr_buf *out, uint64_t size) {
    static const char zeros[HR_GGUF_ALIGNMENT];
    hr_buf_append(out, zeros, hr_gguf_align(size, HR_GGUF_ALIGNMENT) - size);
}

static hr_gguf_kind kind_of(const json_t *value) {
    json_int_t whole = json_integer_value(value);
    if (json_is_integer(value))
        return whole == (uint32_t)whole ? HR_GGUF_U32 : HR_GGUF_I64;
    return json_is_array(value)     ? HR_GGUF_ARRAY
           : json_is_boolean(value) ? HR_GGUF_BOOL
           : json_is_real(value)    ? HR_GGUF_FLOAT
                                    : HR_GGUF_STRING;
}

static void put_scalar(hr_buf *out, hr_gguf_kind kind, const json_t *value) {
    if (kind == HR_GGUF_STRING)
        put_text(out, json_is_string(value) ? json_string_value(value) : "",
                 json_string_length(value));
    else if (kind == HR_GGUF_BOOL)
        hr_buf_putc(out, json_is_true(value));
    else if (kind == HR_GGUF_FLOAT)
        put_32(out, hr_bits_from_float((float)json_number_value(value)));
    else if (kind == HR_GGUF_I64)
        put_64(out, (uint64_t)json_integer_value(value));
    else
        put_32(out, (uint32_t)json_integer_value(value));
}

static void put_value(hr_buf *out, const json_t *value) {
    put_32(out, kind_of(value));
    if (!json_is_array(value)) {
        put_scalar(out, kind_of(value), value);
        return;
    }
    const json_t *first = json_array_get(value, 0);
    hr_gguf_kind kind = json_is_integer(first) ? HR_GGUF_I32 : kind_of(first);
    put_32(out, kind);
    put_64(out, json_array_size(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        put_scalar(out, kind, json_array_get(value, i));
}

static void put_header(hr_buf *out, const json_t *metadata, const hr_gguf_tensor *tensors,
                       size_t count) {
    put_32(out, HR_GGUF_MAGIC);
    put_32(out, HR_GGUF_VERSION);
    put_64(out, count);
    put_64(out, json_object_size(metadata));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)metadata, key, value) {
        put_text(out, key, strlen(key));
        put_value(out, value);
    }
    uint64_t offset = 0;
    for (const hr_gguf_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        put_text(out, tensor->name, strlen(tensor->name));
        put_32(out, (uint32_t)tensor->rank);
        for (int i = 0; i < tensor->rank; i++)
            put_64(out, (uint64_t)tensor->dims[i]);
        put_32(out, hr_gguf_type_id(tensor->type));
        put_64(out, offset);
        offset +=
            hr_gguf_align(hr_gguf_rows(tensor) * hr_gguf_row_bytes(tensor), HR_GGUF_ALIGNMENT);
    }
    pad(out, out->size);
}

bool hr_gguf_write(const char *path, const json_t *metadata, const hr_gguf_tensor *tensors,
                   size_t tensor_count, hr_gguf_row_writer *write_row, void *context,
                   hr_error *err) {
    hr_file_writer file;
    if (!hr_file_begin(&file, path, err))
        return false;
    hr_buf pending = {0};
    put_header(&pending, metadata, tensors, tensor_count);
    for (size_t i = 0; i < tensor_count && !file.failure; i++) {
        size_t rows = hr_gguf_rows(&tensors[i]), row_bytes = hr_gguf_row_bytes(&tensors[i]);
        for (size_t row = 0; row < rows; row++) {
            char *out = hr_buf_extend(&pending, row_bytes);
            if (!out)
                break;
            write_row(context, i, row, (uint8_t *)out);
            if (pending.size >= FLUSH_BYTES) {
                hr_file_append(&file, pending.data, pending.size);
                hr_buf_truncate(&pending, 0);
            }
        }
        pad(&pending, rows * row_bytes);
    }
    hr_file_append(&file, pending.data, pending.size);
    if (pending.failed && !file.failure)
        file.failure = ENOMEM;
    hr_buf_free(&pending);
    return hr_file_finish(&file, err);
}
