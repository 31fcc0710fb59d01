#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/trained.h"
#include "task/tasks.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

typedef struct {
    hr_export_options options;
    hr_path folder, gguf;
} destination;

static bool read_type(const hr_args *args, bool gguf, hr_type *type, hr_error *err) {
    static const hr_type types[] = {HR_F32, HR_BF16, HR_F16, HR_Q8}; // the last two need GGUF
    const char *name = hr_args_text(args, "dtype");
    *type = gguf ? HR_F16 : HR_F32;
    for (size_t i = 0; name && i < (gguf ? HR_COUNT(types) : 2); i++) {
        *type = types[i];
        if (strcmp(name, hr_types[*type].name) == 0)
            return true;
    }
    return !name || hr_reject(err, "--dtype is '%s', but must be %s", name,
                              gguf ? "f16, q8, bf16 or f32" : "f32 or bf16, unless with --gguf");
}

static bool read_destination(const hr_args *args, destination *out, hr_error *err) {
    const char *to = hr_args_text(args, "to");
    if (!to || !to[0])
        return hr_reject(err, "--to is missing; see `headrace export --help`");
    const char *dot = strrchr(to, '.');
    bool file = dot && strcasecmp(dot, ".gguf") == 0 && !hr_folder_exists(to);
    bool gguf = file || hr_args_text(args, "gguf");
    out->folder = file ? hr_path_parent(to) : hr_path_format("%s", to);
    out->gguf = file ? hr_path_format("%s", to) : hr_path_join(to, "model.gguf");
    out->options = (hr_export_options){.folder = out->folder.text,
                                       .gguf = gguf ? out->gguf.text : NULL,
                                       .merge = hr_args_text(args, "merge")};
    return read_type(args, gguf, &out->options.type, err);
}

static bool report(const hr_args *args, const hr_export_options *options, int64_t step,
                   hr_error *err) {
    const char *folder = options->folder, *gguf = options->gguf;
    if (hr_args_text(args, "json"))
        return hr_print_json(
            json_pack("{s:o,s:o*,s:I}", "folder", hr_json_text(folder, strlen(folder)), "file",
                      gguf ? hr_json_text(gguf, strlen(gguf)) : NULL, "step", (json_int_t)step),
            err);
    printf("step %" PRId64 " is in %s\n", step, gguf ? gguf : folder);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    destination to;
    hr_run_config config = {0};
    hr_run_record record = {0};
    hr_trained trained;
    hr_pool *pool = NULL;
    int64_t step;
    int threads;
    bool ok = read_destination(args, &to, err) && hr_args_threads(args, &threads, err) &&
              hr_args_checkpoint(args, args->subject, &record, &trained, &step, err) &&
              hr_run_config_open_saved(&config, args->subject, hr_tasks, err) &&
              hr_pool_open(&pool, threads, -1, err);
    config.started = record.started;
    ok = ok && config.task->export(&config, &trained, &to.options, hr_pool_team(pool, 0), err) &&
         report(args, &to.options, step, err);
    hr_pool_close(pool);
    json_decref(record.identity);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_export_command = {
    .name = "export",
    .subject = "RUN",
    .summary = "Write a run's weights for transformers, PEFT, llama.cpp or Ollama",
    .details =
        "Gives a PEFT adapter, or a whole model with --merge or if every weight was trained.\n"
        "--gguf gives the whole model as model.gguf, and a Modelfile for Ollama beside it.\n"
        "A Go run gives network.safetensors and, for `zero` on 19x19, Leela Zero's file too.",
    .example = "headrace export runs/calculator --to calculator-adapter",
    .flags = {{"to", "DIR", "the folder to write, or a file that ends in .gguf"},
              {"merge", NULL, "add the adapter into the model's weights"},
              {"gguf", NULL, "write GGUF, with the adapter merged"},
              {"dtype", "TYPE", "f32 (default) or bf16; for GGUF also f16 (default) and q8"},
              HR_FLAG_CHECKPOINT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
