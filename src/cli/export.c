#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/trained.h"
#include "task/tasks.h"

#include <inttypes.h>
#include <stdio.h>

static bool read_options(const hr_args *args, hr_export_options *options, hr_error *err) {
    const char *dtype = hr_args_text(args, "dtype");
    *options = (hr_export_options){hr_args_text(args, "to"), hr_args_text(args, "merge"),
                                   dtype && strcmp(dtype, "bf16") == 0 ? HR_BF16 : HR_F32};
    if (dtype && strcmp(dtype, hr_types[options->type].name) != 0)
        return hr_reject(err, "--dtype is '%s', but must be f32 or bf16", dtype);
    return (options->folder && options->folder[0]) ||
           hr_reject(err, "--to is missing; see `headrace export --help`");
}

static bool report(const hr_args *args, const char *folder, int64_t step, hr_error *err) {
    if (hr_args_text(args, "json"))
        return hr_print_json(json_pack("{s:o,s:I}", "folder", hr_json_text(folder, strlen(folder)),
                                       "step", (json_int_t)step),
                             err);
    printf("step %" PRId64 " is in %s\n", step, folder);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_export_options options;
    hr_run_config config = {0};
    hr_run_record record = {0};
    hr_trained trained;
    hr_pool *pool = NULL;
    int64_t step;
    int threads;
    bool ok = read_options(args, &options, err) && hr_args_threads(args, &threads, err) &&
              hr_args_checkpoint(args, args->subject, &record, &trained, &step, err) &&
              hr_run_config_open_saved(&config, args->subject, hr_tasks, err) &&
              hr_pool_open(&pool, threads, -1, err) &&
              config.task->export(&config, &trained, &options, hr_pool_team(pool, 0), err) &&
              report(args, options.folder, step, err);
    hr_pool_close(pool);
    json_decref(record.identity);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_export_command = {
    .name = "export",
    .subject = "RUN",
    .summary = "Write a run's weights for transformers and PEFT",
    .details =
        "Gives a PEFT adapter, or a whole model with --merge or if every weight was trained.",
    .example = "headrace export runs/calculator --to calculator-adapter",
    .flags = {{"to", "DIR", "the folder to write"},
              {"merge", NULL, "add the adapter into the model's weights"},
              {"dtype", "TYPE", "f32 (default) or bf16, which rounds small updates"},
              HR_FLAG_CHECKPOINT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
