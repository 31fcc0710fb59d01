#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/signals.h"
#include "run/act.h"
#include "task/tasks.h"

#include <stdio.h>

static bool print_event(json_t *event, hr_error *err) {
    return hr_print_json(event, err) &&
           (fflush(stdout) == 0 || hr_fail_errno(err, "cannot write the output"));
}

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    hr_act_options options = {.stop = &hr_stop_asked,
                              .listener = hr_args_text(args, "json") ? print_event : NULL};
    hr_catch_stop_signals();
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &options.threads, err) && hr_act(&config, &options, err);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_actor_command = {
    .name = "actor",
    .subject = "CONFIG",
    .summary = "Play episodes for a run's learner",
    .details = "Start any number, before or after `headrace learner` or `train`, with its config.\n"
               "With `store` they may be on other hosts. Each ends when the run is finished.",
    .example = "headrace actor examples/calculator.yaml store=redis://10.0.0.1",
    .takes_overrides = true,
    .flags = {HR_FLAG_THREADS,
              {"json", NULL, "print a JSON line for each delivery and each change of weights"}},
    .run = run,
};
