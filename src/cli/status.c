#include "run/status.h"
#include "cli/commands.h"

#include <stdio.h>

static double number(const json_t *status, const char *section, const char *key) {
    return json_number_value(
        json_object_get(section ? json_object_get(status, section) : status, key));
}

// A reason may quote an environment's output, which must not steer the terminal.
static void print_as_text(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool wide_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        c += wide_control;
        putchar(wide_control || *c == 0x7f || (*c < ' ' && *c != '\n') ? '?' : *c);
    }
}

static void print_plainly(const json_t *status) {
    const char *reason = hr_json_string_at(status, "reason");
    printf("%s at step %.0f%s", hr_json_string_at(status, "state"), number(status, NULL, "step"),
           reason ? ": " : "");
    print_as_text(reason ? reason : "");
    printf("\nepisodes  %.0f produced = %.0f trained + %.0f stale + %.0f no signal + %.0f failed + "
           "%.0f waiting\n",
           number(status, "episodes", "produced"), number(status, "episodes", "trained"),
           number(status, "episodes", "stale"), number(status, "episodes", "no_signal"),
           number(status, "episodes", "failed"), number(status, "episodes", "waiting"));
    printf("cut       %.1f%% of episodes met a limit on turns or length\n",
           100 * number(status, NULL, "cut_share"));
    printf("learner   busy %.1f s of %.1f s (%.0f%%)\n", number(status, "learner", "busy_s"),
           number(status, "learner", "wall_s"), 100 * number(status, "learner", "utilization"));
}

static bool run(const hr_args *args, hr_error *err) {
    json_t *status;
    if (!hr_run_status(args->subject, &status, err))
        return false;
    if (hr_args_text(args, "json"))
        return hr_print_json(status, err);
    print_plainly(status);
    json_decref(status);
    return true;
}

const hr_command hr_status_command = {
    .name = "status",
    .subject = "RUN",
    .summary = "Show a run's state, and what became of its episodes",
    .example = "headrace status runs/calculator --json",
    .flags = {HR_FLAG_JSON},
    .run = run,
};
