// A network as a list of layers: the tower's convolutions, the heads' layers, then those of the
// blocks that pool. Layer i has the tensors 2i, a matrix, and 2i + 1, its bias.
#ifndef HR_GO_NET_LAYERS_H
#define HR_GO_NET_LAYERS_H

#include "go/network.h"
#include "nn/conv.h"

typedef enum {
    HR_GO_CONV,      // 3x3
    HR_GO_POINTWISE, // 1x1
    HR_GO_GATHERING, // dense, on what was pooled or flattened for it
    HR_GO_DENSE,     // on the layer before it
} hr_go_layer_kind;

typedef struct {
    char name[32];
    hr_go_layer_kind kind;
    int in, out;
    float gain, first_bias; // at the start, weights deviate by gain / sqrt(inputs)
} hr_go_layer_plan;

// The heads' layers, counted from hr_go_conv_count.
enum {
    HR_FAST_SUMMARY,
    HR_FAST_HIDDEN,
    HR_FAST_GLOBALS,
    HR_FAST_OWNERSHIP,
    HR_FAST_CONTEXT,
    HR_FAST_LOCAL,
    HR_FAST_MOVES,
    HR_FAST_LAYERS
};
enum {
    HR_ZERO_POLICY_PLANES,
    HR_ZERO_POLICY,
    HR_ZERO_VALUE_PLANE,
    HR_ZERO_HIDDEN,
    HR_ZERO_VALUE,
    HR_ZERO_LAYERS
};

enum { HR_FAST_PLANES = 16, HR_ZERO_PLANES = 17, HR_LEELA_PLANES = 18 };
enum { HR_FAST_KOMI_PLANE = HR_FAST_PLANES - 1, HR_ZERO_BLACK_PLANE = 2 * HR_GO_HISTORY };
enum { HR_GO_MAX_BLOCKS = 128, HR_GO_MAX_CHANNELS = 1024 };

// The stem is layer 0, and block b has the layers 2b + 1 and 2b + 2.
static inline int hr_go_conv_count(const hr_go_shape *shape) {
    return 1 + 2 * shape->blocks;
}

int hr_go_layer_count(const hr_go_shape *shape);
hr_go_layer_plan hr_go_layer_plan_of(const hr_go_shape *shape, int index);
// 0 for a block that does not pool.
int hr_go_pool_layer(const hr_go_shape *shape, int block);

// Every row of activations is padded with zeros to this width.
static inline int hr_go_padded(int width) {
    return hr_round_up(width, HR_PANEL);
}

// The points that a lead of 1 stands for inside the network and its loss.
static inline float hr_go_lead_unit(int size) {
    return 2 * (float)size;
}

// A value's place in a buffer of the weights' layout. A bias has only row 0.
static inline size_t hr_go_place(const hr_tensor *tensor, int row, int col) {
    size_t start = tensor->offset / sizeof(float);
    return tensor->rows
               ? start + ((size_t)(row / HR_PANEL) * tensor->cols + col) * HR_PANEL + row % HR_PANEL
               : start + col;
}

// A layer's weights in the form that its products take, or the sums of their gradient.
typedef struct {
    int in, out;
    size_t floats; // of `weight`
    float *weight, *bias;
    float *backward; // NULL where nothing goes backward
    bool rounded;    // a convolution with the products of hr_conv_forward_rounded
} hr_go_layer;

// Lays out all layers, as base/memory.h describes.
hr_go_layer *hr_go_layers_take(hr_arena *arena, const hr_go_shape *shape, int size, bool backward);
void hr_go_layer_update(const hr_go_layer *layers, int index, const hr_go_network *network,
                        int size, const float *values, bool backward);

static inline hr_conv_shape hr_go_conv_shape(const hr_go_layer *layer, int size) {
    return (hr_conv_shape){size, layer->in, layer->out};
}

#endif
