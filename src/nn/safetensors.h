// Reads safetensors, from one file, the shards of a model, or memory. Trusts no size that it reads.
#ifndef HR_NN_SAFETENSORS_H
#define HR_NN_SAFETENSORS_H

#include "base/file.h"
#include "base/json.h"
#include "kernel/types.h"

typedef struct hr_safetensors hr_safetensors;

bool hr_safetensors_open(hr_safetensors **out, const char *path, hr_error *err);
// model.safetensors, or the shards that model.safetensors.index.json lists.
bool hr_safetensors_open_model(hr_safetensors **out, const char *folder, hr_error *err);
// The bytes must outlive the reader. `name` is for messages.
bool hr_safetensors_open_bytes(hr_safetensors **out, const void *bytes, size_t size,
                               const char *name, hr_error *err);
void hr_safetensors_close(hr_safetensors *file);

// Row-major, and valid while the reader is open. A vector has rank 1 and one row.
typedef struct {
    hr_type type;
    int rank, rows, cols;
    const uint8_t *data; // at any alignment
} hr_stored_tensor;

const char *hr_safetensors_name(const hr_safetensors *file);
bool hr_safetensors_has(const hr_safetensors *file, const char *name);
// Fails unless the tensor is a vector or a matrix of f32, f16 or bf16.
bool hr_safetensors_get(hr_safetensors *file, const char *name, hr_stored_tensor *tensor,
                        hr_error *err);
// The name of a tensor that was never got, or NULL.
const char *hr_safetensors_unread(const hr_safetensors *file);
// A value of the header's __metadata__, or NULL.
const char *hr_safetensors_metadata(const hr_safetensors *file, const char *key);
// Keeps what was read so far from adding to this process's memory.
void hr_safetensors_release_pages(const hr_safetensors *file);

// Widens `count` values of a row, from column `first`.
void hr_stored_tensor_read(const hr_stored_tensor *tensor, int row, int first, int count,
                           float *out);

#endif
