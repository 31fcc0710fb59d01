// Rates a checkpoint by a match against those that were rated before it, back to the starting
// network at 0. Checkpoints are pruned, so the newest rated networks are kept in RUN/rated/.
#include "base/random.h"
#include "run/scores.h"
#include "task/go/contest.h"
#include "task/go/exchange/data.h"
#include "task/go/open.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { KEPT_NETWORKS = 12 };

static const uint64_t rating_key = 0x656c6f, gate_key = 0x67617465;

static hr_path rated_file(const char *run, int64_t step) {
    return hr_path_format("%s/rated/step-%06" PRId64 ".safetensors", run, step);
}

static hr_go_contest contest_for(const hr_run_config *config, const hr_go_network *network,
                                 hr_team *team, int64_t games) {
    const hr_go_settings *settings = config->task_settings;
    return (hr_go_contest){.network = network,
                           .challenger = (const float *)network->weights.data,
                           .games = (int)games,
                           .visits = (int)settings->eval_visits,
                           .team = team};
}

bool hr_go_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                           hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    hr_go_network network;
    bool ok = hr_go_open_start(&network, config, err);
    hr_go_contest contest = contest_for(
        config, &network, team, hr_max((int)settings->eval_games, (int)settings->gate_games));
    ok = ok && hr_go_contest_bytes(&contest, bytes, err);
    if (ok)
        *bytes += (1 + HR_GO_MOST_RIVALS) * network.weights.size;
    ok = ok && (!hr_go_has_exam(config) || hr_go_plan_exam(config, &network, team, bytes, err));
    hr_go_network_free(&network);
    return ok;
}

typedef struct {
    const hr_run_config *config;
    int64_t step;
    json_t *lines;
    hr_steps rated; // that still have their file, and 0
    hr_go_network network, rivals[HR_GO_MOST_RIVALS];
    int64_t rival_steps[HR_GO_MOST_RIVALS];
    double ratings[HR_GO_MOST_RIVALS];
    hr_go_contest contest;
} rating;

// NaN if the step has none under the present settings.
static double rating_of(const json_t *lines, int64_t step) {
    for (size_t i = json_array_size(lines); step > 0 && i-- > 0;) {
        const json_t *line = json_array_get(lines, i), *elo = json_object_get(line, "elo");
        if (hr_score_step(line) == step && json_is_number(elo) && !hr_score_is_outdated(line))
            return json_number_value(elo);
    }
    return step > 0 ? NAN : 0;
}

static bool find_rated(rating *self, hr_error *err) {
    const char *run = self->config->run;
    if (!hr_steps_add(&self->rated, 0, err) ||
        (self->step > 0 && !hr_scores_load(run, &self->lines, err)))
        return false;
    for (size_t i = 0; i < json_array_size(self->lines); i++) {
        int64_t step = hr_score_step(json_array_get(self->lines, i));
        if (step != self->step && hr_file_exists(rated_file(run, step).text) &&
            !isnan(rating_of(self->lines, step)) && !hr_steps_add(&self->rated, step, err))
            return false;
    }
    return true;
}

static bool add_rival(rating *self, int64_t step, hr_error *err) {
    int index = self->contest.rival_count++;
    hr_go_network *rival = &self->rivals[index];
    hr_path file = rated_file(self->config->run, step);
    bool saved = self->step > 0 && hr_file_exists(file.text);
    if (!(saved || step > 0 ? hr_go_network_load(rival, file.text, err)
                            : hr_go_open_start(rival, self->config, err)))
        return false;
    const hr_go_shape *own = &self->network.shape;
    if (rival->shape.architecture != own->architecture || rival->shape.blocks != own->blocks ||
        rival->shape.channels != own->channels || rival->weights.size != self->network.weights.size)
        return hr_reject(err, "%s gives another network than %s has; use that run's config.yaml",
                         saved ? file.text : self->config->path.text, self->config->run);
    self->rival_steps[index] = step;
    self->ratings[index] = rating_of(self->lines, step);
    self->contest.rivals[index].values = (const float *)rival->weights.data;
    return true;
}

// The first, second and fourth before it. An old checkpoint, whose own rivals are gone, also meets
// the next that is left.
static bool choose_rivals(rating *self, hr_error *err) {
    size_t before = 1, most = (size_t)hr_min(HR_GO_MOST_RIVALS, self->contest.games / 2);
    while (before < self->rated.count && self->rated.items[before] < self->step)
        before++;
    if (before == 1 && self->rated.count >= KEPT_NETWORKS && most > 1)
        return add_rival(self, 0, err) && add_rival(self, self->rated.items[1], err);
    for (size_t i = 0; i < most && (size_t)1 << i <= before; i++)
        if (!add_rival(self, self->rated.items[before - ((size_t)1 << i)], err))
            return false;
    return true;
}

static bool keep_network(const rating *self, hr_error *err) {
    const char *run = self->config->run;
    if (!hr_folder_make(hr_path_join(run, "rated").text, err) ||
        !hr_go_network_save(&self->network, self->contest.challenger, HR_F32,
                            rated_file(run, self->step).text, err))
        return false;
    for (size_t i = 1; i + KEPT_NETWORKS <= self->rated.count; i++)
        if (!hr_remove_tree(rated_file(run, self->rated.items[i]).text, err))
            return false;
    return true;
}

static json_t *result_of(const rating *self) {
    const hr_go_contest *contest = &self->contest;
    json_t *rivals = json_array();
    double games = 0, points = 0, elo = 0, error = 0;
    for (int i = 0; i < contest->rival_count; i++) {
        const hr_go_rival *rival = &contest->rivals[i];
        games += rival->games;
        points += rival->points;
        json_array_append_new(rivals,
                              json_pack("{s:I,s:i,s:f}", "step", (json_int_t)self->rival_steps[i],
                                        "games", rival->games, "points", rival->points));
    }
    if (self->step > 0)
        elo = hr_go_contest_rating(contest, self->ratings, &error);
    return json_pack("{s:I,s:o,s:o,s:f,s:f,s:o}", "episodes", (json_int_t)games, "reward_mean",
                     hr_json_float((float)(2 * points / games - 1)), "success_rate",
                     hr_json_float((float)(points / games)), "elo", round(10 * elo) / 10,
                     "elo_error", round(10 * error) / 10, "rivals", rivals);
}

bool hr_go_evaluate(const hr_run_config *config, const hr_evaluation *evaluation, json_t **result,
                    hr_error *err) {
    if (hr_go_has_exam(config))
        return hr_go_examine(config, evaluation, result, err);
    const hr_go_settings *settings = config->task_settings;
    const hr_trained *trained = evaluation->trained;
    rating self = {.config = config, .step = trained ? trained->step : 0};
    bool ok = trained ? hr_go_open_trained(&self.network, trained, err)
                      : hr_go_open_start(&self.network, config, err);
    self.contest = contest_for(config, &self.network, evaluation->team, settings->eval_games);
    self.contest.seed = hr_random_key(rating_key, (uint64_t)self.step);
    self.contest.stop = evaluation->stop;
    // The start is at 0 by definition, so training spares itself that match.
    bool training = evaluation->stop != NULL, plays = self.step > 0 || !training;
    ok = ok && find_rated(&self, err) &&
         (!plays || (choose_rivals(&self, err) && hr_go_contest_play(&self.contest, err)));
    *result = NULL;
    if (ok && !(training && atomic_load(evaluation->stop)))
        ok = (!training || keep_network(&self, err)) &&
             ((*result = result_of(&self)) || hr_no_memory(err));
    for (size_t i = 0; i < HR_COUNT(self.rivals); i++)
        hr_go_network_free(&self.rivals[i]);
    hr_go_network_free(&self.network);
    hr_steps_free(&self.rated);
    json_decref(self.lines);
    return ok;
}

bool hr_go_challenge(const hr_run_config *config, const hr_challenge *challenge, double *share,
                     hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    hr_go_network network, holder = {0};
    bool ok = hr_go_open_published(&network, challenge->identity, challenge->challenger, err) &&
              hr_go_open_published(&holder, challenge->identity, challenge->holder, err);
    hr_go_contest contest = contest_for(config, &network, challenge->team, settings->gate_games);
    contest.rivals[contest.rival_count++].values = (const float *)holder.weights.data;
    contest.seed = hr_random_key(gate_key, (uint64_t)challenge->step);
    contest.stop = challenge->stop;
    ok = ok && hr_go_contest_play(&contest, err);
    *share = contest.rivals[0].points / contest.games;
    hr_go_network_free(&network);
    hr_go_network_free(&holder);
    return ok;
}
