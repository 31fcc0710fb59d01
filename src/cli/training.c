#include "cli/training.h"

#include "cli/runtime.h"
#include "cli/signals.h"
#include "run/ranks.h"
#include "run/status.h"
#include "run/train.h"
#include "task/tasks.h"

static bool lead(const hr_args *args, hr_run_config *config, const hr_train_options *options,
                 hr_error *err) {
    json_t *status;
    return hr_train(config, options, err) &&
           (!hr_args_text(args, "json") ||
            (hr_run_own_status(config, &status, err) && hr_print_json(status, err)));
}

static bool take_part(const hr_args *args, hr_run_config *config, const hr_train_options *options,
                      hr_error *err) {
    if (hr_ranks_count(config) > 1 && !options->learner_only)
        return hr_reject(err,
                         "`headrace train` is one process, but %d ranks were started; start "
                         "`headrace learner` under mpirun, and `headrace actor` beside it",
                         hr_ranks_count(config));
    if (hr_ranks_own(config) == 0)
        return lead(args, config, options, err);
    hr_catch_stop_signals();
    return hr_ranks_follow(
        config, config->learner_threads ? (int)config->learner_threads : options->threads,
        options->stop, err);
}

bool hr_run_training(const hr_args *args, bool learner_only, hr_error *err) {
    hr_run_config config;
    hr_train_options options = {.fresh = hr_args_text(args, "fresh"),
                                .on_start = hr_catch_stop_signals,
                                .stop = &hr_stop_asked,
                                .learner_only = learner_only};
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &options.threads, err) && hr_ranks_join(&config, err);
    if (ok) {
        if (!hr_args_text(args, "threads"))
            options.threads = hr_ranks_cores(&config);
        ok = take_part(args, &config, &options, err);
        if (!hr_ranks_leave(&config, ok ? NULL : err))
            err->message[0] = '\0';
    }
    hr_run_config_close(&config);
    return ok;
}
