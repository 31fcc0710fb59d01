#include "task/agent/policy_state.h"

#include "task/agent/objective.h"

#include <math.h>

static token_note *note_of(const hr_policy *policy, const hr_target *target) {
    return &policy->notes[policy->strands[target->sequence].first_note + (size_t)target->position];
}

static hr_token_view view_of(const hr_policy *policy, const hr_target *target) {
    const lesson *episode = lesson_of(policy, target);
    const strand *sequence = &policy->strands[target->sequence];
    const token_note *note = note_of(policy, target);
    double now = target->logprob, old = policy->update == 0 ? now : note->old;
    return (hr_token_view){
        .now = now,
        .old = old,
        .recorded = sequence->trace->logprobs[target->position],
        .reference = policy->method->kl_coef > 0 ? note->reference : now,
        .log_ratio = policy->method->ratio == HR_EPISODE_RATIO ? episode->log_ratio : now - old,
        .advantage = sequence->estimated ? note->advantage : episode->advantage};
}

static float token_slope(const void *context, const hr_target *target) {
    const hr_policy *policy = context;
    hr_token_view token = view_of(policy, target);
    return (float)(hr_policy_objective(policy->method, &token).slope *
                   hr_policy_share(policy, target));
}

static void score_with_reference(hr_policy *policy, hr_packer *packer) {
    hr_pass *pass = policy->trainee->frozen.pass;
    hr_pass_forward(pass, &packer->batch);
    hr_pass_targets(pass, packer->targets, packer->target_count, NULL, NULL);
    for (size_t i = 0; i < packer->target_count; i++)
        note_of(policy, &packer->targets[i])->reference = packer->targets[i].logprob;
}

// After a forward pass.
static void measure_episode_ratios(hr_policy *policy, hr_packer *packer) {
    hr_pass_targets(policy->trainee->pass, packer->targets, packer->target_count, NULL, NULL);
    for (size_t i = 0; i < packer->target_count; i++) {
        const hr_target *target = &packer->targets[i];
        lesson *episode = lesson_of(policy, target);
        episode->log_ratio += ((double)target->logprob - note_of(policy, target)->old) /
                              (double)episode->trained_tokens;
    }
}

static bool needs_episode_ratios(const hr_policy *policy) {
    return policy->update > 0 && policy->method->ratio == HR_EPISODE_RATIO;
}

static bool has_branches(const hr_policy *policy) {
    return policy->sequence_count > (size_t)policy->step.episodes;
}

// A sequence lies whole in one batch, where its ratio costs only a run of the head. An episode's
// branches may lie in several, on several ranks, so they need forward passes of their own.
static bool measure_across_batches(hr_policy *policy, hr_error *err) {
    hr_packer *packer = &policy->trainee->packer;
    hr_deal *deal = &policy->trainee->deal;
    size_t episodes = (size_t)policy->step.episodes;
    if (!hr_grow(&policy->ratios, &policy->ratio_capacity, episodes, sizeof *policy->ratios))
        return hr_no_memory(err);
    bool ok = hr_deal_start(deal, packer, policy->sequences, policy->sequence_count, err);
    while (ok && deal->left > 0 && (ok = hr_deal_next(deal, packer, err))) {
        hr_pass_forward(policy->trainee->pass, &packer->batch);
        measure_episode_ratios(policy, packer);
    }
    if (!ok)
        return false;
    for (size_t i = 0; i < episodes; i++)
        policy->ratios[i] = policy->lessons[i].log_ratio;
    hr_comm_sum(deal->comm, policy->ratios, episodes);
    for (size_t i = 0; i < episodes; i++)
        policy->lessons[i].log_ratio = policy->ratios[i];
    return true;
}

// GAE from one sampled token to the next, with the episode's whole reward after the last. A value
// knows only its own sequence, so each branch is a trajectory of its own.
static void estimate_advantages(hr_policy *policy, strand *sequence) {
    const hr_method *method = policy->method;
    token_note *notes = policy->notes + sequence->first_note;
    double ahead = policy->lessons[sequence->lesson].reward, advantage = 0;
    for (size_t i = sequence->trace->length - 1; i > 0; i--) {
        if (!sequence->trace->mask[i])
            continue;
        advantage = ahead - notes[i].old_value + method->gamma * method->lambda * advantage;
        notes[i].advantage = (float)advantage;
        ahead = method->gamma * notes[i].old_value;
    }
    sequence->estimated = true;
}

static void train_values(hr_policy *policy, const hr_packer *packer, float *gradient,
                         hr_policy_stats *stats) {
    hr_pass *pass = policy->trainee->pass;
    hr_value_head head = hr_critic_head(policy->critic, gradient);
    float *values = policy->scratch, *slopes = values;
    hr_pass_values(pass, &head, packer->targets, packer->target_count, values);
    for (size_t i = 0; policy->update == 0 && i < packer->target_count; i++)
        note_of(policy, &packer->targets[i])->old_value = values[i];
    for (size_t i = 0; i < packer->target_count; i++) {
        const hr_target *target = &packer->targets[i];
        if (!policy->strands[target->sequence].estimated)
            estimate_advantages(policy, &policy->strands[target->sequence]);
        const token_note *note = note_of(policy, target);
        hr_value_loss value = hr_value_objective(policy->method, values[i], note->old_value,
                                                 (double)note->old_value + note->advantage);
        double scale = policy->method->value_coef * hr_policy_share(policy, target);
        stats->loss += scale * value.loss;
        stats->value_loss += value.loss / (double)stats->trained_tokens;
        stats->value += values[i] / (double)stats->trained_tokens;
        slopes[i] = (float)(scale * value.slope);
    }
    hr_pass_values_backward(pass, &head, packer->targets, packer->target_count, slopes);
}

static void count_token(const hr_policy *policy, const hr_target *target, double entropy,
                        hr_policy_stats *stats) {
    hr_token_view token = view_of(policy, target);
    hr_token_loss terms = hr_policy_objective(policy->method, &token);
    double count = (double)stats->trained_tokens, gap = fabs(token.old - token.recorded);
    stats->loss += terms.loss * hr_policy_share(policy, target) -
                   policy->method->entropy_coef * entropy / count;
    stats->weight += terms.weight / count;
    stats->capped += terms.capped / count;
    stats->clipped += terms.clipped / count;
    stats->kl += terms.kl / count;
    stats->entropy += entropy / count;
    stats->gap += gap / count;
    stats->largest_gap = fmax(stats->largest_gap, gap);
}

static void train_batch(hr_policy *policy, float *gradient, hr_policy_stats *stats) {
    const hr_method *method = policy->method;
    hr_packer *packer = &policy->trainee->packer;
    hr_pass *pass = policy->trainee->pass;
    if (policy->update == 0 && method->kl_coef > 0)
        score_with_reference(policy, packer);
    hr_pass_forward(pass, &packer->batch);
    if (hr_method_has_critic(method))
        train_values(policy, packer, gradient, stats);
    if (needs_episode_ratios(policy) && !has_branches(policy))
        measure_episode_ratios(policy, packer);
    hr_target_loss loss = {token_slope, policy, policy->scratch,
                           (float)(-method->entropy_coef / (double)stats->trained_tokens)};
    hr_pass_target_loss(pass, packer->targets, packer->target_count, &loss);
    hr_pass_backward(pass);
    for (size_t i = 0; i < packer->target_count; i++) {
        count_token(policy, &packer->targets[i], loss.entropies[i], stats);
        if (policy->update == 0)
            note_of(policy, &packer->targets[i])->old = packer->targets[i].logprob;
    }
    stats->rows += packer->batch.rows;
    stats->batches++;
}

static void add_other_ranks(hr_comm *comm, hr_policy_stats *stats) {
    double rows = (double)stats->rows;
    double *parts[] = {
        &stats->loss,    &stats->weight, &stats->capped, &stats->clipped,    &stats->gap,
        &stats->entropy, &stats->kl,     &stats->value,  &stats->value_loss, &rows};
    hr_comm_sum_each(comm, parts, HR_COUNT(parts));
    stats->rows = (int64_t)rows;
    stats->largest_gap = hr_comm_max(comm, stats->largest_gap);
}

static bool report(const hr_method *method, const hr_policy_stats *stats, json_t *metrics,
                   hr_error *err) {
    const struct {
        const char *name;
        double value;
        bool shown;
    } figures[] = {
        {"loss", stats->loss, true},
        {"importance_weight", stats->weight, true},
        {"capped_share", stats->capped, true},
        {"logprob_gap", stats->gap, true},
        {"logprob_gap_max", stats->largest_gap, true},
        {"clip_share", stats->clipped, true},
        {"entropy", stats->entropy, true},
        {"kl", stats->kl, method->kl_coef > 0},
        {"value", stats->value, hr_method_has_critic(method)},
        {"value_loss", stats->value_loss, hr_method_has_critic(method)},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < HR_COUNT(figures); i++)
        ok = !figures[i].shown || json_object_set_new(metrics, figures[i].name,
                                                      hr_json_float((float)figures[i].value)) == 0;
    return ok || hr_no_memory(err);
}

bool hr_policy_gradient(hr_policy *policy, float *gradient, hr_policy_stats *stats, json_t *metrics,
                        hr_error *err) {
    hr_packer *packer = &policy->trainee->packer;
    *stats = policy->step;
    for (int64_t i = 0; i < stats->episodes; i++)
        policy->lessons[i].log_ratio = 0;
    hr_pass_set_gradient(policy->trainee->pass, gradient);
    hr_trainee_begin_step(policy->trainee, (size_t)stats->trained_tokens, gradient);
    if (needs_episode_ratios(policy) && has_branches(policy) &&
        !measure_across_batches(policy, err))
        return false;
    hr_deal *deal = &policy->trainee->deal;
    bool ok = hr_deal_start(deal, packer, policy->sequences, policy->sequence_count, err);
    while (ok && deal->left > 0 && (ok = hr_deal_next(deal, packer, err)))
        train_batch(policy, gradient, stats);
    policy->update++;
    if (!ok)
        return false;
    add_other_ranks(deal->comm, stats);
    hr_trainee_end_step(policy->trainee, metrics);
    return report(policy->method, stats, metrics, err) &&
           hr_policy_report_step(policy, stats->rows, metrics, err);
}
