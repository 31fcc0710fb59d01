#include "go/net/layers.h"

#include "base/random.h"

#include <math.h>
#include <stdio.h>

enum { SUMMARY_WIDTH = 32, FAST_HIDDEN = 64, ZERO_HIDDEN = 256 };

#define RELU_GAIN ((float)M_SQRT2)
// An untrained network has next to no opinion, but its gradient reaches the tower.
#define OUTPUT_GAIN 0.05F
// The heads of `zero` pass through one or two ReLUs, which must not start dead.
#define NARROW_GAIN 0.5F
#define NARROW_BIAS 0.25F

static int head_count(const hr_go_shape *shape) {
    return shape->architecture == HR_GO_FAST ? HR_FAST_LAYERS : HR_ZERO_LAYERS;
}

// Every other block pools, but not the first, which knows little, nor the last, as the heads do.
int hr_go_pool_layer(const hr_go_shape *shape, int block) {
    bool pools = shape->architecture == HR_GO_FAST && block > 0 && (shape->blocks - block) % 2 == 0;
    return pools ? hr_go_conv_count(shape) + head_count(shape) + (block - 1) / 2 : 0;
}

int hr_go_layer_count(const hr_go_shape *shape) {
    int pools = shape->architecture == HR_GO_FAST ? (shape->blocks - 1) / 2 : 0;
    return hr_go_conv_count(shape) + head_count(shape) + pools;
}

static hr_go_layer_plan fast_head(int channels, int index) {
    int local = channels <= 32 ? 16 : 32;
    const hr_go_layer_plan plans[HR_FAST_LAYERS] = {
        {"summary", HR_GO_POINTWISE, channels, SUMMARY_WIDTH, RELU_GAIN, 0},
        {"hidden", HR_GO_GATHERING, 2 * SUMMARY_WIDTH, FAST_HIDDEN, RELU_GAIN, 0},
        {"globals", HR_GO_DENSE, FAST_HIDDEN, 4, OUTPUT_GAIN, 0},
        {"ownership", HR_GO_POINTWISE, SUMMARY_WIDTH, 1, OUTPUT_GAIN, 0},
        {"context", HR_GO_DENSE, 2 * SUMMARY_WIDTH, local, 0, 0},
        {"local", HR_GO_POINTWISE, channels, local, RELU_GAIN, 0},
        {"moves", HR_GO_POINTWISE, local, 2, OUTPUT_GAIN, 0},
    };
    return plans[index];
}

static hr_go_layer_plan zero_head(int channels, int points, int index) {
    const hr_go_layer_plan plans[HR_ZERO_LAYERS] = {
        {"policy_planes", HR_GO_POINTWISE, channels, 2, NARROW_GAIN, NARROW_BIAS},
        {"policy", HR_GO_GATHERING, 2 * points, points + 1, OUTPUT_GAIN, 0},
        {"value_plane", HR_GO_POINTWISE, channels, 1, NARROW_GAIN, NARROW_BIAS},
        {"hidden", HR_GO_GATHERING, points, ZERO_HIDDEN, RELU_GAIN, 0},
        {"value", HR_GO_DENSE, ZERO_HIDDEN, 1, OUTPUT_GAIN, 0},
    };
    return plans[index];
}

// As in Fixup, each block starts as the identity, and its first layer shrinks with the depth.
hr_go_layer_plan hr_go_layer_plan_of(const hr_go_shape *shape, int index) {
    int channels = shape->channels, head = index - hr_go_conv_count(shape);
    if (index == 0)
        return (hr_go_layer_plan){"stem",   HR_GO_CONV, hr_go_padded(shape->planes),
                                  channels, RELU_GAIN,  0};
    if (head >= 0 && head < head_count(shape))
        return shape->architecture == HR_GO_FAST
                   ? fast_head(channels, head)
                   : zero_head(channels, shape->size * shape->size, head);
    hr_go_layer_plan plan = {.kind = HR_GO_CONV, .in = channels, .out = channels};
    if (head < 0) {
        plan.gain = index % 2 ? RELU_GAIN / sqrtf((float)shape->blocks) : 0;
        snprintf(plan.name, sizeof plan.name, "blocks.%d.conv%d", (index - 1) / 2, 2 - index % 2);
    } else {
        plan.kind = HR_GO_GATHERING;
        plan.in = 2 * channels;
        snprintf(plan.name, sizeof plan.name, "blocks.%d.pool",
                 2 * (head - head_count(shape)) + 2 - shape->blocks % 2);
    }
    return plan;
}

static bool check_shape(const hr_go_shape *shape, hr_error *err) {
    if (shape->blocks < 1 || shape->blocks > HR_GO_MAX_BLOCKS)
        return hr_reject(err, "a network of %d blocks is not possible; choose from 1 to %d",
                         shape->blocks, HR_GO_MAX_BLOCKS);
    if (shape->channels < 1 || shape->channels > HR_GO_MAX_CHANNELS || shape->channels % HR_PANEL)
        return hr_reject(err,
                         "a network of %d channels is not possible; choose a multiple of %d, up "
                         "to %d",
                         shape->channels, HR_PANEL, HR_GO_MAX_CHANNELS);
    if (shape->size < HR_GO_MIN_SIZE || shape->size > HR_GO_MAX_SIZE)
        return hr_reject(err, "a board of size %d is not possible; choose from %d to %d",
                         shape->size, HR_GO_MIN_SIZE, HR_GO_MAX_SIZE);
    bool fast = shape->architecture == HR_GO_FAST;
    if (fast ? shape->planes != HR_FAST_PLANES
             : shape->planes != HR_ZERO_PLANES && shape->planes != HR_LEELA_PLANES)
        return hr_reject(err, "a `%s` network has %s input planes, not %d", fast ? "fast" : "zero",
                         fast ? "16" : "17 or 18", shape->planes);
    return !(fast && shape->value_for_black) ||
           hr_reject(err, "a `fast` network gives its value for the side to move, not for Black");
}

bool hr_go_network_plan(hr_go_network *network, hr_go_shape shape, hr_error *err) {
    if (!shape.planes)
        shape.planes = shape.architecture == HR_GO_FAST ? HR_FAST_PLANES : HR_ZERO_PLANES;
    *network = (hr_go_network){.shape = shape};
    if (!check_shape(&shape, err))
        return false;
    for (int i = 0; i < hr_go_layer_count(&shape); i++) {
        hr_go_layer_plan plan = hr_go_layer_plan_of(&shape, i);
        int cols = plan.kind == HR_GO_CONV ? 9 * plan.in : plan.in;
        hr_tensor weight = {.rows = plan.out, .cols = cols, .for_muon = plan.kind == HR_GO_CONV};
        hr_weights_add(&network->weights, weight, "%s.weight", plan.name);
        hr_weights_add(&network->weights, (hr_tensor){.cols = plan.out}, "%s.bias", plan.name);
    }
    return !network->weights.failed || hr_no_memory(err);
}

void hr_go_network_free(hr_go_network *network) {
    hr_weights_free(&network->weights);
}

// Of each `width` columns, the first `used` get weights. They sum to 0: no input is negative, so a
// row with another sum would start on or off for all positions alike.
static void draw_row(float *values, const hr_tensor *matrix, int row, int width, int used,
                     float gain, hr_random *random) {
    int inputs = matrix->cols / width * used;
    double reach = gain * sqrt(3.0 / inputs), sum = 0;
    for (int i = 0; i < inputs; i++)
        sum += values[hr_go_place(matrix, row, i / used * width + i % used)] =
            (float)((2 * hr_random_uniform(random) - 1) * reach);
    for (int i = 0; i < inputs; i++)
        values[hr_go_place(matrix, row, i / used * width + i % used)] -= (float)(sum / inputs);
}

void hr_go_network_initialize(const hr_go_network *network, float *values, uint64_t seed) {
    const hr_go_shape *shape = &network->shape;
    memset(values, 0, network->weights.size);
    for (int i = 0; i < hr_go_layer_count(shape); i++) {
        hr_go_layer_plan plan = hr_go_layer_plan_of(shape, i);
        const hr_tensor *matrix = &network->weights.tensors[2 * i];
        hr_random random = {hr_random_key(seed, (uint64_t)i)};
        for (int row = 0; plan.gain > 0 && row < plan.out; row++) {
            draw_row(values, matrix, row, plan.in, i ? plan.in : shape->planes, plan.gain, &random);
            values[hr_go_place(matrix + 1, 0, row)] = plan.first_bias;
        }
    }
}
