// Named tensors in one flat buffer, in the order of use. Matrices are tiles and vectors are f32.
// When all are f32, a gradient or an optimizer's state is another buffer with the same offsets.
#ifndef HR_NN_WEIGHTS_H
#define HR_NN_WEIGHTS_H

#include "nn/safetensors.h"
#include "nn/view.h"

typedef struct {
    char name[120];
    hr_type type;
    int rows, cols;    // a vector has 0 rows
    bool transposed;   // files hold it as [cols, rows]
    bool for_muon;     // an inner matrix of whole panels, which that optimizer may train
    int slice, slices; // files may hold it as one of these equal runs of a stack's rows
    int depth;         // the matrices in that stack
    size_t offset;
} hr_tensor;

typedef struct {
    char text[sizeof((hr_tensor *)0)->name];
} hr_tensor_name;

// For weights that are spread over several processes. Each buffer of their layout then holds only
// this one's share, and files are read and written through the two functions.
typedef struct {
    size_t held; // bytes of a buffer; 0 if the weights are whole
    // Gives a stretch of the whole, which lasts until the next call, or NULL.
    const void *(*fetch)(void *context, const void *data, size_t offset, size_t size,
                         hr_error *err);
    bool (*store)(void *context, void *data, size_t offset, const void *bytes, size_t size,
                  hr_error *err);
    void *context;
} hr_spread;

// Start from {0}, add the tensors, then allocate.
typedef struct {
    hr_tensor *tensors;
    size_t count, capacity;
    size_t size; // in bytes, a multiple of a cache line
    bool failed; // an add ran out of memory, which allocate reports
    // For files that name tensors in their own way; may be NULL.
    hr_tensor_name (*stored_name)(const hr_source *source, const char *name);
    // For writing such files; may be NULL. It changes `saved` if the name differs, and
    // returns whether that is the name of a stack.
    bool (*saved_name)(const char *name, hr_tensor_name *saved);
    hr_spread spread;
    hr_arena arena;
    uint8_t *data;
} hr_weights;

enum { HR_NO_TENSOR = -1, HR_TENSOR_ALIGNMENT = 64 };

// A vector counts as one panel.
static inline int hr_tensor_panels(const hr_tensor *tensor) {
    return hr_max(1, hr_ceil_div(tensor->rows, HR_PANEL));
}

static inline size_t hr_tensor_panel_bytes(const hr_tensor *tensor) {
    return tensor->rows ? hr_panel_bytes(tensor->type, tensor->cols) : tensor->cols * sizeof(float);
}

static inline size_t hr_tensor_bytes(const hr_tensor *tensor) {
    return hr_tensor_panels(tensor) * hr_tensor_panel_bytes(tensor);
}

// The bytes of `data`.
static inline size_t hr_weights_held(const hr_weights *weights) {
    return weights->spread.held ? weights->spread.held : weights->size;
}

// How many of a tensor's panels make a piece of a few megabytes.
static inline int hr_tensor_piece(const hr_tensor *tensor) {
    return hr_max(1, (int)((4 << 20) / hr_tensor_panel_bytes(tensor)));
}

// Returns the tensor's index. `shape` gives all but the name and the offset.
int hr_weights_add(hr_weights *weights, hr_tensor shape, const char *name_format, ...) HR_PRINTF(3);
// The next tensor will start at a multiple of `alignment`.
void hr_weights_align(hr_weights *weights, size_t alignment);
// Zeroed.
bool hr_weights_allocate(hr_weights *weights, hr_error *err);
void hr_weights_free(hr_weights *weights);
// Without padding.
size_t hr_weights_value_count(const hr_weights *weights);

// `data` is weights->data, or another buffer of that layout.
hr_matrix hr_tensor_matrix(const hr_tensor *tensor, const void *data);

// Writes `count` panels from `first` on, over zeros.
typedef bool hr_panels_fn(void *context, const hr_tensor *tensor, int first, int count,
                          uint8_t *out, hr_error *err);
typedef bool hr_piece_fn(void *context, size_t offset, const void *bytes, size_t size,
                         hr_error *err);
// Makes the tensors a piece at a time, and hands each piece on.
bool hr_weights_stream(const hr_weights *weights, hr_panels_fn *make, void *maker,
                       hr_piece_fn *take, void *taker, hr_error *err);

// The source's tensor of the same name, or its slice of a stack, which must have the same shape.
bool hr_weights_find(const hr_weights *weights, const hr_tensor *tensor, hr_source *source,
                     hr_stored_tensor *stored, hr_error *err);
// Fills `data` from the file, or fails and leaves it as it was.
bool hr_weights_read(const hr_weights *weights, void *data, hr_safetensors *file, hr_team *team,
                     hr_error *err);

typedef struct {
    hr_type type;     // f32 or bf16
    json_t *metadata; // an object of strings to add to the header, or NULL
    // May change a row of a matrix before it is written; may be NULL.
    void (*edit_row)(const void *context, int tensor, int row, float *values);
    const void *context;
} hr_write_options;

// By name, as files hold them but for stacks. NULL if memory ran out.
json_t *hr_weights_shapes(const hr_weights *weights);

// As safetensors.
bool hr_weights_save(const hr_weights *weights, const void *data, const hr_write_options *options,
                     const char *path, hr_error *err);
bool hr_weights_append(const hr_weights *weights, const void *data, const hr_write_options *options,
                       hr_buf *out, hr_error *err);

#endif
