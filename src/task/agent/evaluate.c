#include "base/log.h"
#include "run/curves.h"
#include "task/agent/curves.h"
#include "task/agent/player.h"
#include "task/common/held_out.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_EPISODES = 200 };

static const double idle_wait_s = 0.05;

typedef struct {
    int64_t total, started, ended, failed;
    // By id, so that no sum depends on the order of ending. Each owns `rewards` and `error`.
    hr_episode *outcomes;
} tally;

static bool count(tally *sums, const hr_episode_group *group, hr_error *err) {
    const hr_episode *episode = &group->episodes[0];
    hr_episode *outcome = &sums->outcomes[group->id];
    *outcome = (hr_episode){.reward = episode->reward,
                            .success = episode->success,
                            .failed = episode->failed,
                            .cut = episode->cut};
    sums->ended++;
    sums->failed += episode->failed;
    return ((!episode->rewards || (outcome->rewards = strdup(episode->rewards))) &&
            (!episode->error || (outcome->error = strdup(episode->error)))) ||
           hr_no_memory(err);
}

static void free_tally(tally *sums) {
    for (int64_t i = 0; sums->outcomes && i < sums->total; i++) {
        free((char *)sums->outcomes[i].rewards);
        free((char *)sums->outcomes[i].error);
    }
    free(sums->outcomes);
}

static void show(const tally *sums) {
    char line[80];
    snprintf(line, sizeof line, "%" PRId64 "/%" PRId64 " episodes", sums->ended, sums->total);
    hr_log_status(sums->ended < sums->total ? line : "");
}

static bool take_turn(hr_player *player, tally *sums, bool *worked, hr_error *err) {
    for (; sums->started < sums->total && hr_player_has_room(player); sums->started++)
        if (!hr_player_start(player, sums->started, err))
            return false;
    if (!hr_player_advance(player, *worked ? 0 : idle_wait_s, worked, err))
        return false;
    const hr_episode_group *group;
    do {
        if (!hr_player_collect(player, &group, err) || (group && !count(sums, group, err)))
            return false;
    } while (group);
    return true;
}

// Like the actor, it keeps its core from turn to turn, and lends it out while it waits for replies.
static bool play(hr_player *player, const atomic_bool *stop, tally *sums, hr_error *err) {
    bool ok = true, worked = false, has_core = false;
    while (ok && sums->ended < sums->total && !(stop && atomic_load(stop))) {
        int64_t ended = sums->ended;
        ok = take_turn(player, sums, &worked, err);
        if (worked != has_core)
            (worked ? hr_team_enter : hr_team_leave)(player->team);
        has_core = worked;
        if (!stop && sums->ended > ended)
            show(sums);
    }
    if (has_core)
        hr_team_leave(player->team);
    return ok;
}

typedef struct {
    double reward, success_rate, cut_share;
} means;

static means average(const hr_episode *outcomes, int64_t count) {
    double scored = 0, reward = 0, successes = 0, cut = 0;
    bool judged = false;
    for (const hr_episode *outcome = outcomes; outcome < outcomes + count; outcome++) {
        if (outcome->failed)
            continue;
        scored++;
        reward += outcome->reward;
        successes += outcome->success == HR_SUCCESS_YES;
        judged |= outcome->success != HR_SUCCESS_UNKNOWN;
        cut += outcome->cut;
    }
    return (means){reward / scored, judged ? successes / (double)count : NAN, cut / scored};
}

static bool conclude(const hr_player *player, const tally *sums, json_t **result, hr_error *err) {
    if (sums->failed == sums->total) {
        hr_error_set(err, HR_FAILURE, "%s", sums->outcomes[sums->total - 1].error);
        if (player->faults)
            *err = player->last_fault;
        return hr_fail_in(err, "every episode failed; the last reason");
    }
    means all = average(sums->outcomes, sums->total);
    *result =
        json_pack("{s:I,s:o,s:o,s:o,s:I}", "episodes", (json_int_t)sums->total, "reward_mean",
                  hr_json_number(all.reward), "success_rate", hr_json_number(all.success_rate),
                  "cut_share", hr_json_number(all.cut_share), "failed", (json_int_t)sums->failed);
    hr_episode_curves curves = {0};
    bool ok = hr_episode_curves_add(&curves, NULL, sums->outcomes, (size_t)sums->total, err) &&
              (*result || hr_no_memory(err)) && hr_curves_set(*result, &curves.sums, NULL, err);
    hr_episode_curves_free(&curves);
    return ok;
}

static int64_t episode_count(const hr_player *player) {
    int64_t asked = hr_lm_settings_of(player->config)->eval_episodes;
    int64_t rows = (int64_t)player->tasks.count;
    return asked ? asked : rows && rows < DEFAULT_EPISODES ? rows : DEFAULT_EPISODES;
}

static void warn_of_repeats(const hr_player *player) {
    int64_t rows = (int64_t)player->tasks.count;
    if (rows && episode_count(player) > rows)
        hr_log("there are only %" PRId64 " held-out rows, so they repeat, with other seeds", rows);
}

bool hr_agent_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                              hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    hr_player player;
    hr_adapter *adapter = NULL;
    bool ok = hr_player_open(&player, config, HR_SPLIT_EVAL, settings->lora, team, bytes, err) &&
              hr_lm_adapter(&adapter, config, player.model, err);
    if (ok) {
        *bytes += adapter ? adapter->weights.size : 0;
        warn_of_repeats(&player);
        hr_warn_of_trained_rows_on_resume(config);
    }
    hr_adapter_close(adapter);
    hr_player_close(&player);
    return ok;
}

// During training, the plan has seen to both.
static bool check_and_warn(const hr_player *player, const hr_trained *trained, size_t bytes,
                           hr_error *err) {
    if (trained)
        hr_warn_of_trained_rows(player->config);
    warn_of_repeats(player);
    return bytes <= hr_memory_available() ||
           hr_fail(err,
                   "this needs %.1f GiB of memory, more than is free; lower rollout.cache_tokens",
                   hr_gibibytes(bytes));
}

// It holds one core throughout, as each of its many small jobs would otherwise queue for one.
static bool load(hr_player *player, hr_adapter **adapter, const hr_trained *trained,
                 hr_error *err) {
    hr_team_enter(player->team);
    bool ok = trained ? hr_lm_load_trained(player->model, adapter, trained, player->team, err)
                      : hr_model_load(player->model, player->team, err);
    hr_team_leave(player->team);
    return ok && hr_player_load(player, *adapter ? (*adapter)->shape.rank : 0, err);
}

bool hr_agent_evaluate(const hr_run_config *config, const hr_evaluation *evaluation,
                       json_t **result, hr_error *err) {
    const hr_trained *trained = evaluation->trained;
    hr_team *team = evaluation->team;
    hr_player player;
    hr_adapter *adapter = NULL;
    tally sums = {0};
    size_t bytes;
    *result = NULL;
    bool ok = hr_player_open(&player, config, HR_SPLIT_EVAL,
                             !trained || hr_trained_has_adapter(trained), team, &bytes, err) &&
              (evaluation->stop || check_and_warn(&player, trained, bytes, err)) &&
              load(&player, &adapter, trained, err);
    if (ok) {
        hr_engine_set_weights(player.engine, adapter, 0);
        sums.total = episode_count(&player);
        sums.outcomes = calloc((size_t)sums.total, sizeof *sums.outcomes);
        ok = (sums.outcomes || hr_no_memory(err)) && play(&player, evaluation->stop, &sums, err) &&
             (sums.ended < sums.total || conclude(&player, &sums, result, err));
    }
    if (ok && sums.failed && !evaluation->stop)
        hr_log("%" PRId64 " episodes failed, which counts against success; they have no reward",
               sums.failed);
    free_tally(&sums);
    hr_adapter_close(adapter);
    hr_player_close(&player);
    return ok;
}
