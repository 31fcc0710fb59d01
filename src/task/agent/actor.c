#include "nn/tiler.h"
#include "task/agent/advantage.h"
#include "task/agent/curves.h"
#include "task/agent/player.h"
#include "task/common/dataset.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    hr_player player;
    hr_method method;
    hr_adapter *adapter;      // NULL if all weights train
    bool overwritten;         // the model holds published weights
    hr_episode_curves curves; // of the group that was collected last
} agent_actor;

// A mistake there should not wait until the training is over to show.
static bool check_held_out_rows(const char *path, hr_error *err) {
    hr_rows *rows = NULL;
    bool ok = !path || hr_dataset_open(&rows, path, HR_SPLIT_EVAL, 0, err) ||
              hr_fail_in(err, "eval.data");
    hr_rows_close(rows);
    return ok;
}

static bool check_all_held_out_rows(const hr_agent_settings *settings, hr_error *err) {
    for (size_t i = 0; i < settings->entry_count; i++)
        if (!check_held_out_rows(settings->entries[i].lm.eval_data, err))
            return hr_mix_blame(&settings->entries[i], err);
    return true;
}

// A server's weights arrive beside the last ones.
static size_t fetched_bytes(const agent_actor *self) {
    const hr_run_config *config = self->player.config;
    const hr_weights *own = self->adapter ? &self->adapter->weights : &self->player.model->weights;
    bool wide = self->adapter || hr_agent_rollout_type(hr_agent_settings_of(config)) == HR_F32;
    return hr_weights_value_count(own) * (wide ? 4 : 2) * (config->store ? 2 : 1);
}

static bool open_actor(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                       hr_error *err) {
    agent_actor *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    if (!check_all_held_out_rows(hr_agent_settings_of(config), err) ||
        !hr_player_open(&self->player, config, HR_SPLIT_TRAIN, hr_lm_settings_of(config)->lora,
                        team, bytes, err) ||
        !hr_method_resolve(&self->method, config, err) ||
        !hr_lm_adapter(&self->adapter, config, self->player.model, err))
        return false;
    self->method.max_length = self->player.plan.max_length;
    *bytes += self->adapter ? self->adapter->weights.size : 0;
    *bytes += config->terms ? fetched_bytes(self) : 0; // beside a learner, that plans them
    return true;
}

static bool load(void *actor, hr_error *err) {
    agent_actor *self = actor;
    return hr_model_load(self->player.model, self->player.team, err) &&
           (!self->adapter || hr_weights_allocate(&self->adapter->weights, err)) &&
           hr_player_load(&self->player, self->adapter ? self->adapter->shape.rank : 0, err);
}

static void close_actor(void *actor) {
    agent_actor *self = actor;
    hr_adapter_close(self->adapter);
    hr_player_close(&self->player);
    hr_episode_curves_free(&self->curves);
    free(self);
}

static bool follow(void *actor, json_t *brief, hr_error *err) {
    hr_rota *rota = &((agent_actor *)actor)->player.lineup.rota;
    return !rota->phases || hr_rota_follow(rota, brief, err);
}

static bool set_weights(void *actor, const hr_buf *weights, int64_t step, hr_error *err) {
    agent_actor *self = actor;
    hr_weights *own = self->adapter ? &self->adapter->weights : &self->player.model->weights;
    hr_safetensors *file = NULL;
    bool ok = weights->size == 0 || (hr_safetensors_open_bytes(&file, weights->data, weights->size,
                                                               "the published weights", err) &&
                                     hr_weights_read(own, own->data, file, self->player.team, err));
    hr_safetensors_close(file);
    // An actor outlives a learner that died before its first checkpoint.
    if (weights->size == 0 && self->overwritten)
        ok = hr_tile_all(own, own->data, self->player.model->source, self->player.team, err);
    self->overwritten = weights->size > 0 && !self->adapter;
    self->player.lineup.step = step;
    if (ok)
        hr_engine_set_weights(self->player.engine, weights->size ? self->adapter : NULL,
                              (int32_t)step);
    return ok;
}

static bool has_room(void *actor) {
    return hr_player_has_room(&((agent_actor *)actor)->player);
}

static bool start(void *actor, int64_t group, hr_error *err) {
    return hr_player_start(&((agent_actor *)actor)->player, group, err);
}

static bool advance(void *actor, double max_wait, bool *worked, hr_error *err) {
    return hr_player_advance(&((agent_actor *)actor)->player, max_wait, worked, err);
}

static void count_episode(hr_group_header *header, const hr_episode *episode) {
    header->reward_sum += episode->reward;
    header->lowest_reward = fmin(header->lowest_reward, episode->reward);
    header->highest_reward = fmax(header->highest_reward, episode->reward);
    header->successes += episode->success == HR_SUCCESS_YES;
    header->judged += episode->success != HR_SUCCESS_UNKNOWN;
    header->cut += episode->cut;
    for (size_t sequence = 0; sequence <= episode->branch_count; sequence++) {
        const hr_trace *trace = hr_episode_trace(episode, sequence);
        for (size_t i = 0; i < trace->length; i++) {
            header->sampled_tokens += trace->mask[i];
            if (trace->mask[i] && trace->versions[i] < header->oldest_version)
                header->oldest_version = trace->versions[i];
        }
    }
}

static hr_group_header summarize(const hr_method *method, const hr_episode_group *group) {
    hr_group_header header = {.id = group->id,
                              .episodes = (int64_t)group->count,
                              .oldest_version = INT32_MAX,
                              .lowest_reward = INFINITY,
                              .highest_reward = -INFINITY};
    for (size_t i = 0; i < group->count; i++) {
        const hr_episode *episode = &group->episodes[i];
        header.failed += episode->failed;
        if (!episode->failed)
            count_episode(&header, episode);
    }
    if (header.failed == header.episodes)
        header.lowest_reward = header.highest_reward = 0;
    if (header.sampled_tokens == 0)
        header.oldest_version = 0;
    header.verdict = header.failed == header.episodes     ? HR_VERDICT_FAILED
                     : hr_group_has_signal(method, group) ? HR_VERDICT_USABLE
                                                          : HR_VERDICT_NO_SIGNAL;
    return header;
}

static bool collect(void *actor, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err) {
    agent_actor *self = actor;
    const hr_episode_group *group;
    if (!hr_player_collect(&self->player, &group, err))
        return false;
    *finished = group != NULL;
    if (!group)
        return true;
    *header = summarize(&self->method, group);
    header->named = &self->curves.sums;
    self->curves.sums.count = 0;
    return hr_episode_curves_add(&self->curves, group->env, group->episodes, group->count, err) &&
           hr_episode_group_encode(group, record, err);
}

static void count(void *actor, hr_load *load) {
    const hr_player *player = &((agent_actor *)actor)->player;
    load->generating = hr_engine_generating(player->engine);
    load->waiting = player->playing - load->generating;
}

// The last evaluations need what its episodes hold, such as a server's places or an agent's time.
static void abandon(void *actor) {
    agent_actor *self = actor;
    hr_env_close(self->player.env);
    self->player.env = NULL;
}

const hr_actor_calls hr_agent_actor = {
    .open = open_actor,
    .load = load,
    .close = close_actor,
    .follow = follow,
    .set_weights = set_weights,
    .has_room = has_room,
    .start = start,
    .advance = advance,
    .collect = collect,
    .count = count,
    .abandon = abandon,
};
