// The blocks of one layer, on the present batch. Each begins with its norm. In the backward pass
// each takes its output's gradient from the pass's d_stream and adds its input's to that, unless a
// parameter names another.
#ifndef HR_LM_LAYER_H
#define HR_LM_LAYER_H

#include "lm/pass_state.h"

typedef struct {
    hr_pass *pass;
    hr_team *team;
    int layer, rows;
    hr_layer_blocks blocks;
    const hr_layer_state *state;
    hr_kv kv;
    bool sliding;
} hr_layer_work;

// Acquires the layer's weights.
hr_layer_work hr_layer_begin(hr_pass *pass, int layer);

// From the layer's input to its middle.
void hr_layer_attention_forward(const hr_layer_work *work);
void hr_layer_attention_backward(const hr_layer_work *work, bool to_input);

// out = stream + the block's output. `stream` may be `out`, or {0}.
void hr_layer_dense_forward(const hr_layer_work *work, hr_view out, hr_view in, hr_view stream);
void hr_layer_dense_backward(const hr_layer_work *work, hr_view d_in, hr_view in);

// Chooses the experts for this stream, and starts to read those that are on disk.
void hr_layer_route(const hr_layer_work *work, hr_view stream);
// As for the dense block, once they are chosen.
void hr_layer_experts_forward(const hr_layer_work *work, hr_view out, hr_view stream);
void hr_layer_experts_backward(const hr_layer_work *work, hr_view d_out, hr_view stream,
                               const float *balance_slopes);

// For a caller that runs the projections itself: what lies between the two of each block.
void hr_layer_attend(const hr_layer_work *work);
void hr_layer_activate(const hr_layer_work *work);
hr_experts_call hr_layer_experts_call(const hr_layer_work *work, const hr_experts *experts);

// pipeline.c: a whole layer of that family.
void hr_pipeline_forward(const hr_layer_work *work);
void hr_pipeline_backward(const hr_layer_work *work, bool to_input, const float *balance_slopes);

#endif
