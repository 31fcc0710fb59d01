// The task `go`: self-play into a replay window. docs/go/selfplay.md has its keys.
#ifndef HR_TASK_GO_GO_H
#define HR_TASK_GO_GO_H

#include "go/game.h"
#include "run/task.h"
#include "task/go/samples.h"

extern const hr_task hr_go_task;

// The rest is shared by the task's files.

typedef enum { HR_GO_RESIGN_FINISH, HR_GO_RESIGN_STOP, HR_GO_RESIGN_NEVER } hr_go_resigning;

// Where a key allows `auto`, that is 0.
typedef struct {
    const char *model, *data, *eval_data, *evaluator;
    int64_t size, blocks, channels;
    double komi;
    hr_go_architecture architecture;

    hr_search_method method;
    int64_t visits, quick_visits, considered, concurrency;
    double full_share, quick_kept, value_scale, exploration, lead_share;
    bool spare_eyes;
    double opening_share, opening_temperature, komi_share, komi_spread;
    hr_go_resigning resign;
    double resign_value, audit_share;
    int64_t finish_visits;

    double average;
    hr_go_losses weights;
    hr_go_value_mix value_mix;

    int64_t eval_games, eval_visits, eval_positions, gate_games;
} hr_go_settings;

// The network that the run starts from, with its values. Free it even after a failure.
bool hr_go_open_start(hr_go_network *network, const hr_run_config *config, hr_error *err);

extern const hr_learner_calls hr_go_learner;
extern const hr_window_calls hr_go_window;
extern const hr_kept_calls hr_go_average;
extern const hr_outside_calls hr_go_outside;
extern const hr_actor_calls hr_go_actor;

bool hr_go_terms(const hr_run_config *config, json_t *terms, hr_error *err);
bool hr_go_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                           hr_error *err);
bool hr_go_evaluate(const hr_run_config *config, const hr_evaluation *evaluation, json_t **result,
                    hr_error *err);
bool hr_go_challenge(const hr_run_config *config, const hr_challenge *challenge, double *share,
                     hr_error *err);
bool hr_go_export(const hr_run_config *config, const hr_trained *trained,
                  const hr_export_options *options, hr_team *team, hr_error *err);
bool hr_go_describe(const hr_stored_group *group, json_t *episodes, hr_error *err);

#endif
