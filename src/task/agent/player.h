// Plays groups of episodes: the engine takes the assistant's turns, and the environment the rest.
// Sampled tokens are kept as they are, and each reply is appended to them as further tokens.
// One thread uses a player.
#ifndef HR_TASK_AGENT_PLAYER_H
#define HR_TASK_AGENT_PLAYER_H

#include "engine/engine.h"
#include "run/probe.h"
#include "store/episode.h"
#include "task/agent/agent.h"
#include "task/agent/lineup.h"
#include "text/chat.h"

typedef struct hr_played_group hr_played_group;

// Of one environment.
typedef struct {
    int faulty_groups_in_a_row;
    bool proven; // some episode was scored
} hr_playability;

typedef struct {
    const hr_run_config *config;
    hr_split split;
    hr_team *team;
    hr_model *model; // opened by open, for the caller to load before hr_player_load
    hr_engine_plan plan;
    hr_engine *engine;
    hr_chat *chat;
    hr_env *env;
    hr_probe *probe; // NULL except in an audit
    hr_lineup lineup;
    int group_size, most_playing, playing, just_started;
    double temperature;
    hr_played_group *groups; // oldest first
    hr_played_group *handed_out;
    hr_tokens scratch;
    int64_t next_env_id, faults;
    hr_playability playability[HR_MAX_MIX];
    hr_error last_fault;
} hr_player;

// Plans `bytes` of memory, the model's included, which `lora` lets other roles share. Close it even
// after a failure.
bool hr_player_open(hr_player *player, const hr_run_config *config, hr_split split, bool lora,
                    hr_team *team, size_t *bytes, hr_error *err);
// `rank` is that of the adapters to come.
bool hr_player_load(hr_player *player, int rank, hr_error *err);
void hr_player_close(hr_player *player);

bool hr_player_has_room(const hr_player *player);
bool hr_player_start(hr_player *player, int64_t group, hr_error *err);
// Takes the environment's replies and runs one step of the engine, or waits up to `max_wait`.
bool hr_player_advance(hr_player *player, double max_wait, bool *worked, hr_error *err);
// A group whose episodes have all ended, valid until the next call, or NULL.
// Training fails when one group after another cannot be played, as with overlong prompts.
bool hr_player_collect(hr_player *player, const hr_episode_group **group, hr_error *err);

#endif
