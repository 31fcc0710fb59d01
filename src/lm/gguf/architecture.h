// How GGUF's architectures, metadata and tensors correspond to transformers' families.
#ifndef HR_LM_GGUF_ARCHITECTURE_H
#define HR_LM_GGUF_ARCHITECTURE_H

#include "lm/config.h"
#include "lm/gguf/file.h"

#define HR_GGUF_ROPE_DIVISORS "rope_freqs.weight"

// What llama.cpp does for an architecture, whatever the metadata says.
typedef struct {
    const char *name, *model_type, *class_name;
    hr_nonlinearity nonlinearity;
    bool experts;
    // Llama's graph: it rotates neighbouring rows of a head, and takes biases and rope_freqs.
    bool as_llama;
} hr_gguf_architecture;

// Ends with one that has no name. `llama` is there twice, without experts and with them.
extern const hr_gguf_architecture hr_gguf_architectures[];

// The keys that can name a token at which generation stops.
extern const char *const hr_gguf_stop_keys[3];

// NULL if there is none for the family.
const hr_gguf_architecture *hr_gguf_architecture_of(const hr_family *family);
// Gemma's query_pre_attn_scalar, which no metadata gives.
int hr_gguf_gemma_scalar(int layers, int hidden, hr_head_shape shape);

// Where a GGUF file keeps one of a model's tensors.
typedef struct {
    char name[64];
    int expert;   // its place in a stack, or -1
    int head_dim; // of a query's or key's rows that are in Llama's order; otherwise 0
    bool plus_one;
} hr_gguf_place;

// By its name in a model's weights.
bool hr_gguf_place_find(const hr_lm_config *config, const char *name, hr_gguf_place *place);

// transformers rotates row i of a head with row i + head_dim / 2, and Llama 2i with 2i + 1.
static inline int hr_gguf_file_row(int row, int head_dim) {
    int within = head_dim ? row % head_dim : 0, half = head_dim / 2;
    return head_dim ? row - within + within % half * 2 + within / half : row;
}

static inline int hr_gguf_model_row(int row, int head_dim) {
    int within = head_dim ? row % head_dim : 0;
    return row - within + within % 2 * (head_dim / 2) + within / 2;
}

// Gives a config.json, which the caller owns even after a failure. A key that would change the
// computation and is not implemented is refused by name.
bool hr_gguf_read_config(const hr_gguf *file, json_t **config, hr_error *err);

// Adds the architecture's keys. *divided says whether the file needs HR_GGUF_ROPE_DIVISORS, which
// `divisors` then has. A mixture of experts is refused, and so is a model that llama.cpp would
// compute differently.
bool hr_gguf_write_config(json_t *metadata, const hr_lm_config *config,
                          float divisors[HR_MAX_HEAD_DIM / 2], bool *divided, hr_error *err);

#endif
