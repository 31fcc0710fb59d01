// What a trial has played in one environment, for the files that judge it.
#ifndef HR_TASK_AGENT_TRIAL_STATE_H
#define HR_TASK_AGENT_TRIAL_STATE_H

#include "task/agent/player.h"

typedef enum { HR_TRIAL_TRAIN, HR_TRIAL_AGAIN, HR_TRIAL_EVAL } hr_trial_round;

// Owns its JSON.
typedef struct {
    hr_trial_round round;
    int64_t id, group;
    uint64_t seed;
    json_t *task, *place;   // its row and "FILE:LINE", or NULL
    json_t *messages;       // of its first branch
    json_t *prompt, *tools; // the first is empty if the reset failed; the second may be NULL
    json_t *turns;          // those of `messages` that the model wrote
    json_t *branches;       // the further ones, each {"messages"}, or NULL
    json_t *error;          // NULL if it was scored
    json_t *rewards;        // the named parts, or NULL
    double reward;
    hr_success success;
    int prompt_tokens;
    int turn_count, cut_turns, calls, broken_calls; // in all branches
    int cut_as_asked;                               // of the cut turns, by a reply's own max_tokens
    bool cut, reached_limit, group_has_signal;
} hr_trial_episode;

typedef struct {
    const hr_mix_entry *entry;
    hr_method method;
    const hr_chat *chat;
    hr_trial_episode *episodes; // by round, group and place
    size_t count, capacity;
    json_t *findings;
    bool out_of_memory;
} hr_trial;

#define HR_TRIAL_EACH(trial, episode)                                                              \
    for (const hr_trial_episode *(episode) = (trial)->episodes;                                    \
         (episode) != (trial)->episodes + (trial)->count; (episode)++)

// play.c

// Plays the groups with these ids and adds their episodes. A group's seed also decides what is
// sampled, so in another round the model answers the same words to the same replies.
bool hr_trial_play(hr_trial *trial, hr_player *player, hr_trial_round round, const int64_t *ids,
                   int groups, hr_error *err);
void hr_trial_free(hr_trial *trial);

// findings.c

typedef enum { HR_ADVICE, HR_MISTAKE } hr_severity;

// Adds a finding, unless there is one of this name.
void hr_trial_find(hr_trial *trial, hr_severity severity, const char *name, const char *way_out,
                   const char *format, ...) HR_PRINTF(5);

// Tells an episode's group from the others: "group 2 (tasks.jsonl:7)".
typedef struct {
    char text[400];
} hr_trial_label;

hr_trial_label hr_trial_label_of(const hr_trial_episode *episode);
// Two NULLs are the same.
bool hr_trial_same(const json_t *a, const json_t *b);
bool hr_trial_wrote(const hr_trial_episode *episode, const json_t *message);

// The files named after them.
void hr_trial_judge_tasks(hr_trial *trial);
bool hr_trial_judge_rows(hr_trial *trial, hr_task_source *training, hr_task_source *held_out,
                         hr_error *err);
void hr_trial_judge_outcomes(hr_trial *trial);
void hr_trial_judge_messages(hr_trial *trial);
void hr_trial_judge_tools(hr_trial *trial);

#endif
