#include "task/go/go.h"

#include "task/go/open.h"

#include <math.h>

enum { DEFAULT_MINUTES = 10, MOST_VISITS = 100000 };

#define FIELD(name) offsetof(hr_go_settings, name)

static const char *const methods[] = {
    [HR_SEARCH_PUCT] = "puct", [HR_SEARCH_GUMBEL] = "gumbel", NULL};
static const char *const resignings[] = {[HR_GO_RESIGN_FINISH] = "finish",
                                         [HR_GO_RESIGN_STOP] = "stop",
                                         [HR_GO_RESIGN_NEVER] = "never",
                                         NULL};

static const hr_setting rows[] = {
    {"model", HR_SETTING_PATH, FIELD(model), .fallback = NULL},
    {"data", HR_SETTING_PATH, FIELD(data), .fallback = NULL},
    {"go.size", HR_SETTING_INT, FIELD(size), "9", HR_GO_MIN_SIZE, .max = HR_GO_MAX_SIZE},
    {"go.komi", HR_SETTING_REAL, FIELD(komi), NULL, -HR_GO_MAX_POINTS, .max = HR_GO_MAX_POINTS},
    {"network.architecture", HR_SETTING_CHOICE, FIELD(architecture), "fast",
     .choices = hr_go_architecture_names},
    {"network.blocks", HR_SETTING_INT, FIELD(blocks), "4", 1, .max = 128},
    {"network.channels", HR_SETTING_INT, FIELD(channels), "32", 16, .max = 1024},

    {"rollout.method", HR_SETTING_CHOICE, FIELD(method), "gumbel", .choices = methods},
    {"rollout.visits", HR_SETTING_INT, FIELD(visits), "24", 2, .max = MOST_VISITS},
    {"rollout.full_share", HR_SETTING_REAL, FIELD(full_share), "0.5", .max = 1, .above_min = true},
    {"rollout.quick_visits", HR_SETTING_INT, FIELD(quick_visits), "4", 1, .max = MOST_VISITS},
    {"rollout.quick_kept", HR_SETTING_REAL, FIELD(quick_kept), "0", .max = 1},
    {"rollout.considered", HR_SETTING_INT, FIELD(considered), "auto", 2, HR_GO_MAX_MOVES,
     .allow_auto = true},
    {"rollout.value_scale", HR_SETTING_REAL, FIELD(value_scale), "auto", 0.001, 100,
     .allow_auto = true},
    {"rollout.exploration", HR_SETTING_REAL, FIELD(exploration), "auto", 0.001, 100,
     .allow_auto = true},
    {"rollout.lead_share", HR_SETTING_REAL, FIELD(lead_share), "0.15", .max = 0.9},
    {"rollout.spare_eyes", HR_SETTING_BOOL, FIELD(spare_eyes), .fallback = "true"},
    {"rollout.concurrency", HR_SETTING_INT, FIELD(concurrency), "auto", 1, 65536,
     .allow_auto = true},
    {"rollout.evaluator", HR_SETTING_TEXT, FIELD(evaluator), .fallback = NULL},
    {"rollout.opening_share", HR_SETTING_REAL, FIELD(opening_share), "0.08", .max = 1},
    {"rollout.opening_temperature", HR_SETTING_REAL, FIELD(opening_temperature), "1.5", 0.1,
     .max = 100},
    {"rollout.komi_share", HR_SETTING_REAL, FIELD(komi_share), "0.25", .max = 1},
    {"rollout.komi_spread", HR_SETTING_REAL, FIELD(komi_spread), "auto", 0.5, HR_GO_MAX_POINTS,
     .allow_auto = true},
    {"rollout.resign", HR_SETTING_CHOICE, FIELD(resign), "finish", .choices = resignings},
    {"rollout.resign_value", HR_SETTING_REAL, FIELD(resign_value), "0.85", .max = 1,
     .above_min = true},
    {"rollout.finish_visits", HR_SETTING_INT, FIELD(finish_visits), "2", 1, .max = MOST_VISITS},
    {"rollout.audit_share", HR_SETTING_REAL, FIELD(audit_share), "0.1", .max = 1},

    {"learn.average", HR_SETTING_REAL, FIELD(average), "256", .min = 1},
    {"learn.policy_weight", HR_SETTING_REAL, FIELD(weights.policy), "1", .max = 1e3},
    {"learn.value_weight", HR_SETTING_REAL, FIELD(weights.value), "1", .max = 1e3},
    {"learn.reply_weight", HR_SETTING_REAL, FIELD(weights.reply), "0.15", .max = 1e3},
    {"learn.lead_weight", HR_SETTING_REAL, FIELD(weights.lead), "0.5", .max = 1e3},
    {"learn.ownership_weight", HR_SETTING_REAL, FIELD(weights.ownership), "1.5", .max = 1e3},
    {"learn.search_share", HR_SETTING_REAL, FIELD(value_mix.share), "0.5", .max = 1},
    {"learn.search_horizon", HR_SETTING_REAL, FIELD(value_mix.horizon), "8", .min = 1},

    {"eval.episodes", HR_SETTING_INT, FIELD(eval_games), "48", 2, .max = 1e6},
    {"eval.visits", HR_SETTING_INT, FIELD(eval_visits), "4", 1, .max = MOST_VISITS},
    {"eval.data", HR_SETTING_PATH, FIELD(eval_data), .fallback = NULL},
    {"eval.positions", HR_SETTING_INT, FIELD(eval_positions), "4096", 1, .max = 1e9},
    {"gate.episodes", HR_SETTING_INT, FIELD(gate_games), "48", 2, .max = 1e6},
};

static const hr_setting_rows own_rows = {rows, HR_COUNT(rows)};

static const hr_default defaults[] = {
    {"learn.batch", "64"},          {"learn.updates", "16"},
    {"learn.optimizer", "muon"},    {"learn.lr", "2.0e-3"},
    {"learn.warmup", "4"},          {"learn.beta2", "0.99"},
    {"learn.weight_decay", "0.02"}, {"learn.grad_clip", "4.0"},
    {"learn.window", "250000"},     {"learn.window_fill", "2000"},
    {"learn.window_growth", "0.3"}, {"learn.checkpoint_every", "100"},
    {"eval.every", "100"},          {0},
};

static const char *const shape_keys[] = {"network.architecture", "network.blocks",
                                         "network.channels", "go.size"};

static void settle(hr_run_config *config) {
    const hr_go_settings *settings = config->task_settings;
    for (size_t i = 0; settings->model && i < HR_COUNT(shape_keys); i++)
        hr_settings_drop_default(config->settings, shape_keys[i]);
    if (!hr_settings_given(config->settings, "learn.steps") && config->minutes == 0) {
        config->steps = 0;
        config->minutes = DEFAULT_MINUTES;
    }
}

static bool choose_komi(hr_go_shape *shape, const hr_run_config *config, bool inherited,
                        hr_error *err) {
    double komi = ((const hr_go_settings *)config->task_settings)->komi;
    if (hr_settings_given(config->settings, "go.komi"))
        shape->komi = (float)komi;
    else if (!inherited)
        shape->komi = shape->size == 7 ? 9 : 7.5F;
    return 2 * komi == floor(2 * komi) ||
           hr_reject(err, "%s: go.komi is %g, but must be a multiple of 0.5", config->path.text,
                     komi);
}

// Its tensors do not depend on the komi, nor for `fast` on the size.
static bool open_model(hr_go_network *network, const hr_run_config *config, hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    if (!hr_go_open_network(network, settings->model, err))
        return false;
    hr_go_shape *shape = &network->shape;
    const bool agrees[] = {settings->architecture == shape->architecture,
                           settings->blocks == shape->blocks,
                           settings->channels == shape->channels};
    for (size_t i = 0; i < HR_COUNT(agrees); i++)
        if (!agrees[i] && hr_settings_given(config->settings, shape_keys[i]))
            return hr_reject(err, "%s is a `%s` network of %d blocks and %d channels; remove %s",
                             settings->model, hr_go_architecture_names[shape->architecture],
                             shape->blocks, shape->channels, shape_keys[i]);
    int size = hr_settings_given(config->settings, "go.size") ? (int)settings->size : shape->size;
    if (!hr_go_network_check_size(network, size, err))
        return hr_fail_in(err, "%s", settings->model);
    bool same_size = size == shape->size;
    shape->size = size;
    return choose_komi(shape, config, same_size, err);
}

bool hr_go_open_start(hr_go_network *network, const hr_run_config *config, hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    *network = (hr_go_network){0};
    // An actor on another host gets the values as published weights.
    if (settings->model && config->terms && !hr_file_exists(settings->model) &&
        !hr_folder_exists(settings->model))
        return hr_go_open_blank(network, config->terms, err);
    if (settings->model)
        return open_model(network, config, err);
    hr_go_shape shape = {.architecture = settings->architecture,
                         .blocks = (int)settings->blocks,
                         .channels = (int)settings->channels,
                         .size = (int)settings->size};
    if (!choose_komi(&shape, config, false, err) ||
        !(hr_go_network_plan(network, shape, err) || hr_fail_in(err, "%s", config->path.text)) ||
        !hr_weights_allocate(&network->weights, err))
        return false;
    hr_go_network_initialize(network, (float *)network->weights.data, (uint64_t)config->seed);
    return true;
}

static int64_t group_size(const hr_run_config *config) {
    (void)config;
    return 1;
}

// The size and the komi cannot change, and a match takes nothing else from self-play.
static bool bears_on_scores(const char *key) {
    return strcmp(key, "eval.visits") == 0 || strcmp(key, "data") == 0 ||
           strcmp(key, "eval.data") == 0 || strcmp(key, "eval.positions") == 0;
}

const hr_task hr_go_task = {
    .name = "go",
    .settings = {&own_rows},
    .settings_size = sizeof(hr_go_settings),
    .defaults = defaults,
    .settle = settle,
    .learner = &hr_go_learner,
    .actor = &hr_go_actor,
    .window = &hr_go_window,
    .kept = &hr_go_average,
    .outside = &hr_go_outside,
    .suits_muon = true,
    .group_size = group_size,
    .terms = hr_go_terms,
    .plan_evaluation = hr_go_plan_evaluation,
    .evaluate = hr_go_evaluate,
    .bears_on_scores = bears_on_scores,
    .export = hr_go_export,
    .describe = hr_go_describe,
};
