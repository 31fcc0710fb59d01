// Muon: a matrix moves along its momentum with all singular values brought near 1, so that rare
// directions learn as fast as common ones.
#ifndef HR_NN_MUON_H
#define HR_NN_MUON_H

#include "nn/weights.h"

// All three are tiles, as the tensor is.
typedef struct {
    const hr_tensor *tensor; // f32, with a multiple of HR_PANEL rows
    float *values, *momentum;
    const float *gradient;
    float gradient_scale, rate, weight_decay;
} hr_muon_update;

size_t hr_muon_scratch_floats(const hr_tensor *tensor);
void hr_muon_apply(const hr_muon_update *update, float *scratch);

#endif
