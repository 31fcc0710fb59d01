// Findings that come of comparing episodes: those of one seed, of several, and of the two splits.
#include "task/agent/trial/state.h"

#include <math.h>

static bool began(const hr_trial_episode *episode) {
    return json_array_size(episode->prompt) > 0;
}

static bool same_start(const hr_trial_episode *a, const hr_trial_episode *b) {
    return json_equal(a->prompt, b->prompt) && hr_trial_same(a->tools, b->tools);
}

static bool same_rewards(const hr_trial_episode *a, const hr_trial_episode *b) {
    return fabs(a->reward - b->reward) <= 1e-6 * fmax(1, fabs(a->reward));
}

// The ids of calls are left out, as some environments draw them at random.
static bool same_words(const json_t *a, const json_t *b) {
    return hr_trial_same(json_object_get(a, "role"), json_object_get(b, "role")) &&
           hr_trial_same(json_object_get(a, "content"), json_object_get(b, "content"));
}

typedef enum { MODEL_DIFFERS, REPLY_DIFFERS, REWARD_DIFFERS, NOTHING_DIFFERS } difference;

// What first tells apart two scored episodes with the same start.
static difference compare(const hr_trial_episode *a, const hr_trial_episode *b) {
    if (a->error || b->error || a->cut_turns != b->cut_turns)
        return MODEL_DIFFERS;
    for (size_t i = json_array_size(a->prompt);; i++) {
        const json_t *left = json_array_get(a->messages, i),
                     *right = json_array_get(b->messages, i);
        if (!left && !right)
            return same_rewards(a, b) ? NOTHING_DIFFERS : REWARD_DIFFERS;
        if (hr_trial_wrote(a, left) && hr_trial_wrote(b, right)) {
            if (!json_equal(left, right))
                return MODEL_DIFFERS;
        } else if (!same_words(left, right)) {
            // A limit on length may have ended the one, if its tokens were others.
            return (!left && a->cut) || (!right && b->cut) ? MODEL_DIFFERS : REPLY_DIFFERS;
        }
    }
}

static void judge_pair_of_one_seed(hr_trial *trial, const hr_trial_episode *a,
                                   const hr_trial_episode *b) {
    hr_trial_label label = hr_trial_label_of(a);
    if (!same_start(a, b)) {
        hr_trial_find(trial, HR_MISTAKE, "seed_ignored",
                      "A group's episodes are compared with each other, so they need one task. "
                      "Make it from the reset's `seed` and `task` alone, as with "
                      "random.Random(seed), and keep clocks and counters out of the prompt.",
                      "Equal seeds gave different tasks: two episodes of %s began with other %s.",
                      label.text, json_equal(a->prompt, b->prompt) ? "tools" : "messages");
        return;
    }
    difference found = compare(a, b);
    if (found == REWARD_DIFFERS)
        hr_trial_find(
            trial, HR_MISTAKE, "reward_varies",
            "The model would be trained on that noise. Draw hidden state from the "
            "reset's `seed`, keep it apart for each episode, and let no chance into the "
            "reward.",
            "With the same seed, the same conversation earned %g once and %g once, in %s.",
            a->reward, b->reward, label.text);
    else if (found == REPLY_DIFFERS)
        hr_trial_find(trial, HR_ADVICE, "replies_vary",
                      "That is natural for live tools. Otherwise draw hidden state from the "
                      "reset's `seed`, and keep it apart for each episode.",
                      "With the same seed, the same turns got different replies, in %s.",
                      label.text);
}

static void judge_equal_seeds(hr_trial *trial) {
    HR_TRIAL_EACH(trial, a) {
        for (const hr_trial_episode *b = trial->episodes; b < a; b++)
            if (a->round != HR_TRIAL_EVAL && a->group == b->group && began(a) && began(b))
                judge_pair_of_one_seed(trial, b, a);
    }
}

// The training episodes of one environment.
typedef struct {
    bool several_tasks, starts_vary, hides_state, converses;
} variety;

static bool is_peer(const hr_trial_episode *episode, const hr_trial_episode *of) {
    return episode->round == HR_TRIAL_TRAIN && began(episode) &&
           hr_trial_same(episode->env, of->env);
}

static variety variety_of(const hr_trial *trial, const hr_trial_episode *first) {
    variety found = {0};
    HR_TRIAL_EACH(trial, a) {
        if (!is_peer(a, first))
            continue;
        found.converses |= a->tools || json_array_size(a->turns) > 1;
        for (const hr_trial_episode *b = trial->episodes; b < a; b++) {
            if (!is_peer(b, first) || a->group == b->group)
                continue;
            found.several_tasks |= !a->task || !json_equal(a->task, b->task);
            found.starts_vary |= !same_start(a, b);
            difference how = same_start(a, b) ? compare(a, b) : MODEL_DIFFERS;
            found.hides_state |= how == REPLY_DIFFERS;
        }
    }
    return found;
}

static void judge_variety(hr_trial *trial, const hr_trial_episode *first, variety found) {
    if (!found.several_tasks || found.starts_vary || found.hides_state)
        return;
    hr_trial_find(trial, first->task && !found.converses ? HR_MISTAKE : HR_ADVICE, "one_task",
                  first->task ? "Put the row into the prompt: it comes as the reset's `task`, and "
                                "a template reads it as {{ COLUMN }}."
                              : "Make the task from the reset's `seed`, unless what differs is "
                                "meant to be found out in later turns.",
                  "Different %s all gave the same prompt, that of %s.",
                  first->task ? "rows" : "seeds", hr_trial_label_of(first).text);
}

static void judge_held_out(hr_trial *trial, const hr_trial_episode *first) {
    size_t played = 0, seen = 0;
    HR_TRIAL_EACH(trial, held_out) {
        if (held_out->round != HR_TRIAL_EVAL || !hr_trial_same(held_out->env, first->env))
            continue;
        bool trains = false;
        HR_TRIAL_EACH(trial, other) {
            trains |= is_peer(other, first) && same_start(held_out, other);
        }
        played++;
        seen += trains;
    }
    if (seen && first->task)
        hr_trial_find(trial, HR_ADVICE, "eval_not_held_out",
                      "Success on them would measure memory. Remove the rows that repeat a prompt.",
                      "%zu of %zu held-out tasks have the prompt of a training task.", seen,
                      played);
    else if (seen && seen == played)
        hr_trial_find(trial, HR_ADVICE, "eval_not_held_out",
                      "That does no harm if there are far more tasks than a run will see. "
                      "Otherwise keep some for resets whose `split` is \"eval\".",
                      "A seed gives the same task in evaluation as in training, so none is held "
                      "out.");
}

static bool is_first_of_its_env(const hr_trial *trial, const hr_trial_episode *episode) {
    for (const hr_trial_episode *other = trial->episodes; other < episode; other++)
        if (is_peer(other, episode))
            return false;
    return is_peer(episode, episode);
}

void hr_trial_judge_tasks(hr_trial *trial) {
    judge_equal_seeds(trial);
    HR_TRIAL_EACH(trial, first) {
        if (!is_first_of_its_env(trial, first))
            continue;
        variety found = variety_of(trial, first);
        judge_variety(trial, first, found);
        if (found.starts_vary)
            judge_held_out(trial, first);
    }
}
