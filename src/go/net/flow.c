// The input and the tower, which both networks share.
#include "go/net/flow.h"

enum { SYMMETRIES = 8 };

static float *take_rows(hr_arena *arena, int rows, int width) {
    return hr_arena_take(arena, (size_t)rows * hr_go_padded(width), sizeof(float));
}

static hr_go_stage take_stage(hr_arena *arena, hr_go_layer_plan plan, int boards, int points,
                              bool backward) {
    int rows = plan.kind == HR_GO_CONV || plan.kind == HR_GO_POINTWISE ? boards * points : boards;
    hr_go_stage stage = {.out = take_rows(arena, rows, plan.out)};
    if (backward && plan.kind != HR_GO_CONV)
        stage.d_out = take_rows(arena, rows, plan.out);
    if (plan.kind == HR_GO_GATHERING) {
        stage.in = take_rows(arena, rows, plan.in);
        stage.d_in = backward ? take_rows(arena, rows, plan.in) : NULL;
    }
    return stage;
}

hr_go_flow hr_go_flow_take(hr_arena *arena, const hr_go_shape *shape, int size, int boards,
                           bool backward) {
    int points = size * size, channels = shape->channels;
    hr_go_flow flow = {.shape = shape, .size = size, .points = points};
    flow.symmetries = hr_arena_take(arena, SYMMETRIES, sizeof *flow.symmetries);
    for (int symmetry = 0; flow.symmetries && symmetry < SYMMETRIES; symmetry++)
        for (int move = 0; move <= points; move++)
            flow.symmetries[symmetry][move] = (uint16_t)hr_go_transform(size, symmetry, move);
    flow.slots = hr_arena_take(arena, boards, sizeof *flow.slots);
    flow.stages = hr_arena_take(arena, hr_go_layer_count(shape), sizeof *flow.stages);
    hr_go_stage shared[2] = {0};
    for (int i = 0; i < hr_go_layer_count(shape); i++) {
        if (backward || i < 2 || i >= hr_go_conv_count(shape))
            shared[i % 2] =
                take_stage(arena, hr_go_layer_plan_of(shape, i), boards, points, backward);
        if (flow.stages)
            flow.stages[i] = shared[i % 2];
    }
    flow.planes = take_rows(arena, boards * points, shape->planes);
    if (backward) {
        flow.d_trunk = take_rows(arena, boards * points, channels);
        flow.d_inner = take_rows(arena, boards * points, channels);
    }
    size_t stem = hr_conv_scratch_floats(
        (hr_conv_shape){size, hr_go_padded(shape->planes), channels}, boards);
    size_t block = hr_conv_scratch_floats((hr_conv_shape){size, channels, channels}, boards);
    flow.scratch = hr_arena_take(arena, stem > block ? stem : block, sizeof(float));
    return flow;
}

int hr_go_flow_best_boards(const hr_go_shape *shape, int size) {
    return hr_conv_best_boards((hr_conv_shape){size, shape->channels, shape->channels});
}

static inline void expand(float *out, uint32_t bits) {
    static const float nibbles[16][4] = {
        {0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0}, {0, 0, 1, 0}, {1, 0, 1, 0},
        {0, 1, 1, 0}, {1, 1, 1, 0}, {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
        {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1},
    };
    for (int first = 0; first < HR_PANEL; first += 4)
        memcpy(out + first, nibbles[bits >> first & 15], sizeof *nibbles);
}

void hr_go_flow_put(const hr_go_flow *flow, int board, const hr_go_input *input, int symmetry) {
    const uint16_t *turned = flow->slots[board].turned = flow->symmetries[symmetry];
    flow->slots[board].black_to_move = input->flags >> HR_ZERO_BLACK_PLANE & 1;
    int points = flow->points, width = hr_go_padded(flow->shape->planes);
    float *planes = flow->planes + (size_t)board * points * width;
    float komi = input->komi / (float)flow->size;
    uint32_t flags = input->flags;
    bool fast = flow->shape->architecture == HR_GO_FAST;
    for (int point = 0; point < points; point++) {
        float *out = planes + turned[point] * width;
        uint32_t bits = input->planes[point] | flags;
        expand(out, bits);
        if (fast)
            out[HR_FAST_KOMI_PLANE] = komi;
        else
            expand(out + HR_PANEL, bits >> HR_PANEL);
    }
}

typedef struct {
    const hr_go_flow *flow;
    const hr_go_layer *layers, *sums;
    hr_go_planes planes;
} tower;

static void conv_forward(const tower *self, int index, const float *in, const float *residual) {
    const hr_go_layer *layer = &self->layers[index];
    (layer->rounded ? hr_conv_forward_rounded : hr_conv_forward)(
        hr_go_conv_shape(layer, self->flow->size), self->planes.boards,
        self->flow->stages[index].out, in, layer->weight,
        (hr_conv_finish){.bias = layer->bias, .residual = residual, .relu = true},
        self->flow->scratch);
}

// d_in gets the gradient from before the ReLU that made `in`, and is NULL for the stem.
static void conv_backward(const tower *self, int index, float *d_in, const float *d_out,
                          const float *in, bool accumulate) {
    const hr_go_layer *layer = &self->layers[index], *sums = &self->sums[index];
    hr_conv_shape shape = hr_go_conv_shape(layer, self->flow->size);
    int boards = self->planes.boards;
    hr_go_add_rows(sums->bias, d_out, boards * self->planes.points, layer->out);
    hr_conv_gradient(shape, boards, sums->weight, d_out, in, self->flow->scratch);
    if (d_in)
        hr_conv_backward(shape, boards, d_in, d_out, layer->backward,
                         (hr_conv_finish){.residual = accumulate ? d_in : NULL, .gate = in},
                         self->flow->scratch);
}

// inner = relu(conv1(in)), and out = relu(in + conv2(inner) + pool(inner)).
static void block_forward(const tower *self, int block) {
    const hr_go_stage *stages = self->flow->stages;
    const float *in = stages[2 * block].out, *inner = stages[2 * block + 1].out;
    float *out = stages[2 * block + 2].out;
    hr_go_planes planes = self->planes;
    conv_forward(self, 2 * block + 1, in, NULL);
    int pool = hr_go_pool_layer(self->flow->shape, block);
    if (pool) {
        hr_go_pool_forward(planes, stages[pool].in, inner);
        hr_go_dense_forward(&self->layers[pool], planes.boards, stages[pool].out, stages[pool].in,
                            false);
        if (out != in)
            memcpy(out, in, sizeof(float) * planes.boards * planes.points * planes.width);
        hr_go_shift_forward(planes, out, stages[pool].out, false);
    }
    conv_forward(self, 2 * block + 2, inner, pool ? out : in);
}

static void block_backward(const tower *self, int block) {
    const hr_go_stage *stages = self->flow->stages;
    const float *in = stages[2 * block].out, *inner = stages[2 * block + 1].out;
    float *d_trunk = self->flow->d_trunk, *d_inner = self->flow->d_inner;
    int pool = hr_go_pool_layer(self->flow->shape, block);
    if (pool) {
        const hr_go_stage *stage = &stages[pool];
        hr_go_shift_backward(self->planes, stage->d_out, d_trunk);
        hr_go_dense_backward(&self->layers[pool], &self->sums[pool], self->planes.boards,
                             stage->d_in, stage->d_out, stage->in, false);
        hr_go_pool_backward(self->planes, d_inner, stage->d_in, inner, stage->in);
    }
    conv_backward(self, 2 * block + 2, d_inner, d_trunk, inner, pool != 0);
    conv_backward(self, 2 * block + 1, d_trunk, d_inner, in, true);
}

static hr_go_heads heads_of(const tower *self) {
    int first = hr_go_conv_count(self->flow->shape);
    return (hr_go_heads){.flow = self->flow,
                         .layers = self->layers + first,
                         .sums = self->sums ? self->sums + first : NULL,
                         .stages = self->flow->stages + first,
                         .trunk = self->flow->stages[first - 1].out,
                         .boards = self->planes.boards,
                         .rows = self->planes.boards * self->planes.points};
}

void hr_go_flow_forward(const hr_go_flow *flow, const hr_go_layer *layers, int boards, bool whole) {
    tower self = {flow, layers, NULL, {boards, flow->points, flow->shape->channels}};
    conv_forward(&self, 0, flow->planes, NULL);
    for (int block = 0; block < flow->shape->blocks; block++)
        block_forward(&self, block);
    hr_go_heads heads = heads_of(&self);
    if (flow->shape->architecture == HR_GO_FAST)
        hr_go_fast_heads_forward(&heads, whole);
    else
        hr_go_zero_heads_forward(&heads);
}

void hr_go_flow_backward(const hr_go_flow *flow, const hr_go_layer *layers, const hr_go_layer *sums,
                         int boards) {
    tower self = {flow, layers, sums, {boards, flow->points, flow->shape->channels}};
    hr_go_heads heads = heads_of(&self);
    if (flow->shape->architecture == HR_GO_FAST)
        hr_go_fast_heads_backward(&heads, flow->d_trunk);
    else
        hr_go_zero_heads_backward(&heads, flow->d_trunk);
    hr_go_relu_backward(flow->d_trunk, heads.trunk, (size_t)heads.rows * flow->shape->channels);
    for (int block = flow->shape->blocks - 1; block >= 0; block--)
        block_backward(&self, block);
    conv_backward(&self, 0, NULL, flow->d_trunk, flow->planes, false);
}
