#include "ui/advice.h"

#include "run/audit.h"
#include "run/load.h"

#include <math.h>
#include <string.h>

enum { RECENT_POINTS = 60 };

// The first is audit's.
static const double busy_enough = 0.9, least_blamed_share = 0.1, most_idle_share = 0.5;

typedef struct {
    double learner, actors, storing;
    hr_load load; // the shares are means over the actors
} observation;

static observation observe(const hr_shown_run *run, int points) {
    const hr_series *timeline = &run->timeline;
    return (observation){.learner = hr_series_mean(timeline, "learner_busy", points),
                         .actors = hr_series_mean(timeline, "actors", points),
                         .storing = hr_series_mean(timeline, "learner_storing", points),
                         .load = {hr_series_mean(timeline, "actors_busy", points),
                                  hr_series_mean(timeline, "generating", points),
                                  hr_series_mean(timeline, "waiting", points),
                                  hr_series_mean(timeline, "held", points),
                                  hr_series_mean(timeline, "full", points)}};
}

typedef struct {
    const char *bottleneck, *limit;
} verdict;

static verdict judge(const observation *seen) {
    const hr_load *load = &seen->load;
    if (seen->learner >= busy_enough)
        return (verdict){"learner", "rate"};
    if (seen->storing > (1 - seen->learner) / 2)
        return (verdict){"store", "rate"};
    if (load->busy >= busy_enough || seen->actors == 0)
        return (verdict){"actor", "rate"};
    const char *slow = load->waiting > load->generating ? "environment" : "actor";
    if (fmax(load->held, load->full) < least_blamed_share)
        return (verdict){slow, "latency"};
    return (verdict){slow, load->held > load->full ? "max_staleness" : "concurrency"};
}

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

// By Little's law, what is in flight must grow as the learner's share of the time should. These are
// lower bounds, as they know of no tail.
static void add_remedy(json_t *remedies, const observation *seen, verdict found,
                       const json_t *pace) {
    double growth = 1 / fmax(seen->learner, 0.01);
    if (seen->actors == 0)
        json_array_append_new(
            remedies,
            json_string("No actor has reported: start `headrace actor` with the run's config."));
    else if (strcmp(found.limit, "max_staleness") == 0)
        json_array_append_new(
            remedies, json_sprintf("Try learn.max_staleness=%.0f or more.",
                                   ceil((number_at(pace, "learn.max_staleness") + 1) * growth)));
    else if (strcmp(found.limit, "concurrency") == 0)
        json_array_append_new(remedies,
                              json_sprintf("Try rollout.concurrency=%.0f or more.",
                                           ceil((seen->load.generating + seen->load.waiting) /
                                                seen->actors * growth)));
    else if (strcmp(found.bottleneck, "actor") == 0 && strcmp(found.limit, "rate") == 0)
        json_array_append_new(remedies,
                              json_sprintf("About %.0f actors of this size would keep up.",
                                           ceil(seen->actors * growth)));
}

static void add_waste(json_t *remedies, const json_t *ledger) {
    double produced = number_at(ledger, "produced");
    double idle = number_at(ledger, "no_signal") / produced,
           stale = number_at(ledger, "stale") / produced,
           failed = number_at(ledger, "failed") / produced;
    if (idle > most_idle_share)
        json_array_append_new(
            remedies,
            json_sprintf(
                "%.0f%% of episodes taught nothing, as their group's rewards were all equal: "
                "give partial rewards or tasks of a better difficulty, or raise "
                "rollout.group_size.",
                100 * idle));
    if (stale > least_blamed_share)
        json_array_append_new(
            remedies,
            json_sprintf("%.0f%% of episodes went stale: raise learn.max_staleness.", 100 * stale));
    if (failed > least_blamed_share)
        json_array_append_new(
            remedies,
            json_sprintf("%.0f%% of episodes failed: filter the episodes by that fate to see why.",
                         100 * failed));
}

static json_t *describe_measured(const hr_shown_run *run, const json_t *shown) {
    const json_t *status = json_object_get(shown, "status");
    if (!status || run->timeline.lines == 0)
        return json_null();
    bool live = strcmp(hr_json_string_at(status, "state"), "running") == 0;
    observation seen = observe(run, live ? RECENT_POINTS : HR_SERIES_POINTS);
    verdict found = judge(&seen);
    json_t *remedies = json_array();
    add_remedy(remedies, &seen, found, json_object_get(shown, "pace"));
    if (strcmp(hr_json_string_at(shown, "kind"), "agent") == 0)
        add_waste(remedies, json_object_get(status, "episodes"));
    return json_pack("{ss ss ss so sb so so}", "bottleneck", found.bottleneck, "limit", found.limit,
                     "explanation", hr_audit_explain(found.bottleneck, found.limit), "remedies",
                     remedies, "recent", live, "learner_busy", hr_load_figure(seen.learner),
                     "actors", hr_load_describe(seen.load));
}

bool hr_advise(hr_shown_run *run, json_t **advice, hr_error *err) {
    json_t *saved = NULL;
    if (!hr_series_catch_up(&run->timeline, err) ||
        (!hr_names_served_run(run->place.text) && !hr_audit_load(run->place.text, &saved, err)))
        return false;
    const json_t *report = json_object_get(saved, "report");
    if (saved)
        json_object_set_new(saved, "explanation",
                            json_string(hr_audit_explain(hr_json_string_at(report, "bottleneck"),
                                                         hr_json_string_at(report, "limit"))));
    json_t *shown = hr_shown_run_describe(run);
    *advice = json_pack("{so so?}", "measured", describe_measured(run, shown), "audit", saved);
    json_decref(shown);
    return true;
}
