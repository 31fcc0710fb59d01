// Weights in the form that the products take.
#include "go/net/prepared.h"

#include <stdlib.h>

hr_go_layer *hr_go_layers_take(hr_arena *arena, const hr_go_shape *shape, int size, bool backward) {
    hr_go_layer *layers = hr_arena_take(arena, hr_go_layer_count(shape), sizeof *layers);
    for (int i = 0; i < hr_go_layer_count(shape); i++) {
        hr_go_layer_plan plan = hr_go_layer_plan_of(shape, i);
        hr_go_layer layer = {.in = plan.in, .out = plan.out};
        bool conv = plan.kind == HR_GO_CONV;
        layer.floats = conv ? hr_conv_transformed_floats(hr_go_conv_shape(&layer, size))
                            : (size_t)hr_go_padded(plan.out) * plan.in;
        layer.weight = hr_arena_take(arena, layer.floats, sizeof(float));
        layer.bias = hr_arena_take(arena, hr_go_padded(plan.out), sizeof(float));
        if (backward && i > 0)
            layer.backward =
                hr_arena_take(arena, conv ? layer.floats : (size_t)hr_go_padded(plan.in) * plan.out,
                              sizeof(float));
        if (layers)
            layers[i] = layer;
    }
    return layers;
}

static void transpose(float *out, const hr_tensor *matrix, const float *values) {
    hr_tensor turned = {.rows = matrix->cols, .cols = matrix->rows};
    for (int row = 0; row < matrix->rows; row++) {
        const float *in = values + hr_go_place(matrix, row, 0);
        for (int first = 0; first < matrix->cols; first += HR_PANEL) {
            float *run = out + hr_go_place(&turned, first, row);
            for (int i = 0; i < hr_min(HR_PANEL, matrix->cols - first); i++)
                run[i] = in[(first + i) * HR_PANEL];
        }
    }
}

void hr_go_layer_update(const hr_go_layer *layers, int index, const hr_go_network *network,
                        int size, const float *values, bool backward) {
    const hr_go_layer *layer = &layers[index];
    const hr_tensor *matrix = &network->weights.tensors[2 * index];
    const float *weight = values + hr_go_place(matrix, 0, 0);
    memcpy(layer->bias, values + hr_go_place(matrix + 1, 0, 0), layer->out * sizeof(float));
    backward = backward && layer->backward;
    if (index < hr_go_conv_count(&network->shape)) {
        (layer->rounded ? hr_conv_transform_rounded
                        : hr_conv_transform)(hr_go_conv_shape(layer, size), layer->weight, weight);
        if (backward)
            hr_conv_transform_backward(hr_go_conv_shape(layer, size), layer->backward, weight);
    } else {
        memcpy(layer->weight, weight, layer->floats * sizeof(float));
        if (backward)
            transpose(layer->backward, matrix, values);
    }
}

bool hr_go_network_check_size(const hr_go_network *network, int size, hr_error *err) {
    if (size < HR_GO_MIN_SIZE || size > HR_GO_MAX_SIZE)
        return hr_reject(err, "a board of size %d is not possible; choose from %d to %d", size,
                         HR_GO_MIN_SIZE, HR_GO_MAX_SIZE);
    int own = network->shape.size;
    return network->shape.architecture == HR_GO_FAST || size == own ||
           hr_reject(err,
                     "this `zero` network plays only on %dx%d, not on %dx%d; a `fast` one plays "
                     "on any size",
                     own, own, size, size);
}

size_t hr_go_prepared_bytes(const hr_go_network *network, int size) {
    hr_arena arena = {0};
    hr_go_layers_take(&arena, &network->shape, size, false);
    return arena.used;
}

bool hr_go_prepared_open(hr_go_prepared **out, const hr_go_network *network, int size,
                         hr_error *err) {
    *out = NULL;
    if (!hr_go_network_check_size(network, size, err))
        return false;
    hr_go_prepared *prepared = calloc(1, sizeof *prepared);
    if (!prepared)
        return hr_no_memory(err);
    *prepared = (hr_go_prepared){.network = network, .size = size};
    prepared->arena.used = hr_go_prepared_bytes(network, size);
    if (!hr_arena_allocate(&prepared->arena, err)) {
        free(prepared);
        return false;
    }
    prepared->layers = hr_go_layers_take(&prepared->arena, &network->shape, size, false);
    *out = prepared;
    return true;
}

void hr_go_prepared_close(hr_go_prepared *prepared) {
    if (prepared)
        hr_arena_free(&prepared->arena);
    free(prepared);
}

static void update(hr_go_prepared *prepared, const float *values, bool rounded) {
    for (int i = 0; i < hr_go_layer_count(&prepared->network->shape); i++) {
        prepared->layers[i].rounded = rounded;
        hr_go_layer_update(prepared->layers, i, prepared->network, prepared->size, values, false);
    }
}

void hr_go_prepared_update(hr_go_prepared *prepared, const float *values) {
    update(prepared, values, true);
}

void hr_go_prepared_update_exactly(hr_go_prepared *prepared, const float *values) {
    update(prepared, values, false);
}
