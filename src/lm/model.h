// A language model's weights. Opening lays them out, so that memory can be planned; loading fills
// them. Any number of passes may read a loaded model at once.
#ifndef HR_LM_MODEL_H
#define HR_LM_MODEL_H

#include "lm/config.h"
#include "lm/package.h"
#include "nn/weights.h"

// Indexes into the weights, or HR_NO_TENSOR.
typedef struct {
    int weight, bias;
} hr_module;

typedef struct {
    hr_module attention_norm, mlp_norm, experts_norm, query_norm, key_norm;
    hr_module attention_post_norm, mlp_post_norm;
    hr_module projections[HR_PROJECTIONS][HR_MAX_PARTS];
    // A sparse layer has these, in most families in place of the two MLP projections. Its experts
    // follow one another, and end the layer.
    int router, first_expert;
    size_t offset, size; // the layer's bytes in the weights
} hr_layer;

// Where a projection's parts lie in a row of its output, the same in every layer that has it.
// `count` is 0 if none does.
typedef struct {
    int count, inputs, width;
    int rows[HR_MAX_PARTS], columns[HR_MAX_PARTS];
} hr_projection_shape;

typedef struct hr_model {
    hr_lm_config config;
    hr_package package; // {0} for a model with no file behind it
    hr_weights weights;
    hr_projection_shape shapes[HR_PROJECTIONS];
    int key_column, value_column; // in the output of HR_QKV
    int embedding, positions, head;
    hr_module final_norm;
    hr_layer *layers;     // those that share a block are equal
    uint64_t fingerprint; // of the stored weights' shapes and first values
    hr_source *source;    // the package's; NULL for a blank model
    uint64_t seed;        // of a blank model's weights
    bool writable;        // set before loading by a caller that will change the weights
    struct hr_disk *disk; // set by lm/disk.h in place of loading, and then for one pass at a time
    struct hr_sharing *sharing; // NULL unless it was opened as shared
} hr_model;

// As a type for matrices: each keeps the one that it has in the file, so nothing is rounded.
#define HR_AS_STORED HR_TYPE_COUNT

// Embeddings and the head lose most by rounding, so they go no lower than q8.
static inline hr_type hr_table_type(hr_type type) {
    return hr_is_quantized(type) ? HR_Q8 : type;
}

// `name` is as for hr_package_open. A quantised file stays as it is, whatever `type` says.
bool hr_model_open(hr_model **out, const char *name, hr_type type, hr_error *err);
// The same for weights that never change. Callers with one name and type get one model, which the
// first of them to load it fills, and the last to close it frees. Safe from any thread.
bool hr_model_open_shared(hr_model **out, const char *name, hr_type type, hr_error *err);
// From a folder with no weights (lm/blank.h), in f32. Loading draws them at random.
bool hr_model_open_blank(hr_model **out, const char *folder, uint64_t seed, hr_error *err);
// The memory that the weights add: none if another caller has them open.
size_t hr_model_own_bytes(const hr_model *model);
// With no file behind it, for a caller that allocates and fills the weights itself.
bool hr_model_create(hr_model **out, const hr_lm_config *config, hr_type type, hr_error *err);
bool hr_model_load(hr_model *model, hr_team *team, hr_error *err);
// Gives what loading would a piece at a time, for a caller that keeps only some.
bool hr_model_stream(const hr_model *model, hr_team *team, hr_piece_fn *take, void *taker,
                     hr_error *err);
// Checks the file's weights against its checksums, if it has any. Loading does this too.
bool hr_model_verify(const hr_model *model, hr_team *team, hr_error *err);
void hr_model_close(hr_model *model);

// The narrowest among the matrices.
hr_type hr_model_type(const hr_model *model);
// f16 beside quantised weights, whose own rounding is far coarser; otherwise f32.
hr_type hr_model_cache_type(const hr_model *model);

#endif
