#include "base/log.h"
#include "run/curves.h"
#include "task/agent/curves.h"
#include "task/agent/player.h"
#include "task/common/held_out.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double idle_wait_s = 0.05;

typedef struct {
    int64_t total, started, ended, failed;
    int64_t started_of[HR_MAX_MIX];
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

static int64_t episodes_of(const hr_lineup *lineup, size_t entry) {
    return lineup->firsts[entry + 1] - lineup->firsts[entry];
}

// Environments take turns, so that the waits of a slow one pass while the others play.
static int64_t next_episode(const hr_lineup *lineup, tally *sums) {
    size_t next = 0;
    double least = INFINITY;
    for (size_t i = 0; i < lineup->count; i++) {
        double share = (double)sums->started_of[i] / (double)episodes_of(lineup, i);
        if (share < least) {
            least = share;
            next = i;
        }
    }
    return lineup->firsts[next] + sums->started_of[next]++;
}

static bool take_turn(hr_player *player, tally *sums, bool *worked, hr_error *err) {
    for (; sums->started < sums->total && hr_player_has_room(player); sums->started++)
        if (!hr_player_start(player, next_episode(&player->lineup, sums), err))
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

typedef struct {
    double sum, weight;
} weighted_mean;

// Without weight on any environment that has the figure, all of those count alike.
typedef struct {
    weighted_mean weighted, plain;
} overall;

static void add_figure(overall *figure, double value, double weight) {
    if (isnan(value))
        return;
    figure->weighted =
        (weighted_mean){figure->weighted.sum + weight * value, figure->weighted.weight + weight};
    figure->plain = (weighted_mean){figure->plain.sum + value, figure->plain.weight + 1};
}

static json_t *overall_json(const overall *figure) {
    const weighted_mean *mean = figure->weighted.weight > 0 ? &figure->weighted : &figure->plain;
    return hr_json_number(mean->sum / mean->weight);
}

static bool reject_all_failed(const hr_player *player, size_t entry, const hr_episode *last,
                              hr_error *err) {
    hr_error_set(err, player->faults ? HR_BAD_INPUT : HR_FAILURE,
                 "every episode failed; the last reason: %s",
                 player->faults && player->lineup.count == 1 ? player->last_fault.message
                                                             : last->error);
    return hr_mix_blame(&player->lineup.entries[entry], err);
}

// The run's own figures weigh the environments as training does.
static bool conclude(const hr_player *player, const tally *sums, json_t **result, hr_error *err) {
    const hr_lineup *lineup = &player->lineup;
    overall reward = {0}, success_rate = {0}, cut_share = {0};
    hr_episode_curves curves = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < lineup->count; i++) {
        const hr_mix_entry *entry = &lineup->entries[i];
        const hr_episode *outcomes = sums->outcomes + lineup->firsts[i];
        int64_t count = episodes_of(lineup, i);
        means own = average(outcomes, count);
        add_figure(&reward, own.reward, entry->weight);
        add_figure(&success_rate, own.success_rate, entry->weight);
        add_figure(&cut_share, own.cut_share, entry->weight);
        ok = isnan(own.reward)
                 ? reject_all_failed(player, i, &outcomes[count - 1], err)
                 : hr_episode_curves_add(&curves, entry->name, outcomes, (size_t)count, err);
    }
    if (ok)
        *result =
            json_pack("{s:I,s:o,s:o,s:o,s:I}", "episodes", (json_int_t)sums->total, "reward_mean",
                      overall_json(&reward), "success_rate", overall_json(&success_rate),
                      "cut_share", overall_json(&cut_share), "failed", (json_int_t)sums->failed);
    ok = ok && (*result || hr_no_memory(err)) && hr_curves_set(*result, &curves.sums, NULL, err);
    hr_episode_curves_free(&curves);
    return ok;
}

static void warn_of_repeats(const hr_player *player) {
    for (size_t i = 0; i < player->lineup.count; i++) {
        const char *name = player->lineup.entries[i].name;
        int64_t rows = (int64_t)player->lineup.sources[i].count;
        if (rows && episodes_of(&player->lineup, i) > rows)
            hr_log("%s%sthere are only %" PRId64 " held-out rows, so they repeat, with other seeds",
                   name ? name : "", name ? ": " : "", rows);
    }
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
        if (hr_run_is_resumed(config))
            hr_mix_warn_of_trained_rows(config);
    }
    hr_adapter_close(adapter);
    hr_player_close(&player);
    return ok;
}

// During training, the plan has seen to both.
static bool check_and_warn(const hr_player *player, const hr_trained *trained, size_t bytes,
                           hr_error *err) {
    if (trained)
        hr_mix_warn_of_trained_rows(player->config);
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
        player.lineup.step = trained ? trained->step : 0;
        sums.total = player.lineup.firsts[player.lineup.count];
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
