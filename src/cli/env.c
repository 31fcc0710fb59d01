#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/transcript.h"
#include "task/agent/trial/trial.h"
#include "task/tasks.h"

#include <stdio.h>

enum { DEFAULT_EPISODES = 16, MOST_EPISODES = 1024, FINDING_WIDTH = 86 };

static void append_summary(hr_buf *out, const json_t *episodes) {
    size_t played = 0, scored = 0, judged = 0, successes = 0;
    double reward = 0;
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        const json_t *episode = json_array_get(episodes, i);
        if (strcmp(hr_json_string_at(episode, "split"), "train") != 0)
            continue;
        played++;
        scored += json_is_number(json_object_get(episode, "reward"));
        reward += json_number_value(json_object_get(episode, "reward"));
        judged += json_is_boolean(json_object_get(episode, "success"));
        successes += json_is_true(json_object_get(episode, "success"));
    }
    hr_buf_printf(out, "\n== Training episodes: %zu", played);
    if (scored)
        hr_buf_printf(out, ", mean reward %.3g", reward / (double)scored);
    if (judged)
        hr_buf_printf(out, ", successes: %zu", successes);
    hr_buf_putc(out, '\n');
}

static void break_lines(hr_buf *text) {
    for (size_t at = 0, line = 0, space = 0; at < text->size; at++) {
        if (text->data[at] == '\n')
            line = at + 1;
        else if (text->data[at] == ' ')
            space = at;
        if (at >= line + FINDING_WIDTH && space > line) {
            text->data[space] = '\n';
            line = space + 1;
        }
    }
}

static void append_findings(hr_buf *out, const json_t *findings) {
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        hr_buf text = {0};
        if (hr_json_string_at(finding, "env"))
            hr_buf_printf(&text, "%s: ", hr_json_string_at(finding, "env"));
        hr_buf_printf(&text, "%s\n%s", hr_json_string_at(finding, "message"),
                      hr_json_string_at(finding, "way_out"));
        break_lines(&text);
        hr_transcript_entry(out, hr_json_string_at(finding, "severity"), hr_buf_text(&text),
                            text.size);
        out->failed |= text.failed;
        hr_buf_free(&text);
    }
    if (json_array_size(findings) == 0)
        hr_buf_puts(out, "  Nothing is amiss.\n");
}

static bool print_plainly(const json_t *report, hr_error *err) {
    hr_buf out = {0};
    hr_transcript_append(&out, json_object_get(report, "episodes"));
    append_summary(&out, json_object_get(report, "episodes"));
    append_findings(&out, json_object_get(report, "findings"));
    bool ok = hr_buf_check(&out, err) && ((fputs(out.data, stdout) >= 0 && fflush(stdout) == 0) ||
                                          hr_fail_errno(err, "cannot write the output"));
    hr_buf_free(&out);
    return ok;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    hr_pool *pool = NULL;
    int threads;
    int64_t episodes = DEFAULT_EPISODES;
    json_t *report = NULL;
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_integer(args, "episodes", 1, MOST_EPISODES, &episodes, err) &&
              hr_args_threads(args, &threads, err) && hr_pool_open(&pool, threads, -1, err) &&
              hr_trial_run(&config, (int)episodes, hr_pool_team(pool, 0), &report, err) &&
              (hr_args_text(args, "json") ? hr_print_json(json_incref(report), err)
                                          : print_plainly(report, err)) &&
              (json_is_true(json_object_get(report, "ok")) ||
               hr_fail(err, "the check found mistakes; mend them before you train"));
    json_decref(report);
    hr_pool_close(pool);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_env_check_command = {
    .name = "env check",
    .subject = "CONFIG",
    .summary = "Play a few episodes, show them, and point out mistakes",
    .details = "The untrained model plays, and the run folder is left alone. The exit status is 1\n"
               "if there is a mistake, and 0 if there is only advice.",
    .example = "headrace env check examples/calculator.yaml --episodes 8",
    .takes_overrides = true,
    .flags = {{"episodes", "N", "training episodes of each environment (default: 16)"},
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
