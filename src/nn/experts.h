// A mixture of experts. A router chooses a few gated feed-forward blocks for each row, and
//   out = residual + scale * the sum over them of share * down(f(gate(in)) * up(in)).
// Rows are sorted by expert, so each chosen expert is read once and the others not at all. Every
// sum over experts is in the order of their numbers, which neither rows nor threads can change.
#ifndef HR_NN_EXPERTS_H
#define HR_NN_EXPERTS_H

#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/router.h"
#include "nn/weights.h"

// An expert's tensors, in the order in which they lie.
enum { HR_EXPERT_GATE, HR_EXPERT_UP, HR_EXPERT_DOWN, HR_EXPERT_TENSORS };

typedef struct {
    hr_mixture mixture;
    hr_nonlinearity function;
    float scale;
    hr_linear router; // its lora_scale is the experts' too
    // Of tensor number `expert * HR_EXPERT_TENSORS + part`.
    hr_linear_part (*part_of)(const void *context, int tensor);
    // For experts that are not all in memory, or NULL. The first waits for the next ones, and
    // returns where they end, at most at `end`. They may be used until the second is called.
    int (*await)(const void *context, int end);
    void (*release)(const void *context);
    const void *context;
} hr_experts;

typedef struct {
    hr_mixture mixture;
    int hidden, rows, rank; // the most rows, and the most of any adapter
    bool training;
} hr_experts_plan;

// What a layer's backward pass needs of its forward pass.
typedef struct {
    hr_routing routing;
    hr_view router_low_rank;
    // By slot. Without training they hold only the experts that are running.
    hr_view expanded, low_rank_in, low_rank_out;
} hr_experts_state;

enum { HR_GUEST_LINEARS = 2 };

// Experts run in waves of a few, so that this stays small.
typedef struct {
    int wave_slots;
    bool training;
    hr_view gathered, activated;
    hr_quantized quantized;
    hr_linear *linears; // one of each for an expert that has rows, and for each guest
    hr_linear_io *ios;
    hr_view d_gathered, d_activated, d_scores, d_low_rank;
    float *d_log_shares; // by slot
} hr_experts_scratch;

// The rows of `gathered`, and without training of `expanded`. Between calls those two are idle.
int hr_experts_wave_slots(const hr_experts_plan *plan);
hr_experts_state hr_experts_take_state(hr_arena *arena, const hr_experts_plan *plan);
// `quantized` has room for a wave's slots, by the greater of hidden and ffn.
hr_experts_scratch hr_experts_take_scratch(hr_arena *arena, const hr_experts_plan *plan,
                                           hr_quantized quantized);

// One mixture on one batch.
typedef struct {
    const hr_experts *experts;
    const hr_experts_state *state;
    const hr_experts_scratch *scratch;
    int rows;
    hr_view in;
} hr_experts_call;

void hr_experts_route(hr_team *team, const hr_experts_call *call);
// Once they are routed. `out` may be `residual`, and that may be {0}.
void hr_experts_forward(hr_team *team, const hr_experts_call *call, hr_view out, hr_view residual);

// The same without a residual, in three steps, for a batch that is one wave. The first two return
// how many of the scratch's linears and ios they have filled in. The caller adds its guests, and
// runs them all as one job.
int hr_experts_begin(hr_team *team, const hr_experts_call *call);
int hr_experts_turn(hr_team *team, const hr_experts_call *call);
void hr_experts_end(hr_team *team, const hr_experts_call *call, hr_view out);

// Overwrites d_in, which leaves out the residual's part, and uses up the state. `slopes` is as for
// hr_router_backward.
void hr_experts_backward(const hr_workers *workers, const hr_experts_call *call, hr_view d_in,
                         hr_view d_out, const float *slopes);

#endif
