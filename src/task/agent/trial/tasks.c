// Findings that come of comparing episodes: those of one seed, of several, and of the two splits.
#include "task/agent/trial/state.h"

#include <math.h>

#define ONE_TASK "A group's episodes are compared with each other, so they need one task. "

static const char one_task[] =
    ONE_TASK "Make it from the reset's `seed` and `task` alone, as with random.Random(seed), and "
             "keep clocks and counters out of the prompt.";
// A class is not given the seed.
static const char one_task_in_python[] =
    ONE_TASK "In `reset`, use only the row and the functions of the modules random and "
             "numpy.random, which are seeded: no generator of your own, clock or counter.";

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
        if (!left && !right && !hr_trial_same(a->branches, b->branches))
            return MODEL_DIFFERS;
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
                      trial->entry->env.python ? one_task_in_python : one_task,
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

// Of the training episodes.
typedef struct {
    const hr_trial_episode *sample;
    bool several_tasks, starts_vary, hides_state, converses;
} variety;

static bool trains(const hr_trial_episode *episode) {
    return episode->round == HR_TRIAL_TRAIN && began(episode);
}

static variety variety_of(const hr_trial *trial) {
    variety found = {0};
    HR_TRIAL_EACH(trial, a) {
        if (!trains(a))
            continue;
        found.sample = a;
        found.converses |= a->tools || a->turn_count > 1;
        for (const hr_trial_episode *b = trial->episodes; b < a; b++) {
            if (!trains(b) || a->group == b->group)
                continue;
            found.several_tasks |= !a->task || !json_equal(a->task, b->task);
            found.starts_vary |= !same_start(a, b);
            difference how = same_start(a, b) ? compare(a, b) : MODEL_DIFFERS;
            found.hides_state |= how == REPLY_DIFFERS;
        }
    }
    return found;
}

static void judge_variety(hr_trial *trial, variety found) {
    if (!found.several_tasks || found.starts_vary || found.hides_state)
        return;
    bool has_rows = found.sample->task != NULL;
    hr_trial_find(trial, has_rows && !found.converses ? HR_MISTAKE : HR_ADVICE, "one_task",
                  has_rows ? "Put the row into the prompt: it comes as the reset's `task`, and "
                             "a template reads it as {{ COLUMN }}."
                           : "Make the task from the reset's `seed`, unless what differs is "
                             "meant to be found out in later turns.",
                  "Different %s all gave the same prompt, that of %s.", has_rows ? "rows" : "seeds",
                  hr_trial_label_of(found.sample).text);
}

static void judge_held_out(hr_trial *trial, bool has_rows) {
    size_t played = 0, seen = 0;
    HR_TRIAL_EACH(trial, held_out) {
        if (held_out->round != HR_TRIAL_EVAL)
            continue;
        bool trained = false;
        HR_TRIAL_EACH(trial, other) {
            trained |= trains(other) && same_start(held_out, other);
        }
        played++;
        seen += trained;
    }
    if (seen && has_rows)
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

void hr_trial_judge_tasks(hr_trial *trial) {
    judge_equal_seeds(trial);
    variety found = variety_of(trial);
    judge_variety(trial, found);
    if (found.starts_vary)
        judge_held_out(trial, found.sample->task != NULL);
}
