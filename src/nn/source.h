// Tensors in a file of any format, under the names and in the row order that transformers uses.
#ifndef HR_NN_SOURCE_H
#define HR_NN_SOURCE_H

#include "base/error.h"
#include "kernel/types.h"

typedef struct hr_source hr_source;

// Valid while its source is open. A vector has rank 1 and one row. A stack of matrices has rank 3,
// and its rows are those of all its matrices, one after another.
typedef struct {
    const hr_source *source;
    hr_type type; // the tiles that hold it exactly or, where none do, the nearest
    int rank, rows, cols;
    const uint8_t *data; // in the source's own encoding, at any alignment
    size_t size;
    int encoding, detail; // for the source's own use
    bool upright;         // held as [out, in] even where transformers transposes it
    int first_row;        // set by hr_weights_find for a slice of a stack; a source leaves it 0
} hr_stored_tensor;

// `read`, `pack` and `release_pages` are called from many threads at once.
typedef struct {
    bool (*has)(const hr_source *source, const char *name);
    // Fails, with a message for the user, if the tensor is missing or cannot be read.
    bool (*get)(hr_source *source, const char *name, hr_stored_tensor *tensor, hr_error *err);
    // Widens `count` values of a row, from column `first`.
    void (*read)(const hr_stored_tensor *tensor, int row, int first, int count, float *out);
    // Fills a zeroed panel of tensor->type with `count` rows, 1 to HR_PANEL, without rounding.
    // False if the tensor must go through `read` instead. May be NULL.
    bool (*pack)(const hr_stored_tensor *tensor, int first_row, int count, void *panel);
    // Keeps what was read so far from adding to this process's memory.
    void (*release_pages)(const hr_source *source);
    void (*close)(hr_source *source);
} hr_source_kind;

// The first member of each kind's own struct.
struct hr_source {
    const hr_source_kind *kind;
    const char *name; // for messages
};

static inline void hr_stored_tensor_read(const hr_stored_tensor *tensor, int row, int first,
                                         int count, float *out) {
    tensor->source->kind->read(tensor, tensor->first_row + row, first, count, out);
}

#endif
