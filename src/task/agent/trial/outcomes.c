// Findings on how episodes ended: failures, rewards, success and limits.
#include "task/agent/trial/state.h"

#include <inttypes.h>
#include <math.h>

enum { REASONS_SHOWN = 4 };

static const double crowded_share = 0.8;

static bool is_new_reason(const hr_trial *trial, const hr_trial_episode *episode) {
    for (const hr_trial_episode *other = trial->episodes; other < episode; other++)
        if (json_equal(other->error, episode->error))
            return false;
    return true;
}

static void judge_failures(hr_trial *trial) {
    size_t failed = 0, reasons = 0;
    hr_buf list = {0};
    HR_TRIAL_EACH(trial, episode) {
        failed += episode->error != NULL;
        if (episode->error && is_new_reason(trial, episode) && reasons++ < REASONS_SHOWN)
            hr_buf_printf(&list, "\nIn %s: %.600s", hr_trial_label_of(episode).text,
                          json_string_value(episode->error));
    }
    if (failed)
        hr_trial_find(trial, HR_MISTAKE, "episodes_fail",
                      "A failed episode is not trained on. Mend the cause; if it is something that "
                      "the model wrote, answer with a message or a low reward instead.",
                      "%zu of %zu episodes failed.%s", failed, trial->count, hr_buf_text(&list));
    hr_buf_free(&list);
}

// Of the training episodes that were scored.
typedef struct {
    size_t scored, judged, successes, stopped_by_limit, turns, cut_turns, cut_as_asked;
    size_t with_signal, with_peers;
    double lowest, highest;
} tally;

static bool counts(const hr_trial_episode *episode) {
    return episode->round == HR_TRIAL_TRAIN && !episode->error;
}

static tally add_up(const hr_trial *trial) {
    tally sums = {.lowest = INFINITY, .highest = -INFINITY};
    const hr_trial_episode *previous = NULL;
    HR_TRIAL_EACH(trial, episode) {
        if (!counts(episode))
            continue;
        sums.scored++;
        sums.judged += episode->success != HR_SUCCESS_UNKNOWN;
        sums.successes += episode->success == HR_SUCCESS_YES;
        sums.stopped_by_limit += episode->reached_limit && episode->cut;
        sums.turns += (size_t)episode->turn_count;
        sums.cut_turns += (size_t)episode->cut_turns;
        sums.cut_as_asked += (size_t)episode->cut_as_asked;
        sums.with_signal += episode->group_has_signal;
        sums.with_peers += previous && previous->group == episode->group;
        sums.lowest = fmin(sums.lowest, episode->reward);
        sums.highest = fmax(sums.highest, episode->reward);
        previous = episode;
    }
    return sums;
}

static void judge_signal(hr_trial *trial, const tally *sums) {
    if (sums->with_signal || !sums->with_peers)
        return;
    const char *way_out =
        sums->successes == sums->scored
            ? "The model solves these tasks already, so give it harder ones."
            : "Read above whether good answers earn more. If none is good, put a worked example in "
              "the prompt, reward partial progress, or start with easier tasks or a larger model. "
              "A rare success may show with more --episodes.";
    if (sums->lowest == sums->highest)
        hr_trial_find(trial, HR_ADVICE, "no_signal", way_out,
                      "Every reward was %g, and a group with equal rewards teaches nothing.",
                      sums->lowest);
    else
        hr_trial_find(
            trial, HR_ADVICE, "no_signal", way_out,
            "Within each group all rewards were equal, and such a group teaches nothing.");
}

static void judge_success(hr_trial *trial, const tally *sums) {
    if (sums->judged < sums->scored)
        hr_trial_find(
            trial, HR_ADVICE, "no_success",
            "Training does without it, but `success_rate` does not. Add \"success\": true "
            "or false to each episode's last reply.",
            "%zu of %zu episodes ended without `success`.", sums->scored - sums->judged,
            sums->scored);
    HR_TRIAL_EACH(trial, good) {
        HR_TRIAL_EACH(trial, bad) {
            if (counts(good) && counts(bad) && good->group == bad->group &&
                good->success == HR_SUCCESS_YES && bad->success == HR_SUCCESS_NO &&
                bad->reward > good->reward)
                hr_trial_find(trial, HR_ADVICE, "failure_pays",
                              "Training follows the reward alone, and higher is better. Make "
                              "success worth more than all the rest.",
                              "In %s an episode without success earned %g, and one with it %g.",
                              hr_trial_label_of(good).text, bad->reward, good->reward);
        }
    }
}

static void judge_limits(hr_trial *trial, const tally *sums) {
    const hr_method *limits = &trial->method;
    bool told_of_limit = !trial->entry->env.openenv;
    bool unscored = !sums->judged && sums->lowest == 0 && sums->highest == 0;
    if (sums->stopped_by_limit == sums->scored && (limits->max_turns > 1 || unscored))
        hr_trial_find(
            trial, unscored && told_of_limit ? HR_MISTAKE : HR_ADVICE, "never_done",
            "Reply with \"done\": true when the task is over, and give the reward at the "
            "latest on a step marked `last`. If the task needs more room, raise the limit.",
            "No episode was `done` before a limit ended it (env.max_turns is %" PRId64
            ", rollout.max_length %" PRId64 ")%s.",
            limits->max_turns, limits->max_length, unscored ? ", and none was scored" : "");
    if (2 * sums->cut_turns > sums->turns && 2 * sums->cut_as_asked > sums->cut_turns)
        hr_trial_find(trial, HR_ADVICE, "turns_cut",
                      "Raise `max_tokens` in your program, or ask for shorter answers.",
                      "%zu of %zu turns were cut short by the `max_tokens` that the %s asked for.",
                      sums->cut_as_asked, sums->turns,
                      trial->entry->env.agent ? "agent" : "environment");
    else if (2 * sums->cut_turns > sums->turns)
        hr_trial_find(trial, HR_ADVICE, "turns_cut",
                      "Raise the limit, or ask for shorter answers. A model that thinks first may "
                      "take `template_args: {enable_thinking: false}`.",
                      "%zu of %zu turns were cut short (rollout.max_tokens is %" PRId64
                      ", rollout.max_length %" PRId64 ").",
                      sums->cut_turns, sums->turns, limits->max_tokens, limits->max_length);
    HR_TRIAL_EACH(trial, episode) {
        if (episode->prompt_tokens > crowded_share * (double)limits->max_length)
            hr_trial_find(
                trial, HR_ADVICE, "long_prompt", "Raise rollout.max_length, or shorten the prompt.",
                "The prompt of %s takes %d of the %" PRId64 " tokens of an episode.",
                hr_trial_label_of(episode).text, episode->prompt_tokens, limits->max_length);
    }
}

void hr_trial_judge_outcomes(hr_trial *trial) {
    judge_failures(trial);
    tally sums = add_up(trial);
    if (!sums.scored)
        return;
    judge_signal(trial, &sums);
    judge_success(trial, &sums);
    judge_limits(trial, &sums);
}
