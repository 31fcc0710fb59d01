// Causal attention over a ragged batch of rows.
//
// Keys and values sit in numbered slots, and a row's context is a list of runs of slots. That one
// form covers a paged cache and a packed batch whose episodes branch from shared prefixes.
// Sums go by position, so a result does not depend on how the context is cut into runs.
#ifndef HR_NN_ATTENTION_H
#define HR_NN_ATTENTION_H

#include "nn/view.h"

enum { HR_MAX_HEAD_DIM = 512, HR_QUERY_ROWS = 24 };

typedef struct {
    int heads, kv_heads, head_dim;
} hr_head_shape;

// One layer's keys and values. For each head, a page holds its keys as panels, [slots / 16]
// [head_dim][16], and then its values, [slots][head_dim padded].
typedef struct {
    hr_type type; // f32 or f16
    int head_dim, page_slots;
    size_t page_stride; // in bytes, so that the layers can share pages
    uint8_t *data;
} hr_kv;

// What one layer takes of a page. `page_slots` is a multiple of the panel.
size_t hr_kv_page_bytes(hr_type type, hr_head_shape shape, int page_slots);
void hr_kv_store(const hr_kv *kv, int slot, int head, const float *key, const float *value);

// Slots in a row within one page, which hold positions in a row.
typedef struct {
    int32_t slot, position, length;
} hr_key_run;

// Up to HR_QUERY_ROWS rows at positions in a row. Their runs start at position 0, and may go on
// past the last of them.
typedef struct {
    int32_t row, count, position;
    int32_t first_run;
} hr_query_block;

typedef struct {
    hr_head_shape shape;
    const hr_query_block *blocks;
    int block_count;
    const hr_key_run *runs;
    const hr_kv *kv;
    hr_view queries; // [rows, heads * head_dim]
    float scale;     // of the scores
    int window;      // a row sees this many positions, its own included; 0 is all
} hr_attention;

// The floats of scratch that each thread needs, for contexts up to this length.
size_t hr_attention_scratch(hr_head_shape shape, int context);

// out[rows, heads * head_dim]
void hr_attention_forward(const hr_workers *workers, const hr_attention *attention, hr_view out);

// For a batch in which row i has slot i.
typedef struct {
    int rows;
    const hr_kv *swapped; // the values stored as keys, and the keys as values
    hr_view d_out, d_queries;
    // [rows, heads * padded head_dim]. Each query head has its own, for the caller to add up, so
    // that threads need no lock and the order is fixed.
    hr_view d_keys, d_values;
} hr_attention_gradients;

void hr_attention_backward(const hr_workers *workers, const hr_attention *attention,
                           const hr_attention_gradients *gradients);

#endif
