#include "task/agent/policy.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double importance_cap = 2, deviation_floor = 1e-6;

typedef struct {
    const float *recorded;
    double advantage;
} lesson;

struct hr_policy {
    hr_trainee *trainee;
    // One of each for every episode of the step.
    hr_packed_sequence *sequences;
    lesson *lessons;
    size_t count, sequence_capacity, lesson_capacity;
    int64_t trained_tokens;
};

bool hr_policy_open(hr_policy **out, hr_trainee *trainee, hr_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return hr_no_memory(err);
    (*out)->trainee = trainee;
    return true;
}

void hr_policy_close(hr_policy *policy) {
    if (!policy)
        return;
    free(policy->sequences);
    free(policy->lessons);
    free(policy);
}

// The deviation has Bessel's correction.
static void measure_rewards(const hr_episode_group *group, double *mean, double *deviation) {
    double count = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < group->count; i++) {
        count += !group->episodes[i].failed;
        sum += group->episodes[i].failed ? 0 : group->episodes[i].reward;
    }
    *mean = sum / fmax(count, 1);
    for (size_t i = 0; i < group->count; i++)
        if (!group->episodes[i].failed)
            squares += pow(group->episodes[i].reward - *mean, 2);
    *deviation = sqrt(squares / fmax(count - 1, 1));
}

static bool count_episode(const hr_policy *policy, const hr_episode *episode,
                          hr_policy_stats *stats, hr_error *err) {
    const hr_lm_config *config = &policy->trainee->model->config;
    const hr_trace *trace = &episode->trace;
    bool fits = trace->length <= (size_t)config->context;
    for (size_t i = 0; i < trace->length; i++) {
        fits &= trace->tokens[i] < config->vocab;
        stats->trained_tokens += i > 0 && trace->mask[i];
    }
    stats->episodes++;
    stats->tokens += (int64_t)trace->length;
    stats->reward_mean += episode->reward;
    stats->successes += episode->success == HR_SUCCESS_YES;
    stats->judged += episode->success != HR_SUCCESS_UNKNOWN;
    stats->cut += episode->cut;
    return fits || hr_fail(err, "episode %" PRId64 " was played by another model", episode->id);
}

static bool add_group(hr_policy *policy, const hr_episode_group *group, hr_policy_stats *stats,
                      hr_error *err) {
    size_t needed = policy->count + group->count;
    if (!hr_grow(&policy->sequences, &policy->sequence_capacity, needed,
                 sizeof *policy->sequences) ||
        !hr_grow(&policy->lessons, &policy->lesson_capacity, needed, sizeof *policy->lessons))
        return hr_no_memory(err);
    double mean, deviation;
    measure_rewards(group, &mean, &deviation);
    for (size_t i = 0; i < group->count; i++) {
        const hr_episode *episode = &group->episodes[i];
        const hr_trace *trace = &episode->trace;
        if (episode->failed)
            continue;
        if (!count_episode(policy, episode, stats, err))
            return false;
        policy->lessons[policy->count] =
            (lesson){trace->logprobs, (episode->reward - mean) / (deviation + deviation_floor)};
        policy->sequences[policy->count] = (hr_packed_sequence){
            trace->tokens, trace->mask,           (int)trace->length, (float)group->temperature,
            group->id,     (int32_t)policy->count};
        policy->count++;
    }
    return true;
}

// Unlike fmin, this lets a NaN through to the gradient, where the optimizer looks for it.
static double importance_weight(const hr_policy *policy, const hr_target *target) {
    double ratio =
        exp((double)target->logprob - policy->lessons[target->sequence].recorded[target->position]);
    return ratio > importance_cap ? importance_cap : ratio;
}

// Since r is 1, this is the token's share of the loss as well.
static float token_slope(const void *context, const hr_target *target) {
    const hr_policy *policy = context;
    return (float)(-importance_weight(policy, target) *
                   policy->lessons[target->sequence].advantage / (double)policy->trained_tokens);
}

static void train_batch(hr_policy *policy, hr_policy_stats *stats) {
    hr_packer *packer = &policy->trainee->packer;
    hr_pass_forward(policy->trainee->pass, &packer->batch);
    hr_pass_targets(policy->trainee->pass, packer->targets, packer->target_count, token_slope,
                    policy);
    hr_pass_backward(policy->trainee->pass);
    for (size_t i = 0; i < packer->target_count; i++) {
        double weight = importance_weight(policy, &packer->targets[i]);
        stats->loss += token_slope(policy, &packer->targets[i]);
        stats->weight_mean += weight / (double)policy->trained_tokens;
        stats->capped_share += (weight == importance_cap) / (double)policy->trained_tokens;
    }
    stats->rows += packer->batch.rows;
    stats->batches++;
}

bool hr_policy_gradient(hr_policy *policy, const hr_episode_group *groups, size_t count,
                        float *gradient, hr_policy_stats *stats, hr_error *err) {
    *stats = (hr_policy_stats){0};
    policy->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!add_group(policy, &groups[i], stats, err))
            return false;
    stats->reward_mean /= fmax((double)stats->episodes, 1);
    policy->trained_tokens = stats->trained_tokens;
    hr_pass_set_gradient(policy->trainee->pass, gradient);
    hr_packer_start(&policy->trainee->packer, policy->sequences, policy->count);
    bool ok;
    while ((ok = hr_packer_next(&policy->trainee->packer, err)) &&
           policy->trainee->packer.batch.rows > 0)
        train_batch(policy, stats);
    return ok;
}
