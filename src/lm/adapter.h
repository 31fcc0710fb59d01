// A LoRA adapter for a model's projections, with PEFT's tensor names and files.
#ifndef HR_LM_ADAPTER_H
#define HR_LM_ADAPTER_H

#include "lm/model.h"

enum { HR_MAX_RANK = 1024 };

typedef struct {
    int rank;
    double alpha;
    bool rank_stabilized; // the scale is alpha / sqrt(rank), not alpha / rank
    // Ends of module names, such as q_proj, ending in NULL. NULL itself is every projection.
    // A mixture also has `experts` and `router`, which only those words choose.
    const char *const *targets;
} hr_lora_shape;

typedef struct {
    const hr_model *model;
    hr_lora_shape shape; // without `targets`
    float scale;
    hr_weights weights; // f32
    int *down_of;       // for each of the model's tensors: its A, which B follows, or HR_NO_TENSOR
} hr_adapter;

// Lays the adapter out; hr_weights_allocate then makes it real, and all zeros.
bool hr_adapter_create(hr_adapter **out, const hr_model *model, const hr_lora_shape *shape,
                       hr_error *err);
// As PEFT starts one: A is uniform and B is zero.
void hr_adapter_randomize(hr_adapter *adapter, uint64_t seed);
void hr_adapter_close(hr_adapter *adapter);

// The names that choose its projections, as a new JSON array.
json_t *hr_adapter_targets(const hr_adapter *adapter);

// From a PEFT folder.
bool hr_adapter_load(hr_adapter **out, const hr_model *model, const char *folder, hr_team *team,
                     hr_error *err);
// Fails for an adapter that hr_adapter_save would refuse.
bool hr_adapter_check_peft(const hr_adapter *adapter, hr_error *err);
bool hr_adapter_save(const hr_adapter *adapter, const char *base_name, hr_type type,
                     const char *folder, hr_error *err);

// Adds the adapter's update to a row of one of the model's tensors. Fits hr_write_options.edit_row,
// with the adapter as its context.
void hr_adapter_merge_row(const void *context, int tensor, int row, float *values);

#endif
