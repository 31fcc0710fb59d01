// A model whose weights are split over the ranks. A pass gets them a layer at a time, while the
// next layer is gathered and the last one's gradient is added to the ranks' shares. All ranks must
// go through the same layers in the same order.
//
// What lies outside the layers is used all through a batch and differently by each rank, so every
// rank has it whole, with its gradient.
#ifndef HR_TASK_COMMON_SHARDS_H
#define HR_TASK_COMMON_SHARDS_H

#include "comm/stripes.h"
#include "lm/pass.h"

// Room for a stretch of the weights.
typedef struct {
    hr_cover cover;
    uint8_t *weights, *gradient;
    int layer;      // that it holds, or -1
    hr_ticket busy; // the last operation on it
} hr_shard_slot;

// Start from {0}.
typedef struct {
    const hr_model *model; // NULL unless it is split
    hr_weights *layout;    // its data is this rank's share
    hr_stripes stripes;
    bool trains;
    float *gradient; // this rank's share
    hr_shard_slot outer, extra, layers[2];
    int last_layer; // that was acquired
    uint8_t *scratch;
    hr_arena arena;
} hr_shards;

// `layout` is the model's weights, or those with extra tensors after them. Returns the memory that
// it needs. It may be planned again until it is loaded.
size_t hr_shards_plan(hr_shards *shards, hr_comm *comm, const hr_model *model, hr_weights *layout,
                      bool trains);
// In place of hr_model_load. The extra tensors start at zero.
bool hr_shards_load(hr_shards *shards, hr_team *team, hr_error *err);
void hr_shards_close(hr_shards *shards);

// For weights that train, whenever they have changed.
void hr_shards_begin_step(hr_shards *shards, float *gradient);
hr_stage_memory hr_shards_acquire(hr_shards *shards, int stage);
// The memory of the extra tensors, from the first one's start.
hr_stage_memory hr_shards_extra(hr_shards *shards);
// For a layer after each batch, and for HR_OUTER_STAGE after the step's last.
void hr_shards_add_gradient(hr_shards *shards, int stage);

#endif
