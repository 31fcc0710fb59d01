#include "task/agent/advantage.h"

#include <math.h>

static const double deviation_floor = 1e-6;

// The largest share that the episode used of a limit: that on a turn, or the room after the prompt.
static double share_of_limit(const hr_method *method, const hr_trace *trace) {
    size_t prompt = 0, turn = 0, longest_turn = 0;
    while (prompt < trace->length && !trace->mask[prompt])
        prompt++;
    for (size_t i = prompt; i < trace->length; i++) {
        turn = trace->mask[i] ? turn + 1 : 0;
        longest_turn = turn > longest_turn ? turn : longest_turn;
    }
    double room = fmax(1, (double)method->max_length - (double)prompt);
    return fmax((double)longest_turn / (double)method->max_tokens,
                (double)(trace->length - prompt) / room);
}

double hr_shaped_reward(const hr_method *method, const hr_episode *episode) {
    if (method->overlong_penalty == 0)
        return episode->reward;
    double used = 0;
    for (size_t i = 0; i <= episode->branch_count; i++)
        used = fmax(used, share_of_limit(method, hr_episode_trace(episode, i)));
    double left = fmax(0, 1 - used);
    double depth = 1 - left / method->overlong_share;
    // Rounding at the very start of the stretch must not make equal rewards differ.
    return episode->reward - (depth > 1e-12 ? method->overlong_penalty * depth : 0);
}

bool hr_group_has_signal(const hr_method *method, const hr_episode_group *group) {
    double lowest = INFINITY, highest = -INFINITY;
    for (size_t i = 0; i < group->count; i++) {
        if (group->episodes[i].failed)
            continue;
        double reward = hr_shaped_reward(method, &group->episodes[i]);
        lowest = fmin(lowest, reward);
        highest = fmax(highest, reward);
    }
    return hr_method_has_critic(method) ? highest >= lowest : highest > lowest;
}

hr_baseline hr_group_baseline(const hr_method *method, const hr_episode_group *group) {
    double count = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < group->count; i++) {
        count += !group->episodes[i].failed;
        sum += group->episodes[i].failed ? 0 : hr_shaped_reward(method, &group->episodes[i]);
    }
    double mean = sum / fmax(count, 1), others = fmax(count - 1, 1);
    if (method->advantage != HR_NORMALIZED)
        return (hr_baseline){mean, method->advantage == HR_LEAVE_ONE_OUT ? count / others : 1};
    for (size_t i = 0; i < group->count; i++)
        if (!group->episodes[i].failed)
            squares += pow(hr_shaped_reward(method, &group->episodes[i]) - mean, 2);
    return (hr_baseline){mean, 1 / (sqrt(squares / others) + deviation_floor)};
}
