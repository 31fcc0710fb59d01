// A few positions on their way through a network and back, on one thread.
#ifndef HR_GO_NET_FLOW_H
#define HR_GO_NET_FLOW_H

#include "go/net/blocks.h"

// For the side to move, on the board as it was given, and before any softmax or tanh.
typedef struct {
    float policy[HR_GO_MAX_MOVES], reply[HR_GO_MAX_MOVES], ownership[HR_GO_MAX_POINTS];
    float value, lead;
} hr_go_logits;

typedef struct {
    const uint16_t *turned; // where the symmetry puts each move
    bool black_to_move;     // for `zero`
    hr_go_logits logits;    // the backward pass reads their gradient here
} hr_go_slot;

// One layer's buffers. Only a gathering layer has an input of its own. A convolution has no d_out,
// and each d_out is taken before the layer's ReLU.
typedef struct {
    float *in, *out, *d_in, *d_out;
} hr_go_stage;

typedef struct {
    const hr_go_shape *shape;
    int size, points;
    uint16_t (*symmetries)[HR_GO_MAX_MOVES];
    hr_go_slot *slots;
    hr_go_stage *stages;
    float *planes, *d_trunk, *d_inner, *scratch;
} hr_go_flow;

// Lays it out for up to `boards`, as base/memory.h describes. Unless it goes backward, all blocks
// share two buffers.
hr_go_flow hr_go_flow_take(hr_arena *arena, const hr_go_shape *shape, int size, int boards,
                           bool backward);
// The least that the tower computes at about full speed.
int hr_go_flow_best_boards(const hr_go_shape *shape, int size);

void hr_go_flow_put(const hr_go_flow *flow, int board, const hr_go_input *input, int symmetry);
// Without `whole`, the reply and the ownership are left out.
void hr_go_flow_forward(const hr_go_flow *flow, const hr_go_layer *layers, int boards, bool whole);
void hr_go_flow_backward(const hr_go_flow *flow, const hr_go_layer *layers, const hr_go_layer *sums,
                         int boards);

// The heads go from the tower's output to the slots, and back to the gradient of that output.
// Their arrays start at their own first layer.
typedef struct {
    const hr_go_flow *flow;
    const hr_go_layer *layers, *sums;
    const hr_go_stage *stages;
    const float *trunk;
    int boards, rows; // a row for each point
} hr_go_heads;

void hr_go_fast_heads_forward(const hr_go_heads *heads, bool whole);
void hr_go_fast_heads_backward(const hr_go_heads *heads, float *d_trunk);
void hr_go_zero_heads_forward(const hr_go_heads *heads);
void hr_go_zero_heads_backward(const hr_go_heads *heads, float *d_trunk);

static inline void hr_go_head_forward(const hr_go_heads *heads, int layer, int rows,
                                      const float *in, bool relu) {
    hr_go_dense_forward(&heads->layers[layer], rows, heads->stages[layer].out, in, relu);
}

// `relu` is as it was going forward.
static inline void hr_go_head_backward(const hr_go_heads *heads, int layer, int rows, float *d_in,
                                       const float *in, bool relu, bool accumulate) {
    const hr_go_stage *stage = &heads->stages[layer];
    if (relu)
        hr_go_relu_backward(stage->d_out, stage->out,
                            (size_t)rows * hr_go_padded(heads->layers[layer].out));
    hr_go_dense_backward(&heads->layers[layer], &heads->sums[layer], rows, d_in, stage->d_out, in,
                         accumulate);
}

#endif
