#include "base/random.h"
#include "engine/stop.h"
#include "task/agent/episode.h"

#include <stdlib.h>

enum {
    AUTO_GENERATING = 64, // more at once only makes each episode slower, and so staler
    AUTO_PLAYING = 1024,
    AUTO_CACHE_BYTES = 384 << 20,
    REPLIES_A_STEP = 256,
    // Once a group has been played, the fault is more likely in some tasks than in all.
    MOST_FAULTY_GROUPS_AT_FIRST = 32,
    MOST_FAULTY_GROUPS = 256,
};

// By default the cache is a share of the model's size, as both grow with the machine it needs.
static int cache_tokens(const hr_player *player) {
    const hr_agent_settings *settings = hr_agent_settings_of(player->config);
    if (settings->cache_tokens)
        return (int)settings->cache_tokens;
    size_t bytes = AUTO_CACHE_BYTES + player->model->weights.size;
    size_t affordable = bytes / hr_engine_token_bytes(player->model);
    size_t length = (size_t)hr_round_up(player->plan.max_length, 64);
    size_t wanted = (size_t)player->most_playing * length;
    affordable = affordable > 2 * length ? affordable : 2 * length;
    return (int)(wanted < affordable ? wanted : affordable);
}

static bool load_chat(hr_player *player, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(player->config);
    hr_chat_options options = {settings->lm.chat_template, settings->lm.template_args,
                               player->config->started};
    return hr_package_chat(&player->model->package, &player->chat, &options, err) &&
           (hr_chat_has_template(player->chat) ||
            hr_reject(err, "%s has no chat template; give one with `chat_template: FILE`",
                      settings->lm.model));
}

bool hr_player_open(hr_player *player, const hr_run_config *config, hr_split split, bool lora,
                    hr_team *team, size_t *bytes, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    bool training = split == HR_SPLIT_TRAIN;
    *player = (hr_player){
        .config = config,
        .split = split,
        .team = team,
        .group_size = training ? (int)settings->group_size : 1,
        .temperature = training ? settings->temperature : settings->lm.eval_temperature,
    };
    player->most_playing = hr_max(
        player->group_size, settings->concurrency ? (int)settings->concurrency : AUTO_PLAYING);
    if (!hr_lineup_open(&player->lineup, config, split, err) ||
        !hr_lineup_open_env(&player->lineup, &player->env, err) ||
        !hr_lm_open(&player->model, config, hr_agent_rollout_type(settings), lora, err) ||
        !hr_lm_max_length(&settings->lm, player->model, &player->plan.max_length, err) ||
        !load_chat(player, err))
        return false;
    if (training)
        player->probe =
            hr_probe_attach(player->env, (hr_probe_room){player->most_playing, AUTO_GENERATING,
                                                         settings->concurrency > 0});
    player->plan.sequences = settings->concurrency ? player->most_playing : AUTO_GENERATING;
    player->plan.cache_tokens = cache_tokens(player);
    player->plan.rank = (int)settings->lm.lora_rank;
    player->plan.stop = hr_stop_tokens(&player->model->config, player->chat);
    *bytes = hr_model_own_bytes(player->model) +
             hr_engine_bytes(player->model, &player->plan, hr_team_threads(team));
    return true;
}

bool hr_player_load(hr_player *player, int rank, hr_error *err) {
    player->plan.rank = rank;
    return hr_engine_open(&player->engine, player->model, &player->plan, player->team, err);
}

static void free_group(hr_played_group *group) {
    if (!group)
        return;
    for (size_t i = 0; i < group->records.count; i++)
        hr_episode_free(&group->episodes[i]);
    free(group->episodes);
    free(group->records.episodes);
    free(group);
}

void hr_player_close(hr_player *player) {
    free_group(player->handed_out);
    for (hr_played_group *group = player->groups, *next; group; group = next) {
        next = group->next;
        free_group(group);
    }
    hr_tokens_free(&player->scratch);
    hr_lineup_close(&player->lineup);
    hr_env_close(player->env);
    hr_engine_close(player->engine);
    hr_chat_close(player->chat);
    hr_model_close(player->model);
}

// Episodes that wait for the environment are not counted against the engine, but those that have
// just asked for their prompt may be about to need it.
bool hr_player_has_room(const hr_player *player) {
    if (player->playing + player->group_size > player->most_playing)
        return false;
    return hr_agent_settings_of(player->config)->concurrency ||
           hr_engine_generating(player->engine) + player->just_started < AUTO_GENERATING;
}

static hr_played_group *add_group(hr_player *player, int64_t id, const hr_mix_entry *entry) {
    hr_played_group *group = calloc(1, sizeof *group), **link = &player->groups;
    if (!group)
        return NULL;
    while (*link)
        link = &(*link)->next;
    *link = group;
    size_t size = (size_t)player->group_size;
    group->records = (hr_episode_group){
        .id = id, .temperature = player->temperature, .episodes = calloc(size, sizeof(hr_episode))};
    group->entry = entry;
    group->records.env = entry->name;
    group->episodes = calloc(size, sizeof *group->episodes);
    if (!group->episodes || !group->records.episodes)
        return NULL;
    group->records.count = group->unfinished = size;
    return group;
}

bool hr_player_start(hr_player *player, int64_t id, hr_error *err) {
    hr_env_start start;
    json_t *task;
    if (!hr_lineup_get(&player->lineup, id, &start, &task, err))
        return false;
    start.group = player->next_env_id / player->group_size;
    start.group_size = player->group_size;
    hr_played_group *group = add_group(player, id, &player->lineup.entries[start.entry]);
    bool ok = group || hr_no_memory(err);
    for (int i = 0; ok && i < player->group_size; i++) {
        hr_live_episode *episode = &group->episodes[i];
        *episode = (hr_live_episode){
            .group = group, .record = &group->records.episodes[i], .env_id = player->next_env_id++};
        episode->record->id = id * HR_MAX_GROUP_SIZE + i;
        player->playing++;
        player->just_started++;
        start.id = episode->env_id;
        hr_probe_reset(player->probe, &start);
        ok = hr_engine_add(player->engine, hr_random_key(start.seed, (uint64_t)i),
                           (float)player->temperature, episode, &episode->sequence, err) &&
             hr_env_reset(player->env, &start, err);
    }
    json_decref(task);
    return ok;
}

static hr_live_episode *find_episode(const hr_player *player, int64_t env_id) {
    for (const hr_played_group *group = player->groups; group; group = group->next) {
        int64_t place = env_id - group->episodes[0].env_id;
        if (place >= 0 && place < player->group_size)
            return &group->episodes[place];
    }
    return NULL;
}

bool hr_player_advance(hr_player *player, double max_wait, bool *worked, hr_error *err) {
    *worked = false;
    player->just_started = 0;
    for (int i = 0; i < REPLIES_A_STEP; i++) {
        hr_env_reply reply;
        if (!hr_env_poll(player->env, *worked ? 0 : max_wait, &reply, err))
            return false;
        if (reply.outcome == HR_ENV_NOTHING)
            break;
        *worked = true;
        hr_live_episode *episode = find_episode(player, reply.id);
        if (episode && episode->sequence && !hr_episode_take_reply(player, episode, &reply, err))
            return false;
    }
    hr_step_result step;
    if (!hr_engine_step(player->engine, &step, err))
        return false;
    *worked |= step.advanced;
    for (int i = 0; i < step.finished_count; i++)
        if (!hr_episode_end_turn(player, step.finished[i]->owner, err))
            return false;
    return hr_episodes_heed_stops(player, err);
}

static bool any_scored(const hr_episode_group *group) {
    for (size_t i = 0; i < group->count; i++)
        if (!group->episodes[i].failed)
            return true;
    return false;
}

static bool is_oldest_of_its_entry(const hr_player *player, const hr_played_group *group) {
    for (const hr_played_group *other = player->groups; other && other != group->next;
         other = other->next)
        if (other->entry == group->entry)
            return false;
    return true;
}

// Faulty groups end at once and overtake the others, so only the oldest in play can end the run.
static bool check_playable(hr_player *player, const hr_played_group *group, hr_error *err) {
    hr_playability *past = &player->playability[group->entry - player->lineup.entries];
    if (any_scored(&group->records)) {
        *past = (hr_playability){.proven = true};
        return true;
    }
    int most = past->proven ? MOST_FAULTY_GROUPS : MOST_FAULTY_GROUPS_AT_FIRST;
    if (!group->faulty || ++past->faulty_groups_in_a_row < most ||
        !is_oldest_of_its_entry(player, group))
        return true;
    hr_error_set(err, HR_BAD_INPUT, "%d groups in a row could not be played: %s",
                 past->faulty_groups_in_a_row, group->records.episodes->error);
    return hr_mix_blame(group->entry, err);
}

bool hr_player_collect(hr_player *player, const hr_episode_group **out, hr_error *err) {
    free_group(player->handed_out);
    hr_played_group **link = &player->groups;
    while (*link && (*link)->unfinished > 0)
        link = &(*link)->next;
    hr_played_group *group = player->handed_out = *link;
    *out = group ? &group->records : NULL;
    if (!group)
        return true;
    *link = group->next;
    return player->split == HR_SPLIT_EVAL || check_playable(player, group, err);
}
