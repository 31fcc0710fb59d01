#include "run/audit.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/signals.h"
#include "task/tasks.h"

#include <math.h>
#include <stdio.h>

// NaN where the report has null.
static double at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

// A supervised task has no environment, and nothing that could go stale.
static bool plays(const json_t *report) {
    return json_is_object(json_object_get(report, "environment"));
}

// Three digits, and never an exponent.
static int decimals(double value) {
    return value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : value >= 0.1 ? 3 : 4;
}

static void print_rate(const json_t *part, const char *key, const char *unit) {
    double value = at(part, key);
    if (!isnan(value))
        printf(", %.*f %s", decimals(value), value, unit);
}

static void print_latencies(const json_t *env) {
    static const char *const rows[][2] = {{"reset_s", "reset"},
                                          {"reply_s", "reply"},
                                          {"last_reply_s", "last reply"},
                                          {"episode_s", "episode"},
                                          {"group_s", "group"}};
    printf("Seconds waited   median       95%%       99%%       max\n");
    for (size_t i = 0; i < HR_COUNT(rows); i++) {
        const json_t *row = json_object_get(env, rows[i][0]);
        if (json_is_object(row))
            printf("  %-11s %9.3f %9.3f %9.3f %9.3f\n", rows[i][1], at(row, "median"),
                   at(row, "p95"), at(row, "p99"), at(row, "max"));
    }
    printf("  over %.0f episodes, %.0f at once; %.1f%% failed\n\n", at(env, "episodes"),
           at(env, "at_once"), 100 * at(env, "failed_share"));
}

static const json_t *begin_part(const json_t *report, const char *name) {
    const json_t *part = json_object_get(report, name);
    double rate = at(part, "steps_per_s");
    printf("  %-11s %.*f steps/s", name, decimals(rate), rate);
    return part;
}

static void print_rates(const json_t *report) {
    printf("The most that each part can do\n");
    if (json_is_true(json_object_get(json_object_get(report, "environment"), "queues"))) {
        print_rate(begin_part(report, "environment"), "requests_per_s", "requests/s");
        printf("; requests wait for each other\n");
    }
    const json_t *part = begin_part(report, "actor");
    print_rate(part, "episodes_per_s", "episodes/s");
    print_rate(part, "tokens_per_s", plays(report) ? "sampled tokens/s" : "tokens/s");
    if (plays(report))
        printf("; %.0f%% of %.0f groups had signal", 100 * at(part, "signal_share"),
               at(part, "groups"));
    printf("\n");
    part = begin_part(report, "store");
    print_rate(part, "groups_per_s", "groups/s");
    print_rate(part, "publish_s", "s to publish");
    print_rate(part, "between_steps_s", "s between steps\n");
    part = begin_part(report, "learner");
    print_rate(part, "episodes_per_s", "episodes/s");
    print_rate(part, "tokens_per_s", "tokens/s");
    print_rate(part, "step_s", "s a step\n");
}

static void print_predictions(const json_t *predicted) {
    static const char *const names[] = {"configured", "synchronous", "advised", "scaled"};
    bool priced = !isnan(at(json_object_get(predicted, names[0]), "cost"));
    bool scaled = at(json_object_get(predicted, "scaled"), "actors") > 1;
    printf("\nPredicted     max_staleness  actors  utilisation  stale   steps    hours%s\n",
           priced ? "      cost      idle" : "");
    for (size_t i = 0; i < HR_COUNT(names) - !scaled; i++) {
        const json_t *row = json_object_get(predicted, names[i]);
        printf("  %-11s %13.0f %7.0f %11.1f%% %5.1f%% %7.0f %8.*f", names[i],
               at(row, "max_staleness"), at(row, "actors"), 100 * at(row, "utilization"),
               100 * at(row, "stale_share"), at(row, "steps"), decimals(at(row, "hours")),
               at(row, "hours"));
        if (priced)
            printf(" %9.2f %9.2f", at(row, "cost"), at(row, "idle_cost"));
        printf("\n");
    }
}

static void print_duration(const json_t *outlook) {
    double hours = at(outlook, "hours");
    printf("\nPredicted   %.0f steps in %.*f hours, at %.1f%% utilisation", at(outlook, "steps"),
           decimals(hours), hours, 100 * at(outlook, "utilization"));
    if (!isnan(at(outlook, "cost")))
        printf("; cost %.2f, of which idle %.2f", at(outlook, "cost"), at(outlook, "idle_cost"));
}

static void print_verdict(const json_t *report) {
    const json_t *memory = json_object_get(report, "memory");
    const json_t *advice = json_object_get(report, "advice");
    const char *bottleneck = hr_json_string_at(report, "bottleneck");
    const double gibibyte = 1 << 30;
    printf("\nMemory      %.2f GiB (learner %.2f, actor %.2f) of %.1f free\n",
           at(memory, "total_bytes") / gibibyte, at(memory, "learner_bytes") / gibibyte,
           at(memory, "actor_bytes") / gibibyte, at(memory, "available_bytes") / gibibyte);
    printf("Bottleneck  the %s: %s\n", bottleneck,
           hr_audit_explain(bottleneck, hr_json_string_at(report, "limit")));
    if (!plays(report))
        return;
    printf("Advice      learn.max_staleness=%.0f, with room for %.0f episodes in "
           "rollout.concurrency; %.0f %s\n",
           at(advice, "max_staleness"), at(advice, "concurrency"), at(advice, "actors"),
           at(advice, "actors") > 1 ? "actors of this size would keep up" : "actor keeps up");
    json_t *warnings = hr_audit_warnings(report);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        printf("Warning     %s\n", json_string_value(json_array_get(warnings, i)));
    json_decref(warnings);
}

static bool print_report(const hr_args *args, json_t *report, hr_error *err) {
    if (hr_args_text(args, "json"))
        return hr_print_json(json_incref(report), err);
    const json_t *predicted = json_object_get(report, "predicted");
    if (plays(report))
        print_latencies(json_object_get(report, "environment"));
    print_rates(report);
    if (plays(report))
        print_predictions(predicted);
    else
        print_duration(json_object_get(predicted, "configured"));
    print_verdict(report);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    hr_audit_options options = {.seconds = 20,
                                .learner_price = NAN,
                                .actor_price = NAN,
                                .on_start = hr_catch_stop_signals,
                                .stop = &hr_stop_asked};
    json_t *report = NULL;
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err) &&
              hr_args_threads(args, &options.threads, err) &&
              hr_args_real(args, "seconds", 0, 86400, &options.seconds, err) &&
              hr_args_real(args, "learner-price", 0, 1e9, &options.learner_price, err) &&
              hr_args_real(args, "actor-price", 0, 1e9, &options.actor_price, err) &&
              hr_audit(&config, &options, &report, err) && print_report(args, report, err) &&
              (!hr_args_text(args, "save") || hr_audit_save(config.run, report, err));
    json_decref(report);
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_audit_command = {
    .name = "audit",
    .subject = "CONFIG",
    .summary = "Measure a config's parts, and predict and tune its run",
    .details =
        "It plays real episodes, up to 512 at once or rollout.concurrency, and waits for the\n"
        "slowest. Without --save, the run folder is left alone.",
    .example = "headrace audit examples/calculator.yaml env.options.delay=3 --learner-price 1.50",
    .takes_overrides = true,
    .flags = {{"seconds", "N", "how long to measure each of three stages (default: 20)"},
              {"learner-price", "X", "the price of the learner's machine for an hour"},
              {"actor-price", "X", "likewise for each actor's, if it has its own"},
              {"save", NULL, "keep the report in the run folder, for `headrace ui`"},
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
