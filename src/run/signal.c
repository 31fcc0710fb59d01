#include "run/signal.h"

#include <inttypes.h>
#include <stdio.h>

static const double mastered_share = 0.9;

// Without verdicts on success, rewards are judged against the range that the run has seen, or
// against 0 to 1 if it has seen one value only. An episode that failed is no success.
static bool looks_mastered(const hr_run_config *config, const hr_store_summary *summary) {
    const hr_group_sums *streak = &summary->streak;
    bool ranged = summary->highest_mean > summary->lowest_mean;
    double low = ranged ? summary->lowest_mean : 0, high = ranged ? summary->highest_mean : 1;
    double successes = streak->judged > 0
                           ? (double)streak->successes
                           : (streak->reward_sum - low * (double)streak->scored) / (high - low);
    return successes >=
           mastered_share * (double)(streak->groups * config->task->group_size(config));
}

hr_signal hr_signal_judge(const hr_run_config *config, const hr_store_summary *summary,
                          char *reason, size_t room) {
    const hr_group_sums *streak = &summary->streak;
    // Groups that failed altogether say nothing about the task, and the actor deals with them.
    if (streak->groups < config->patience || streak->scored < config->patience)
        return HR_SIGNAL_LEFT;
    bool mastered = looks_mastered(config, summary);
    snprintf(reason, room,
             "the task is %s: in each of the last %" PRId64 " groups, all rewards were equal (%.3g "
             "on average)%s",
             mastered ? "mastered" : "too hard", streak->groups,
             streak->reward_sum / (double)streak->scored,
             mastered ? ""
                      : "; give partial rewards or easier tasks, or raise rollout.group_size, "
                        "rollout.max_tokens or learn.patience");
    return mastered ? HR_SIGNAL_MASTERED : HR_SIGNAL_TOO_HARD;
}
