// The GGUF container: metadata and tensors. The reader trusts no size that it reads.
#ifndef HR_LM_GGUF_FILE_H
#define HR_LM_GGUF_FILE_H

#include "base/file.h"
#include "base/json.h"
#include "lm/gguf/blocks.h"

enum { HR_GGUF_MAX_RANK = 4 };

typedef struct {
    char name[64];
    const hr_gguf_type *type;
    int rank;
    int dims[HR_GGUF_MAX_RANK]; // columns first; 1 beyond the rank
    const uint8_t *data;        // row after row
} hr_gguf_tensor;

// `metadata` is one flat object, such as {"tokenizer.ggml.tokens": ["a", "b"]}. Integers of any
// width become JSON integers, and floats become reals, or null if they are not finite. Broken
// UTF-8 is replaced. Nothing says that a key has the type that its name calls for.
typedef struct {
    hr_path path;
    hr_mapping mapping;
    json_t *metadata;
    hr_gguf_tensor *tensors; // sorted by name
    size_t tensor_count;
} hr_gguf;

// Errors name the file. A file that failed to open needs no closing.
bool hr_gguf_open(hr_gguf *file, const char *path, hr_error *err);
void hr_gguf_close(hr_gguf *file);
// NULL if there is none of that name.
const hr_gguf_tensor *hr_gguf_find(const hr_gguf *file, const char *name);

static inline size_t hr_gguf_rows(const hr_gguf_tensor *tensor) {
    return (size_t)tensor->dims[1] * tensor->dims[2] * tensor->dims[3];
}

static inline size_t hr_gguf_row_bytes(const hr_gguf_tensor *tensor) {
    return (size_t)(tensor->dims[0] / tensor->type->block_cols) * tensor->type->block_bytes;
}

// Fills in one row of tensors[index], whose `data` is not used. Rows are asked for in order.
typedef void hr_gguf_row_writer(void *context, size_t index, size_t row, uint8_t *out);

// Metadata gets the types that llama.cpp expects: an integer is a u32 (an i64 if it does not fit),
// a real is an f32, and an array takes the type of its first item, with integers as i32 and an
// empty one as strings.
bool hr_gguf_write(const char *path, const json_t *metadata, const hr_gguf_tensor *tensors,
                   size_t tensor_count, hr_gguf_row_writer *write_row, void *context,
                   hr_error *err);

#endif
