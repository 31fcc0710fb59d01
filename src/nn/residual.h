// How a block's output joins the stream, in the families that do more than add it:
//   out = stream + scale * norm(branch)
#ifndef HR_NN_RESIDUAL_H
#define HR_NN_RESIDUAL_H

#include "nn/norm.h"

typedef struct {
    hr_norm norm; // unused without a weight
    float scale;
    int rows, width;
    hr_view branch;
} hr_residual;

// `out` may be `stream`.
void hr_residual_forward(hr_team *team, const hr_residual *residual, hr_view out, hr_view stream,
                         hr_view scratch);
// The stream's own gradient is d_out.
void hr_residual_backward(hr_team *team, const hr_residual *residual, hr_view d_branch,
                          hr_view d_out);

#endif
