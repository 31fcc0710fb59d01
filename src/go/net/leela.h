// Leela Zero's weight files: a version, and then a tensor a line.
#ifndef HR_GO_NET_LEELA_H
#define HR_GO_NET_LEELA_H

#include "go/net/layers.h"

// Added to each variance.
#define HR_LEELA_EPSILON 1e-5F

// Fills a zeroed network, which the caller frees even after a failure.
bool hr_go_leela_load(hr_go_network *network, const char *path, hr_error *err);

// A convolution of either size has four lines: weights, biases, means and variances. A dense layer
// has the first two. The layers are in the order of go/net/layers.h.
static inline bool hr_leela_is_normalized(hr_go_layer_kind kind) {
    return kind == HR_GO_CONV || kind == HR_GO_POINTWISE;
}

static inline int hr_leela_taps(hr_go_layer_kind kind) {
    return kind == HR_GO_CONV ? 9 : 1;
}

// The column for a place in a row of the file, which is [in][y][x].
static inline int hr_leela_column(const hr_go_layer_plan *plan, int place) {
    int taps = hr_leela_taps(plan->kind);
    return place % taps * plan->in + place / taps;
}

#endif
