#include "run/status.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/trained.h"
#include "run/curves.h"
#include "run/scores.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static double number(const json_t *status, const char *section, const char *key) {
    return json_number_value(
        json_object_get(section ? json_object_get(status, section) : status, key));
}

// A reason may quote an environment's output, which must not steer the terminal.
static void print_as_text(const char *text) {
    hr_buf shown = {0};
    hr_utf8_append_printable(&shown, text, strlen(text), "\n");
    fputs(hr_buf_text(&shown), stdout);
    hr_buf_free(&shown);
}

static void print_episodes(const json_t *status) {
    printf("episodes  %.0f produced = %.0f trained + %.0f stale + %.0f no signal + %.0f failed + "
           "%.0f waiting\n",
           number(status, "episodes", "produced"), number(status, "episodes", "trained"),
           number(status, "episodes", "stale"), number(status, "episodes", "no_signal"),
           number(status, "episodes", "failed"), number(status, "episodes", "waiting"));
    printf("cut       %.1f%% of episodes met a limit on turns or length\n",
           100 * number(status, NULL, "cut_share"));
}

// A row may give several sequences: a pair's two answers, or the pieces of a long text.
static void print_sequences(const json_t *status) {
    printf("sequences %.0f read = %.0f trained + %.0f skipped + %.0f waiting\n",
           number(status, "episodes", "produced"), number(status, "episodes", "trained"),
           number(status, "episodes", "failed"), number(status, "episodes", "waiting"));
    printf("cut       %.1f%% of sequences met rollout.max_length\n",
           100 * number(status, NULL, "cut_share"));
}

static void print_window(const json_t *status, const char *group_name) {
    printf("%-9s %.0f produced = %.0f admitted + %.0f with nothing to learn + %.0f failed + %.0f "
           "waiting\n",
           group_name, number(status, "episodes", "produced"),
           number(status, "episodes", "trained"), number(status, "episodes", "no_signal"),
           number(status, "episodes", "failed"), number(status, "episodes", "waiting"));
    printf("cut       %.1f%% of %s met a limit on their length\n",
           100 * number(status, NULL, "cut_share"), group_name);
}

enum { LABEL_WIDTH = 10 };

static void print_curves(const json_t *curves) {
    hr_buf lines = {0};
    hr_curves_describe(&lines, curves, LABEL_WIDTH);
    if (lines.size)
        printf("curves    over the whole run%s\n", hr_buf_text(&lines));
    hr_buf_free(&lines);
}

static void print_score(const char *label, const json_t *line) {
    if (!json_is_object(line))
        return;
    hr_buf words = {0};
    hr_score_describe(&words, line);
    if (hr_score_is_outdated(line))
        hr_buf_puts(&words, "  (under earlier settings)");
    hr_curves_describe(&words, line, LABEL_WIDTH);
    printf("%-9s step %" PRId64 ": %s\n", label, hr_score_step(line), hr_buf_text(&words));
    hr_buf_free(&words);
}

static void print_worker(const json_t *worker, const char *label, const char *unit) {
    const char *role = hr_json_string_at(worker, "role"), *name = hr_json_string_at(worker, "name");
    hr_buf line = {0};
    hr_buf_printf(&line, "%-9s %-7s ", label, role);
    hr_utf8_append_printable(&line, name, strlen(name), "");
    if (number(worker, NULL, "ranks") > 1)
        hr_buf_printf(&line, " (%.0f ranks)", number(worker, NULL, "ranks"));
    if (strcmp(role, "standby") != 0)
        hr_buf_printf(&line, "  %.0f %s, %.1f a second; at step %.0f of epoch %.0f;",
                      number(worker, NULL, "done"), strcmp(role, "actor") == 0 ? unit : "steps",
                      number(worker, NULL, "rate"), number(worker, NULL, "step"),
                      number(worker, NULL, "epoch"));
    printf("%s %s %.1f s ago\n", hr_buf_text(&line),
           json_is_true(json_object_get(worker, "left")) ? "left" : "seen",
           number(worker, NULL, "silent_s"));
    hr_buf_free(&line);
}

static void print_workers(const json_t *workers, const hr_task *task) {
    const char *unit = task->window                ? task->window->group_name
                       : hr_task_has_rewards(task) ? "episodes"
                                                   : "sequences";
    for (size_t i = 0; i < json_array_size(workers); i++)
        print_worker(json_array_get(workers, i), i ? "" : "workers", unit);
}

static void print_plainly(const json_t *status, const hr_task *task) {
    const char *reason = hr_json_string_at(status, "reason");
    printf("%s at step %.0f%s", hr_json_string_at(status, "state"), number(status, NULL, "step"),
           reason ? ": " : "");
    print_as_text(reason ? reason : "");
    putchar('\n');
    if (task->window)
        print_window(status, task->window->group_name);
    else
        (hr_task_has_rewards(task) ? print_episodes : print_sequences)(status);
    if (number(status, NULL, "trimmed") > 0)
        printf("trimmed   the oldest %.0f are no longer stored, to keep within learn.max_disk\n",
               number(status, NULL, "trimmed"));
    printf("learner   busy %.1f s of %.1f s (%.0f%%)\n", number(status, "learner", "busy_s"),
           number(status, "learner", "wall_s"), 100 * number(status, "learner", "utilization"));
    print_curves(json_object_get(status, "curves"));
    const json_t *scores = json_object_get(status, "eval");
    print_score("eval", json_object_get(scores, "last"));
    print_score("best", json_object_get(scores, "best"));
    if (number(status, "eval", "failed") > 0)
        printf("unscored  %.0f evaluations failed or were skipped; evals.jsonl says why\n",
               number(status, "eval", "failed"));
    print_workers(json_object_get(status, "workers"), task);
}

static bool run(const hr_args *args, hr_error *err) {
    json_t *status;
    const hr_task *task;
    hr_found_run found;
    bool known = hr_find_run(&found, &task, args->subject, err);
    hr_store_close(found.store);
    if (!known || !hr_run_status(args->subject, &status, err))
        return false;
    if (hr_args_text(args, "json"))
        return hr_print_json(status, err);
    print_plainly(status, task);
    json_decref(status);
    return true;
}

const hr_command hr_status_command = {
    .name = "status",
    .subject = "RUN",
    .summary = "Show a run's state, and what became of its episodes",
    .details = "RUN is the run's folder or, for a run on a server, redis://HOST#NAME.",
    .example = "headrace status runs/calculator --json",
    .flags = {HR_FLAG_JSON},
    .run = run,
};
