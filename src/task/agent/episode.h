// One episode in play, from the environment's first reply to its last.
#ifndef HR_TASK_AGENT_EPISODE_H
#define HR_TASK_AGENT_EPISODE_H

#include "task/agent/branch.h"
#include "task/agent/player.h"

typedef struct {
    hr_played_group *group;
    hr_episode *record; // complete once the episode has ended
    int64_t env_id;
    hr_sequence *sequence; // of the current branch; NULL once the episode has ended
    hr_live_branch *branches;
    size_t branch_count, branch_capacity, current;
    json_t *rewards;
    int turns, turns_cut_as_asked; // the second by a reply's own max_tokens
    // What the last reply asked of the turn.
    json_t *stops;
    int max_tokens;
    bool plain;
    // What the record points into, with the branches.
    hr_branch *records;
    char *error;
    hr_buf named_rewards;
} hr_live_episode;

struct hr_played_group {
    hr_episode_group records;
    const hr_mix_entry *entry;
    hr_live_episode *episodes;
    size_t unfinished;
    bool faulty; // an episode failed through no fault of the environment
    hr_played_group *next;
};

// These fail only for what must end the run. Any other trouble fails the episode.
bool hr_episode_take_reply(hr_player *player, hr_live_episode *episode, const hr_env_reply *reply,
                           hr_error *err);
bool hr_episode_end_turn(hr_player *player, hr_live_episode *episode, hr_error *err);
// After each step of the engine: ends the turns that have met a string of their reply's `stop`.
bool hr_episodes_heed_stops(hr_player *player, hr_error *err);
// Leaves the sequence, if there still is one, to the engine.
void hr_episode_free(hr_live_episode *episode);

#endif
