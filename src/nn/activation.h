// The nonlinearity of a feed-forward block: f(in), or f(gate) * up if it is gated.
#ifndef HR_NN_ACTIVATION_H
#define HR_NN_ACTIVATION_H

#include "nn/view.h"

typedef enum { HR_SILU, HR_GELU_TANH } hr_nonlinearity;

typedef struct {
    hr_nonlinearity function;
    int width;
    int up_column; // where `up` starts in a row of the input; 0 if there is no gate
} hr_activation;

void hr_activation_forward(hr_team *team, const hr_activation *activation, int rows, hr_view out,
                           hr_view in);
// d_in may be `in`.
void hr_activation_backward(hr_team *team, const hr_activation *activation, int rows, hr_view d_in,
                            hr_view d_out, hr_view in);

#endif
