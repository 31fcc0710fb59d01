// The groups of one step, as sequences with their advantages and their shares of the loss.
#include "task/agent/policy_state.h"

#include "task/agent/advantage.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool hr_policy_open(hr_policy **out, const hr_method *method, hr_trainee *trainee,
                    const hr_critic *critic, hr_error *err) {
    *out = malloc(sizeof **out);
    if (!*out)
        return hr_no_memory(err);
    **out = (hr_policy){.method = method, .trainee = trainee, .critic = critic};
    return true;
}

void hr_policy_close(hr_policy *policy) {
    if (!policy)
        return;
    free(policy->sequences);
    free(policy->lessons);
    free(policy->strands);
    free(policy->notes);
    free(policy->scratch);
    free(policy->ratios);
    free(policy);
}

// To the lesson that is being added. False if the model cannot have played it.
static bool add_sequence(hr_policy *policy, const hr_episode_group *group, const hr_trace *trace) {
    const hr_lm_config *config = &policy->trainee->model->config;
    hr_policy_stats *step = &policy->step;
    size_t index = policy->sequence_count++;
    policy->strands[index] = (strand){
        .trace = trace, .lesson = (size_t)step->episodes, .first_note = (size_t)step->tokens};
    policy->sequences[index] = (hr_packed_sequence){.tokens = trace->tokens,
                                                    .mask = trace->mask,
                                                    .length = (int)trace->length,
                                                    .temperature = (float)group->temperature,
                                                    .group = group->id,
                                                    .index = (int32_t)index};
    bool fits = trace->length <= (size_t)config->context;
    for (size_t i = 0; i < trace->length; i++) {
        fits &= trace->tokens[i] < config->vocab;
        policy->lessons[step->episodes].trained_tokens += i > 0 && trace->mask[i];
    }
    step->tokens += (int64_t)trace->length;
    return fits;
}

static bool add_episode(hr_policy *policy, const hr_episode_group *group, const hr_episode *episode,
                        hr_baseline baseline, hr_error *err) {
    hr_policy_stats *step = &policy->step;
    size_t needed = policy->sequence_count + 1 + episode->branch_count;
    if (!hr_grow(&policy->sequences, &policy->sequence_capacity, needed,
                 sizeof *policy->sequences) ||
        !hr_grow(&policy->strands, &policy->strand_capacity, needed, sizeof *policy->strands))
        return hr_no_memory(err);
    double reward = hr_shaped_reward(policy->method, episode);
    lesson *added = &policy->lessons[step->episodes];
    *added = (lesson){.reward = reward, .advantage = (reward - baseline.mean) * baseline.scale};
    for (size_t i = 0; i <= episode->branch_count; i++)
        if (!add_sequence(policy, group, hr_episode_trace(episode, i)))
            return hr_fail(err, "episode %" PRId64 " was played by another model", episode->id);
    step->episodes++;
    step->trained_tokens += added->trained_tokens;
    step->reward += episode->reward;
    step->penalty += episode->reward - reward;
    return true;
}

static bool add_group(hr_policy *policy, const hr_episode_group *group, hr_error *err) {
    size_t needed = (size_t)policy->step.episodes + group->count;
    if (!hr_grow(&policy->lessons, &policy->lesson_capacity, needed, sizeof *policy->lessons))
        return hr_no_memory(err);
    hr_baseline baseline = hr_group_baseline(policy->method, group);
    for (size_t i = 0; i < group->count; i++)
        if (!group->episodes[i].failed &&
            !add_episode(policy, group, &group->episodes[i], baseline, err))
            return false;
    return true;
}

bool hr_policy_take(hr_policy *policy, const hr_episode_group *groups, size_t count,
                    hr_error *err) {
    hr_policy_stats *step = &policy->step;
    *step = (hr_policy_stats){0};
    policy->update = 0;
    policy->sequence_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!add_group(policy, &groups[i], err))
            return false;
    step->reward /= fmax((double)step->episodes, 1);
    step->penalty /= fmax((double)step->episodes, 1);
    return (hr_grow(&policy->notes, &policy->note_capacity, (size_t)step->tokens,
                    sizeof *policy->notes) &&
            hr_grow(&policy->scratch, &policy->scratch_capacity, (size_t)step->trained_tokens,
                    sizeof *policy->scratch)) ||
           hr_no_memory(err);
}

double hr_policy_share(const hr_policy *policy, const hr_target *target) {
    const hr_method *method = policy->method;
    double episodes = (double)policy->step.episodes;
    if (method->average == HR_OVER_EPISODES)
        return 1 / (episodes * (double)lesson_of(policy, target)->trained_tokens);
    if (method->average == HR_OVER_MAX_LENGTH)
        return 1 / (episodes * fmin((double)method->max_length,
                                    (double)(method->max_turns * method->max_tokens)));
    return 1 / (double)policy->step.trained_tokens;
}

hr_packed_sequence *hr_policy_sequences(hr_policy *policy, size_t *count) {
    *count = policy->sequence_count;
    return policy->sequences;
}

hr_target_terms hr_policy_terms(const hr_policy *policy, const hr_target *target) {
    const strand *sequence = &policy->strands[target->sequence];
    const lesson *episode = lesson_of(policy, target);
    return (hr_target_terms){(int32_t)sequence->lesson, (float)episode->advantage,
                             sequence->trace->logprobs[target->position],
                             (float)hr_policy_share(policy, target),
                             1 / (float)episode->trained_tokens};
}

bool hr_policy_report_step(const hr_policy *policy, int64_t rows, json_t *metrics, hr_error *err) {
    const hr_policy_stats *step = &policy->step;
    json_t *figures = json_pack(
        "{so so so so* sI sI sI}", "batch_reward", hr_json_float((float)step->reward),
        "episode_length", hr_json_float((float)step->tokens / (float)step->episodes),
        "sampled_length", hr_json_float((float)step->trained_tokens / (float)step->episodes),
        "overlong_penalty",
        policy->method->overlong_penalty > 0 ? hr_json_float((float)step->penalty) : NULL, "tokens",
        (json_int_t)step->tokens, "trained_tokens", (json_int_t)step->trained_tokens,
        "computed_tokens", (json_int_t)rows);
    return json_object_update_new(metrics, figures) == 0 || hr_no_memory(err);
}
