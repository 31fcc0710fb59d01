#include "base/log.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/trained.h"
#include "run/curves.h"
#include "run/scores.h"
#include "task/tasks.h"

#include <inttypes.h>
#include <stdio.h>

static void print_plainly(const json_t *result) {
    hr_buf words = {0};
    hr_score_describe(&words, result);
    hr_curves_describe(&words, result, 2);
    printf("%s\n", hr_buf_text(&words));
    hr_buf_free(&words);
}

static bool evaluate(const hr_args *args, hr_run_config *config, hr_team *team, hr_error *err) {
    bool base = hr_args_text(args, "base");
    if (base && hr_args_text(args, "checkpoint"))
        return hr_reject(err, "give --base or --checkpoint, not both");
    if (!base && !hr_run_exists(config->run))
        return hr_reject(
            err, "there is no run in %s; train first, or pass --base for the untrained model",
            config->run);
    hr_run_record record = {0};
    hr_trained trained;
    int64_t step = 0;
    json_t *result = NULL;
    bool ok = base || hr_args_checkpoint(args, config->run, &record, &trained, &step, err);
    const char *which = hr_args_text(args, "checkpoint");
    if (ok && which && strcmp(which, "best") == 0)
        hr_log("the best checkpoint is that of step %" PRId64, step);
    config->started = record.started;
    hr_evaluation evaluation = {.trained = base ? NULL : &trained, .team = team};
    ok = ok && config->task->evaluate(config, &evaluation, &result, err);
    json_decref(record.identity);
    if (!ok)
        return false;
    json_object_set_new(result, "step", json_integer(step));
    if (hr_args_text(args, "json"))
        return hr_print_json(result, err);
    print_plainly(result);
    json_decref(result);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    hr_pool *pool = NULL;
    int threads;
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &threads, err) && hr_pool_open(&pool, threads, -1, err) &&
              evaluate(args, &config, hr_pool_team(pool, 0), err);
    hr_pool_close(pool);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_eval_command = {
    .name = "eval",
    .subject = "CONFIG",
    .summary = "Score a run's weights on held-out tasks or rows, or rate its Go network",
    .example = "headrace eval examples/calculator.yaml --base",
    .takes_overrides = true,
    .flags = {{"base", NULL, "use the untrained model"},
              HR_FLAG_CHECKPOINT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
