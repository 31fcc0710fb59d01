// A mixture of experts. A router chooses a few gated feed-forward blocks for each row, and
//   out = residual + scale * the sum over them of share * down(f(gate(in)) * up(in)).
// Rows are sorted by expert, so each chosen expert is read once and the others not at all.
#ifndef HR_NN_EXPERTS_H
#define HR_NN_EXPERTS_H

#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/weights.h"

// An expert's tensors, in the order in which they lie.
enum { HR_EXPERT_GATE, HR_EXPERT_UP, HR_EXPERT_DOWN, HR_EXPERT_TENSORS };

typedef struct {
    int count, chosen, ffn;
    bool normalized; // the shares of the chosen add up to 1; otherwise those of all do
} hr_mixture;

typedef struct {
    hr_mixture mixture;
    hr_nonlinearity function;
    float scale;
    hr_matrix router;
    const hr_tensor *tensors; // HR_EXPERT_TENSORS for each expert
    const uint8_t *weights;   // their layout, from byte `offset` on
    size_t offset;
} hr_experts;

typedef struct {
    int32_t expert;
    int32_t slot; // among the rows sorted by expert
    float share;
} hr_route;

typedef struct {
    hr_view scores;          // [rows, count]
    hr_route *routes;        // [rows, chosen], best first
    int32_t *ends;           // of each expert's slots
    hr_view inputs, outputs; // by slot: of gate and up, and then of down
    hr_quantized quantized;
    hr_linear *linears; // one of each for an expert that has rows
    hr_linear_io *ios;
} hr_experts_scratch;

hr_experts_scratch hr_experts_take(hr_arena *arena, hr_mixture mixture, int hidden, int rows);

// `out` may be `residual`.
void hr_experts_forward(hr_team *team, const hr_experts *experts, const hr_experts_scratch *scratch,
                        int rows, hr_view out, hr_view in, hr_view residual);

#endif
