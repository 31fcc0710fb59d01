// AdamW and SGD as PyTorch defines them, over a flat buffer of f32 parameters. Muon trains the
// tensors that are marked for it, and leaves the rest to AdamW.
#ifndef HR_NN_OPTIMIZER_H
#define HR_NN_OPTIMIZER_H

#include "base/memory.h"
#include "base/pool.h"
#include "nn/weights.h"

typedef enum { HR_ADAMW, HR_SGD, HR_MUON } hr_optimizer_kind;

typedef struct {
    hr_optimizer_kind kind;
    double beta1, beta2, epsilon; // AdamW
    double momentum;              // SGD
    double weight_decay;
    double clip; // the largest norm of the gradient; 0 is off
} hr_optimizer_settings;

// Owns the gradient and the moments.
typedef struct {
    hr_optimizer_settings settings;
    const hr_weights *layout;
    size_t count;
    float *gradient;
    float *moments[2];
    int moment_count;
    int64_t updates;
    double *chunk_squares;
    float **muon_scratch; // by tensor
    hr_arena arena;
    // For several processes that step together: from this one's sum of squares, the gradient's.
    double (*total_squares)(void *context, double own); // or NULL
    void *context;
} hr_optimizer;

// For `count` parameters. Only Muon needs their `layout`, which must outlive it.
size_t hr_optimizer_bytes(const hr_optimizer_settings *settings, const hr_weights *layout,
                          size_t count);
bool hr_optimizer_open(hr_optimizer *optimizer, const hr_optimizer_settings *settings,
                       const hr_weights *layout, size_t count, hr_error *err);
// The arrays of state that it keeps, each as long as the parameters.
int hr_optimizer_moment_count(const hr_optimizer_settings *settings);
void hr_optimizer_close(hr_optimizer *optimizer);

// Updates the parameters, zeroes the gradient, and returns the norm that it had.
// If that is not finite, the parameters and the moments are left as they were.
double hr_optimizer_step(hr_optimizer *optimizer, hr_team *team, float *parameters, double rate);

#endif
