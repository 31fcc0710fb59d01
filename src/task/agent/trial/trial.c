#include "task/agent/trial/trial.h"

#include "task/agent/trial/state.h"

// Groups are made smaller where that is needed to see this many tasks.
enum { LEAST_GROUPS = 4 };

typedef struct {
    hr_player player;
    hr_probe probe;
} watched_player;

static bool open_player(watched_player *self, const hr_run_config *config, hr_split split,
                        hr_team *team, hr_error *err) {
    size_t bytes;
    if (!hr_player_open(&self->player, config, split, true, team, &bytes, err))
        return false;
    self->player.probe = &self->probe;
    if (bytes > hr_memory_available())
        return hr_fail(
            err, "this needs %.1f GiB of memory, more than is free; lower rollout.cache_tokens",
            hr_gibibytes(bytes));
    hr_team_enter(team);
    bool ok = hr_model_load(self->player.model, team, err);
    hr_team_leave(team);
    if (!ok || !hr_player_load(&self->player, 0, err))
        return false;
    hr_engine_set_weights(self->player.engine, NULL, 0);
    return true;
}

static void close_player(watched_player *self) {
    hr_player_close(&self->player);
    hr_probe_free(&self->probe);
}

static bool any_scored(const hr_trial *trial) {
    HR_TRIAL_EACH(trial, episode) {
        if (!episode->error)
            return true;
    }
    return false;
}

// As in a run, the evaluation opens its own copy of the environment while the first is open.
static void play_held_out(hr_trial *trial, const hr_player *training, int groups) {
    if (trial->settings->lm.data && !hr_settings_given(trial->config->settings, "eval"))
        return;
    watched_player self = {0};
    hr_error err;
    bool ok = open_player(&self, trial->config, HR_SPLIT_EVAL, training->team, &err);
    // With the seeds that trained, only `split` can make the tasks differ.
    for (size_t i = 0; i < self.player.lineup.count; i++)
        if (!self.player.lineup.sources[i].rows)
            self.player.lineup.sources[i].seed = training->lineup.sources[i].seed;
    if (!ok || !hr_trial_play(trial, &self.player, HR_TRIAL_EVAL, groups, &err) ||
        !hr_trial_judge_rows(trial, &err))
        hr_trial_find(trial, HR_MISTAKE, "eval_fails",
                      "An evaluation reads eval.data if that is set, and opens a second copy of "
                      "the environment beside the one that trains. Both must work.",
                      "The held-out tasks cannot be played: %s", err.message);
    close_player(&self);
}

static json_t *describe_episode(const hr_trial_episode *episode) {
    json_t *turns = json_array();
    for (size_t i = 0; i < json_array_size(episode->messages); i++)
        if (hr_trial_wrote(episode, json_array_get(episode->messages, i)))
            json_array_append_new(turns, json_integer((json_int_t)i));
    bool judged = episode->success != HR_SUCCESS_UNKNOWN;
    return json_pack("{sI sI ss sI sO* sO* sO sO* so si si so sO* so sb sO*}", "id",
                     (json_int_t)episode->id, "group", (json_int_t)episode->group, "split",
                     episode->round == HR_TRIAL_EVAL ? "eval" : "train", "seed",
                     (json_int_t)episode->seed, "env", episode->env, "row", episode->place,
                     "messages", episode->messages, "tools", episode->tools, "turns", turns,
                     "prompt_tokens", episode->prompt_tokens, "branches", episode->branches,
                     "reward", episode->error ? json_null() : json_real(episode->reward), "rewards",
                     episode->rewards, "success",
                     judged ? json_boolean(episode->success == HR_SUCCESS_YES) : json_null(), "cut",
                     episode->cut, "error", episode->error);
}

static bool make_report(const hr_trial *trial, json_t **report, hr_error *err) {
    json_t *episodes = json_array();
    bool ok = !trial->out_of_memory;
    HR_TRIAL_EACH(trial, episode) {
        if (episode->round != HR_TRIAL_AGAIN)
            ok &= json_array_append_new(episodes, describe_episode(episode)) == 0;
    }
    const char *worst = hr_json_string_at(json_array_get(trial->findings, 0), "severity");
    *report = ok ? json_pack("{sb sO sO}", "ok", !worst || strcmp(worst, "mistake") != 0,
                             "findings", trial->findings, "episodes", episodes)
                 : NULL;
    json_decref(episodes);
    return *report || hr_no_memory(err);
}

static bool play_all(hr_trial *trial, hr_player *player, int episodes, hr_error *err) {
    player->group_size =
        hr_min(hr_min(player->group_size, episodes), hr_max(2, episodes / LEAST_GROUPS));
    int groups = hr_ceil_div(episodes, player->group_size);
    if (!hr_trial_play(trial, player, HR_TRIAL_TRAIN, groups, err))
        return false;
    if (!any_scored(trial))
        return true;
    if (!hr_trial_play(trial, player, HR_TRIAL_AGAIN, hr_ceil_div(groups, 2), err))
        return false;
    play_held_out(trial, player, hr_min(groups, LEAST_GROUPS));
    return true;
}

bool hr_trial_run(const hr_run_config *config, int episodes, hr_team *team, json_t **report,
                  hr_error *err) {
    if (config->task != &hr_agent_task)
        return hr_reject(err,
                         "%s has `task: %s`, which has no environment; `headrace audit` tries "
                         "out such a config",
                         config->path.text, config->task->name);
    hr_trial trial = {config, hr_agent_settings_of(config), .findings = json_array()};
    watched_player training = {0};
    bool ok = hr_method_resolve(&trial.method, config, err) &&
              open_player(&training, config, HR_SPLIT_TRAIN, team, err);
    trial.method.max_length = training.player.plan.max_length;
    trial.chat = training.player.chat;
    ok = ok && play_all(&trial, &training.player, episodes, err);
    if (ok) {
        hr_trial_judge_outcomes(&trial);
        hr_trial_judge_tasks(&trial);
        hr_trial_judge_messages(&trial);
        hr_trial_judge_tools(&trial);
        ok = make_report(&trial, report, err);
    }
    close_player(&training);
    hr_trial_free(&trial);
    return ok;
}
