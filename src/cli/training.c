#include "cli/training.h"

#include "cli/runtime.h"
#include "cli/signals.h"
#include "env/interpreter.h"
#include "run/outside.h"
#include "run/ranks.h"
#include "run/status.h"
#include "run/train.h"
#include "task/tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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

// As for the host of users' code, the working folder stays off the path.
static const char jax_bootstrap[] =
    "import sys  # headrace.jax\n"
    "sys.path = [entry for entry in [sys.argv.pop(1)] + sys.path if entry]\n"
    "try:\n"
    "    from headrace.jax.__main__ import main\n"
    "except (ImportError, SyntaxError):\n"
    "    print('error: learn.backend is jax, but %s lacks Headrace; run `pip install \".[jax]\"` "
    "in its '\n"
    "          'repository with Python 3.11 or later, or set HEADRACE_PYTHON' % sys.executable, "
    "file=sys.stderr)\n"
    "    sys.exit(2)\n"
    "main()\n";

// This process becomes Python, which loads the same loop as a library. Returns only if that fails.
static bool become_jax(const hr_args *args, const hr_run_config *config,
                       const hr_train_options *options, hr_error *err) {
    hr_interpreter python;
    hr_interpreter_find(&python);
    hr_path threads = hr_path_format("--threads=%d", options->threads);
    hr_path data = hr_path_format("%d", (int)config->jax.data),
            tensor = hr_path_format("%d", (int)config->jax.tensor);
    const char **words = calloc((size_t)args->override_count + 12, sizeof *words), **end = words;
    if (!words)
        return hr_no_memory(err);
    const char *start[] = {python.python.text,
                           "-c",
                           jax_bootstrap,
                           python.words[3] ? python.words[3] : "",
                           data.text,
                           tensor.text,
                           args->subject,
                           threads.text,
                           options->learner_only ? NULL : "--act",
                           options->fresh ? "--fresh" : NULL,
                           hr_args_text(args, "json") ? "--json" : NULL};
    for (size_t i = 0; i < HR_COUNT(start); i++)
        if (start[i])
            *end++ = start[i];
    memcpy(end, args->overrides, (size_t)args->override_count * sizeof *end);
    setenv("HEADRACE_BINARY", hr_path_join(hr_binary_folder().text, "headrace").text, false);
    execvp(words[0], (char *const *)words);
    int cause = errno;
    free(words);
    return hr_reject(
        err,
        "learn.backend is jax, but %s cannot run (%s); set HEADRACE_PYTHON to a Python with "
        "`pip install \".[jax]\"`",
        python.python.text, strerror(cause));
}

bool hr_run_training(const hr_args *args, bool learner_only, hr_error *err) {
    hr_run_config config;
    hr_train_options options = {.fresh = hr_args_text(args, "fresh"),
                                .on_start = hr_catch_stop_signals,
                                .stop = &hr_stop_asked,
                                .learner_only = learner_only};
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &options.threads, err) &&
              (config.backend == HR_BACKEND_JAX
                   ? hr_outside_check(&config, err) && become_jax(args, &config, &options, err)
                   : hr_ranks_join(&config, err));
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
