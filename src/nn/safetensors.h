// Reads safetensors, from one file, the shards of a model, or memory. Trusts no size that it reads.
#ifndef HR_NN_SAFETENSORS_H
#define HR_NN_SAFETENSORS_H

#include "base/file.h"
#include "base/json.h"
#include "nn/source.h"

typedef struct hr_safetensors hr_safetensors;

bool hr_safetensors_open(hr_safetensors **out, const char *path, hr_error *err);
// model.safetensors, or the shards that model.safetensors.index.json lists.
bool hr_safetensors_open_model(hr_safetensors **out, const char *folder, hr_error *err);
// The bytes must outlive the reader. `name` is for messages.
bool hr_safetensors_open_bytes(hr_safetensors **out, const void *bytes, size_t size,
                               const char *name, hr_error *err);
void hr_safetensors_close(hr_safetensors *file);

// Closing either closes both.
hr_source *hr_safetensors_source(hr_safetensors *file);

bool hr_safetensors_has(const hr_safetensors *file, const char *name);
// Fails unless the tensor is a vector, a matrix or a stack of matrices, of f32, f16 or bf16.
bool hr_safetensors_get(hr_safetensors *file, const char *name, hr_stored_tensor *tensor,
                        hr_error *err);
// The name of a tensor that was never got, or NULL.
const char *hr_safetensors_unread(const hr_safetensors *file);
// A value of the header's __metadata__, or NULL.
const char *hr_safetensors_metadata(const hr_safetensors *file, const char *key);

#endif
