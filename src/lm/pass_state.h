// What the files of the pass share.
#ifndef HR_LM_PASS_STATE_H
#define HR_LM_PASS_STATE_H

#include "lm/pass.h"
#include "nn/heads.h"
#include "nn/residual.h"

// What a layer's backward pass needs of its forward pass. The outputs of norms, of the rotation
// and of the nonlinearity are cheap to compute again, and are not kept.
typedef struct {
    hr_view input, qkv, attended, middle, expanded, output;
    hr_view low_rank[HR_PROJECTIONS];
    // What attention and the MLP give, unless they simply add it to the stream.
    hr_view attention_branch, mlp_branch;
    hr_experts_state experts;
    // In a pipeline: the stream with the dense block's output, and what the experts read and give.
    hr_view after_dense, experts_in, experts_out;
} hr_layer_state;

// The most rows for which a pipeline runs its independent stages as one job. With more, the jobs
// are so long that the waits between them do not count.
enum { HR_FUSED_ROWS = 32 };

typedef struct {
    bool serial; // by HEADRACE_SCHEDULE
    hr_view dense_out, dense_normed;
    hr_quantized quantized[HR_GUEST_LINEARS];
    // The gradients of the latest layers' outputs, and those that dense blocks owe to earlier
    // inputs.
    hr_view d_outputs[HR_MAX_DELAY + 1], d_owed[HR_MAX_DELAY];
} hr_pipeline_state;

struct hr_pass {
    const hr_model *model;
    const hr_adapter *adapter;
    float *gradient;
    hr_pass_plan plan;
    hr_workers workers;
    const hr_batch *batch;
    hr_arena arena;
    size_t layers_start, layers_end; // in the arena

    hr_layer_state *layers; // they share buffers, as far as the mode allows
    hr_view normed, queries, activated, angles, local_angles, head_input, logits;
    hr_experts_scratch experts;
    hr_pipeline_state pipeline;
    hr_view guess_input; // with experts on disk
    hr_experts_state guess;
    hr_quantized quantized;
    hr_kv kv; // layer 0 of the cache, or the only layer if there is no cache
    int32_t *logit_rows;
    size_t *first_target; // of each row of logits, and one more

    // Training only.
    hr_balance_weight *balance_weight; // or NULL
    void *balance_context;
    hr_balance balance;
    hr_kv unrounded, swapped; // f32, for the backward pass
    hr_view d_stream, d_branch, d_normed, d_activated, d_attended, d_qkv, d_keys, d_values,
        d_low_rank;
};

// Some tensors, and the memory that holds them from byte `offset` of their layout on.
typedef struct {
    const hr_tensor *tensors;
    size_t offset;
    hr_stage_memory memory;
} hr_stage;

// Experts are many and few of them run, so they are looked up as they are needed.
typedef struct {
    const hr_pass *pass;
    hr_stage stage;
    int layer;
    int first; // of their tensors; HR_NO_TENSOR in a dense layer
    hr_linear router;
} hr_expert_blocks;

typedef struct {
    hr_norm attention_norm, mlp_norm, experts_norm, query_norm, key_norm;
    hr_norm attention_post_norm, mlp_post_norm;
    hr_linear projections[HR_PROJECTIONS];
    hr_expert_blocks experts;
} hr_layer_blocks;

typedef struct {
    hr_matrix embedding, positions;
    hr_norm norm;
    hr_linear head;
} hr_outer_blocks;

// Moves the kept activations together for a batch of this size. Their hundreds of buffers would
// otherwise each leave most of a huge page touched but unused.
void hr_pass_fit_layers(hr_pass *pass, int rows);

hr_layer_blocks hr_pass_acquire_layer(const hr_pass *pass, int layer);
// It points into `blocks`.
hr_experts hr_pass_experts(const hr_expert_blocks *blocks);
hr_outer_blocks hr_pass_acquire_outer(const hr_pass *pass);
void hr_pass_release(const hr_pass *pass, int stage, bool gradient_ready);

#endif
