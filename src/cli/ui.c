#include "ui/ui.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/door.h"
#include "cli/signals.h"

#include <stdio.h>

static const hr_door_terms door_terms = {7700, "token", "HEADRACE_UI_TOKEN", "token"};

static bool add_runs(hr_shown_runs *runs, const hr_args *args, hr_error *err) {
    bool ok = hr_shown_runs_add(runs, args->subject, err);
    for (int i = 0; ok && i < args->override_count; i++)
        ok = hr_shown_runs_add(runs, args->overrides[i], err);
    return ok;
}

static bool announce(const hr_shown_runs *runs, const hr_listener *listener, bool as_json,
                     hr_error *err) {
    hr_log("Showing %zu %s. Ctrl-C stops.", runs->count, runs->count == 1 ? "run" : "runs");
    if (!as_json)
        puts(listener->url);
    return (!as_json || hr_print_json(json_pack("{ss}", "url", listener->url), err)) &&
           (fflush(stdout) == 0 || hr_fail_errno(err, "cannot write the output"));
}

static bool run(const hr_args *args, hr_error *err) {
    hr_shown_runs runs = {0};
    hr_listener listener = {.fd = -1};
    hr_address address;
    const char *token;
    bool ok = hr_args_door(args, &door_terms, &address, &token, err) &&
              add_runs(&runs, args, err) && hr_listener_open(&listener, address, err);
    if (ok)
        hr_catch_stop_signals();
    ok = ok && announce(&runs, &listener, hr_args_text(args, "json"), err) &&
         hr_ui_serve(&runs, &listener, token, &hr_stop_asked, err);
    hr_listener_close(&listener);
    hr_shown_runs_free(&runs);
    return ok;
}

const hr_command hr_ui_command = {
    .name = "ui",
    .subject = "RUN",
    .takes_more_subjects = true,
    .summary = "Show runs in a browser, live or afterwards",
    .details =
        "RUN is a run's folder, a folder of runs, or redis://HOST#NAME. It prints the address\n"
        "to open, where /metrics also serves Prometheus. It changes nothing.",
    .example = "headrace ui runs/calculator runs/sql --port 7700",
    .flags = {{"port", "P", "0 picks a free one (default: 7700)"},
              {"host", "ADDRESS", "any but loopback needs a token (default: 127.0.0.1)"},
              {"token", "TOKEN", "what visitors must give (default: $HEADRACE_UI_TOKEN, or none)"},
              {"json", NULL, "print the address as JSON"}},
    .run = run,
};
