#include "task/agent/critic.h"

bool hr_critic_open(hr_critic *critic, hr_trainee *trainee, hr_error *err) {
    hr_weights *policy = hr_trainee_parameters(trainee), *all = &critic->parameters;
    *critic = (hr_critic){.policy = policy};
    for (size_t i = 0; i < policy->count; i++) {
        all->size = policy->tensors[i].offset;
        hr_weights_add(all, policy->tensors[i], "%s", policy->tensors[i].name);
    }
    all->size = policy->size;
    hr_tensor weight = {.type = HR_F32, .cols = trainee->model->config.hidden};
    critic->weight = hr_weights_add(all, weight, "value_head.weight");
    critic->bias = hr_weights_add(all, (hr_tensor){.type = HR_F32, .cols = 1}, "value_head.bias");
    if (hr_trainee_extend(trainee, all))
        critic->shards = &trainee->shards;
    return !all->failed || hr_no_memory(err);
}

// The second copy is gone before the optimizer asks for its memory, which is larger.
bool hr_critic_load(hr_critic *critic, hr_error *err) {
    if (critic->shards)
        return true;
    if (!hr_weights_allocate(&critic->parameters, err))
        return false;
    memcpy(critic->parameters.data, critic->policy->data, critic->policy->size);
    hr_arena_free(&critic->policy->arena);
    critic->policy->data = critic->parameters.data;
    return true;
}

void hr_critic_close(hr_critic *critic) {
    hr_weights_free(&critic->parameters);
}

static hr_vector vector_at(const hr_critic *critic, int index, hr_stage_memory head) {
    size_t offset = critic->parameters.tensors[index].offset - critic->policy->size;
    return (hr_vector){(const float *)(head.weights + offset), (float *)(head.gradient + offset)};
}

hr_value_head hr_critic_head(const hr_critic *critic, float *gradient) {
    size_t start = critic->policy->size;
    uint8_t *sums = (uint8_t *)gradient;
    hr_stage_memory head = critic->shards
                               ? hr_shards_extra(critic->shards)
                               : (hr_stage_memory){critic->parameters.data + start, sums + start};
    return (hr_value_head){vector_at(critic, critic->weight, head),
                           vector_at(critic, critic->bias, head)};
}
