// The hooks through which a trainee's passes meet the other ranks.
#include "task/common/trainee.h"

static void release(void *context, int stage) {
    (void)context, (void)stage;
}

static hr_stage_memory acquire(void *context, int stage) {
    hr_trainee *trainee = context;
    if (trainee->shards.model)
        return hr_shards_acquire(&trainee->shards, stage);
    size_t offset = stage == HR_OUTER_STAGE ? 0 : trainee->model->layers[stage].offset;
    return (hr_stage_memory){trainee->model->weights.data + offset,
                             trainee->adapter ? NULL : (uint8_t *)trainee->gradient + offset};
}

// Where the parameters of this layer and the later ones begin.
static size_t parameter_offset(const hr_trainee *trainee, int layer) {
    const hr_adapter *adapter = trainee->adapter;
    const hr_layer *modules = &trainee->model->layers[layer];
    if (!adapter)
        return modules->offset;
    const hr_weights *base = &trainee->model->weights;
    size_t first = adapter->weights.size;
    for (size_t i = base->count; i-- > 0 && base->tensors[i].offset >= modules->offset;)
        if (adapter->down_of[i] != HR_NO_TENSOR &&
            adapter->weights.tensors[adapter->down_of[i]].offset < first)
            first = adapter->weights.tensors[adapter->down_of[i]].offset;
    return first;
}

// A shared block's gradient is whole only after the first layer that has it.
static void gradient_ready(void *context, int stage) {
    hr_trainee *trainee = context;
    bool is_last_batch = trainee->deal.left == 0;
    if (trainee->shards.trains) {
        if (stage != HR_OUTER_STAGE || is_last_batch)
            hr_shards_add_gradient(&trainee->shards, stage);
    } else if (is_last_batch && stage < trainee->model->config.blocks) {
        hr_comm_sum_from(
            trainee->deal.comm,
            stage == HR_OUTER_STAGE ? 0 : parameter_offset(trainee, stage) / sizeof(float));
    }
}

static hr_stage_memory acquire_frozen(void *context, int stage) {
    return hr_shards_acquire(context, stage);
}

void hr_trainee_set_hooks(hr_trainee *trainee) {
    hr_frozen *frozen = &trainee->frozen;
    hr_shards *shards = frozen->model == trainee->model ? &trainee->shards : &frozen->shards;
    trainee->hooks = (hr_weight_hooks){acquire, release, gradient_ready, trainee};
    frozen->hooks = (hr_weight_hooks){acquire_frozen, release, NULL, shards};
}
