// Projections that share an input, such as Q, K and V, run as one job. Each part computes
//   out = residual + bias + in Wᵀ + scale * (in downᵀ) upᵀ
// The LoRA term is never merged into W: a quantised W would round it away.
#ifndef HR_NN_LINEAR_H
#define HR_NN_LINEAR_H

#include "nn/matmul.h"

enum { HR_MAX_PARTS = 3 };

typedef struct {
    hr_matrix weight;
    hr_vector bias;
    hr_matrix down, up; // LoRA's A and B; `data` is NULL without them
    int column;         // where the part starts in `out`; a multiple of the panel
} hr_linear_part;

typedef struct {
    hr_linear_part parts[HR_MAX_PARTS];
    int count;
    float lora_scale;
} hr_linear;

typedef struct {
    int rows;
    hr_view in, out;
    hr_view residual;       // may be {0}, or `out` itself
    hr_view low_rank;       // [rows, hr_low_rank_width]; kept for the backward pass
    hr_quantized quantized; // scratch
} hr_linear_io;

static inline int hr_low_rank_width(int parts, int rank) {
    return parts * hr_round_up(rank, HR_PANEL);
}

void hr_linear_forward(hr_team *team, const hr_linear *linear, const hr_linear_io *io);
// Independent ones, such as the chosen experts, as one job.
void hr_linear_forward_many(hr_team *team, const hr_linear *linears, const hr_linear_io *ios,
                            int count);

typedef struct {
    int rows;
    hr_view in, low_rank; // as in the forward pass
    hr_view d_out;
    hr_view d_in;       // overwritten; {0} if nothing before this block trains
    hr_view d_low_rank; // scratch, [rows, rank]
} hr_linear_gradients;

void hr_linear_backward(const hr_workers *workers, const hr_linear *linear,
                        const hr_linear_gradients *io);

#endif
