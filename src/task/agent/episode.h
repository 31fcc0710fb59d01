// One episode in play, from the environment's first reply to its last.
#ifndef HR_TASK_AGENT_EPISODE_H
#define HR_TASK_AGENT_EPISODE_H

#include "task/agent/player.h"

typedef struct {
    hr_played_group *group;
    hr_episode *record; // complete once the episode has ended
    int64_t env_id;
    hr_sequence *sequence; // NULL once it has ended
    json_t *messages, *tools, *rewards;
    int turns, prompt_length;
    int32_t stop; // the token that ended the last turn, or -1
    // What the record points into.
    void *trace;
    char *error;
    hr_buf transcript, named_rewards;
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
// Leaves the sequence, if there still is one, to the engine.
void hr_episode_free(hr_live_episode *episode);

#endif
