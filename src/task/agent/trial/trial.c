#include "task/agent/trial/trial.h"

#include "task/agent/trial/state.h"

#include <stdlib.h>

// Groups are made smaller where that is needed to see this many tasks.
enum { LEAST_GROUPS = 4 };
// How far to look for the groups of an environment with a small weight.
enum { MOST_GROUP_ID = 1000000 };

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

typedef struct {
    const hr_run_config *config;
    hr_method method;
    watched_player training, held_out;
    bool held_out_is_open;
    int groups; // of each environment
    json_t *episodes, *mistakes, *advice;
} inquiry;

static bool any_scored(const hr_trial *trial) {
    HR_TRIAL_EACH(trial, episode) {
        if (!episode->error)
            return true;
    }
    return false;
}

static bool play_training(inquiry *self, hr_trial *trial, size_t entry, hr_error *err) {
    hr_player *player = &self->training.player;
    int64_t *ids = calloc((size_t)self->groups, sizeof *ids), index;
    if (!ids)
        return hr_no_memory(err);
    int count = 0;
    for (int64_t id = 0; count < self->groups && id < MOST_GROUP_ID; id++)
        if (!trial->entry->name || hr_rota_get(&player->lineup.rota, id, &index) == entry)
            ids[count++] = id;
    bool ok = hr_trial_play(trial, player, HR_TRIAL_TRAIN, ids, count, err) &&
              (!any_scored(trial) ||
               hr_trial_play(trial, player, HR_TRIAL_AGAIN, ids, hr_ceil_div(count, 2), err));
    free(ids);
    return ok;
}

// As in a run, the evaluation opens its own copy of the environment while the first is open.
static bool play_held_out(inquiry *self, hr_trial *trial, size_t entry, hr_error *err) {
    hr_player *player = &self->held_out.player;
    if (!self->held_out_is_open &&
        !open_player(&self->held_out, self->config, HR_SPLIT_EVAL, self->training.player.team, err))
        return false;
    self->held_out_is_open = true;
    hr_task_source *training = &self->training.player.lineup.sources[entry];
    hr_task_source *held_out = &player->lineup.sources[entry];
    // With the seeds that trained, only `split` can make the tasks differ.
    if (!held_out->rows)
        held_out->seed = training->seed;
    const int64_t *firsts = player->lineup.firsts + entry;
    int64_t ids[LEAST_GROUPS];
    int count = 0;
    for (; count < hr_min(self->groups, LEAST_GROUPS) && firsts[0] + count < firsts[1]; count++)
        ids[count] = firsts[0] + count;
    return hr_trial_play(trial, player, HR_TRIAL_EVAL, ids, count, err) &&
           (!training->rows || !trial->entry->weight ||
            hr_trial_judge_rows(trial, training, held_out, err));
}

static void try_held_out(inquiry *self, hr_trial *trial, size_t entry) {
    const hr_lm_settings *lm = &trial->entry->lm;
    bool has_tasks = !lm->data || lm->eval_data || trial->entry->use != HR_ROWS_ALL_TRAIN;
    hr_error err;
    if (!has_tasks || (trial->count && !any_scored(trial)) ||
        play_held_out(self, trial, entry, &err))
        return;
    hr_trial_find(trial, HR_MISTAKE, "eval_fails",
                  "An evaluation reads eval.data if that is set, and opens a second copy of the "
                  "environment beside the one that trains. Both must work.",
                  "The held-out tasks cannot be played: %s", err.message);
    close_player(&self->held_out);
    self->held_out = (watched_player){0};
    self->held_out_is_open = false;
}

static json_t *describe_episode(const char *env, const hr_trial_episode *episode) {
    json_t *turns = json_array();
    for (size_t i = 0; i < json_array_size(episode->messages); i++)
        if (hr_trial_wrote(episode, json_array_get(episode->messages, i)))
            json_array_append_new(turns, json_integer((json_int_t)i));
    bool judged = episode->success != HR_SUCCESS_UNKNOWN;
    return json_pack("{sI sI ss sI ss* sO* sO sO* so si sO* so sO* so sb sO*}", "id",
                     (json_int_t)episode->id, "group", (json_int_t)episode->group, "split",
                     episode->round == HR_TRIAL_EVAL ? "eval" : "train", "seed",
                     (json_int_t)episode->seed, "env", env, "row", episode->place, "messages",
                     episode->messages, "tools", episode->tools, "turns", turns, "prompt_tokens",
                     episode->prompt_tokens, "branches", episode->branches, "reward",
                     episode->error ? json_null() : json_real(episode->reward), "rewards",
                     episode->rewards, "success",
                     judged ? json_boolean(episode->success == HR_SUCCESS_YES) : json_null(), "cut",
                     episode->cut, "error", episode->error);
}

static bool add_to_report(inquiry *self, const hr_trial *trial, hr_error *err) {
    bool ok = !trial->out_of_memory;
    HR_TRIAL_EACH(trial, episode) {
        if (episode->round != HR_TRIAL_AGAIN)
            ok &= json_array_append_new(self->episodes,
                                        describe_episode(trial->entry->name, episode)) == 0;
    }
    for (size_t i = 0; i < json_array_size(trial->findings); i++) {
        json_t *finding = json_array_get(trial->findings, i);
        bool mistake = strcmp(hr_json_string_at(finding, "severity"), "mistake") == 0;
        ok &= json_array_append(mistake ? self->mistakes : self->advice, finding) == 0;
    }
    return ok || hr_no_memory(err);
}

static bool try_environment(inquiry *self, size_t entry, hr_error *err) {
    const hr_player *player = &self->training.player;
    hr_trial trial = {&player->lineup.entries[entry], self->method, player->chat,
                      .findings = json_array()};
    trial.method.max_length = player->plan.max_length;
    trial.method.max_turns = trial.entry->env.max_turns;
    bool ok = !trial.entry->weight || play_training(self, &trial, entry, err);
    if (ok) {
        try_held_out(self, &trial, entry);
        hr_trial_judge_outcomes(&trial);
        hr_trial_judge_tasks(&trial);
        hr_trial_judge_messages(&trial);
        hr_trial_judge_tools(&trial);
        ok = add_to_report(self, &trial, err);
    }
    hr_trial_free(&trial);
    return ok;
}

static bool try_all(inquiry *self, int episodes, json_t **report, hr_error *err) {
    hr_player *player = &self->training.player;
    player->group_size =
        hr_min(hr_min(player->group_size, episodes), hr_max(2, episodes / LEAST_GROUPS));
    self->groups = hr_ceil_div(episodes, player->group_size);
    for (size_t i = 0; i < player->lineup.count; i++)
        if (!try_environment(self, i, err))
            return false;
    bool sound = json_array_size(self->mistakes) == 0;
    *report = json_array_extend(self->mistakes, self->advice) == 0
                  ? json_pack("{sb sO sO}", "ok", sound, "findings", self->mistakes, "episodes",
                              self->episodes)
                  : NULL;
    return *report || hr_no_memory(err);
}

bool hr_trial_run(const hr_run_config *config, int episodes, hr_team *team, json_t **report,
                  hr_error *err) {
    if (config->task != &hr_agent_task)
        return hr_reject(err,
                         "%s has `task: %s`, which has no environment; `headrace audit` tries "
                         "out such a config",
                         config->path.text, config->task->name);
    inquiry self = {config, .episodes = json_array(), .mistakes = json_array(),
                    .advice = json_array()};
    bool ok = hr_method_resolve(&self.method, config, err) &&
              open_player(&self.training, config, HR_SPLIT_TRAIN, team, err) &&
              try_all(&self, episodes, report, err);
    close_player(&self.held_out);
    close_player(&self.training);
    json_decref(self.episodes);
    json_decref(self.mistakes);
    json_decref(self.advice);
    return ok;
}
