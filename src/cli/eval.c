#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/trained.h"
#include "task/tasks.h"

#include <stdio.h>

static void print_plainly(const json_t *result) {
    const json_t *success = json_object_get(result, "success_rate");
    printf("%lld episodes  mean reward %.3f",
           json_integer_value(json_object_get(result, "episodes")),
           json_number_value(json_object_get(result, "reward_mean")));
    if (json_is_number(success))
        printf("  success %.1f%%", 100 * json_number_value(success));
    if (json_integer_value(json_object_get(result, "failed")) > 0)
        printf("  failed %lld", json_integer_value(json_object_get(result, "failed")));
    printf("  cut %.1f%%\n", 100 * json_number_value(json_object_get(result, "cut_share")));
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
    config->started = record.started;
    ok = ok && config->task->evaluate(
                   config, &(hr_evaluation){.trained = base ? NULL : &trained, .team = team},
                   &result, err);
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
    .summary = "Play held-out tasks with a run's weights",
    .example = "headrace eval examples/calculator.yaml --base",
    .takes_overrides = true,
    .flags = {{"base", NULL, "use the untrained model"},
              HR_FLAG_CHECKPOINT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
