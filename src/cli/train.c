#include "run/train.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/signals.h"
#include "run/status.h"
#include "task/tasks.h"

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    hr_train_options options = {.fresh = hr_args_text(args, "fresh"),
                                .on_start = hr_catch_stop_signals,
                                .stop = &hr_stop_asked};
    json_t *status;
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &options.threads, err) && hr_train(&config, &options, err) &&
              (!hr_args_text(args, "json") ||
               (hr_run_status(config.run, &status, err) && hr_print_json(status, err)));
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_train_command = {
    .name = "train",
    .subject = "CONFIG",
    .summary = "Train a model, or resume its run",
    .details = "Ctrl-C stops with a checkpoint, and the same command carries on from there.\n"
               "Raising learn.steps carries a finished run on.\n"
               "eval.every=N evaluates as it goes, and keeps the best checkpoint.",
    .example = "headrace train examples/calculator.yaml seed=2 run=runs/second",
    .takes_overrides = true,
    .flags = {{"fresh", NULL, "start anew, and keep the old folder as RUN.old-N"},
              HR_FLAG_THREADS,
              {"json", NULL, "print the final status as JSON"}},
    .run = run,
};
