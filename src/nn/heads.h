// Between the QKV projection and attention: a norm on each query and key head and the rotary
// position embedding, where the model has them, and storing the keys and values.
#ifndef HR_NN_HEADS_H
#define HR_NN_HEADS_H

#include "nn/attention.h"
#include "nn/norm.h"

// angles[rows, head_dim]: the cosines, then the sines, of position times each frequency.
void hr_rotary_angles(hr_team *team, int rows, hr_view angles, const int32_t *positions,
                      const float *frequencies, int head_dim);

typedef struct {
    hr_head_shape shape;
    int rows;
    hr_view qkv; // queries at column 0
    int key_column, value_column;
    hr_norm query_norm, key_norm; // unused without a weight
    hr_view angles;               // {0} without rotation
    const int32_t *slots;
} hr_heads;

// `swapped` may be NULL.
void hr_heads_forward(hr_team *team, const hr_heads *heads, hr_view queries, const hr_kv *kv,
                      const hr_kv *swapped);
// d_qkv holds the gradient of the queries on entry, and that of the whole projection after.
void hr_heads_backward(hr_team *team, const hr_heads *heads, hr_view d_qkv, hr_view d_keys,
                       hr_view d_values);

#endif
