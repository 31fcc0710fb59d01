#include "ui/advice.h"

#include "run/audit.h"
#include "run/load.h"

#include <math.h>
#include <string.h>

enum { RECENT_POINTS = 60 };

// The first is audit's.
static const double busy_enough = 0.9, least_blamed_share = 0.1, most_idle_share = 0.5;
// A run cannot tell a slow environment from one that queues, where more in flight only harms.
static const double most_growth = 4;

typedef struct {
    double learner, storing, ready, actors;
    hr_load load; // while there were actors; the shares are means over them
    const char *kind;
    const json_t *pace;
    bool deserted, audited;
} observation;

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static observation observe(const hr_series *timeline, const json_t *shown, bool live) {
    int points = live ? RECENT_POINTS : HR_SERIES_POINTS;
    observation seen = {.learner = hr_series_mean(timeline, "learner_busy", points),
                        .storing = hr_series_mean(timeline, "learner_storing", points),
                        .ready = hr_series_mean(timeline, "ready", points),
                        .actors = hr_series_mean(timeline, "actors", points),
                        .load = {hr_series_mean(timeline, "actors_busy", points),
                                 hr_series_mean(timeline, "generating", points),
                                 hr_series_mean(timeline, "waiting", points),
                                 hr_series_mean(timeline, "held", points),
                                 hr_series_mean(timeline, "full", points)},
                        .kind = hr_json_string_at(shown, "kind"),
                        .pace = json_object_get(shown, "pace")};
    json_t *last = live ? hr_series_last_line(timeline) : NULL;
    seen.actors = last ? number_at(last, "actors") : ceil(seen.actors);
    seen.deserted = seen.actors == 0 && strcmp(seen.kind, "supervised") != 0;
    json_decref(last);
    return seen;
}

typedef struct {
    const char *bottleneck, *limit;
} verdict;

static verdict judge(const observation *seen) {
    const hr_load *load = &seen->load;
    bool fed =
        strcmp(seen->kind, "window") != 0 && seen->ready >= number_at(seen->pace, "learn.batch");
    if (seen->deserted)
        return (verdict){"actor", "absence"};
    if (seen->storing > fmax(least_blamed_share, (1 - seen->learner) / 2))
        return (verdict){"store", "rate"};
    if (seen->learner + seen->storing >= busy_enough || fed)
        return (verdict){"learner", "rate"};
    if (load->busy >= busy_enough || strcmp(seen->kind, "agent") != 0)
        return (verdict){"actor", "rate"};
    const char *slow = load->waiting > load->generating ? "environment" : "actor";
    if (fmax(load->held, load->full) < least_blamed_share)
        return (verdict){slow, "latency"};
    return (verdict){slow, load->held > load->full ? "max_staleness" : "concurrency"};
}

// By Little's law, what is in flight must grow as the busier role's share of the time may.
static void suggest_more_in_flight(json_t *remedies, const observation *seen, verdict found) {
    double growth = fmin(most_growth, 1 / fmax(seen->learner, seen->load.busy));
    bool stale = strcmp(found.limit, "max_staleness") == 0;
    double now = stale ? number_at(seen->pace, "learn.max_staleness") + 1
                       : (seen->load.generating + seen->load.waiting) / seen->actors;
    json_array_append_new(
        remedies,
        json_sprintf(
            "Try %s.%s=%.0f. If steps come no faster then, the environment answers in turn, "
            "and only a faster one helps.",
            stale ? "learn" : "rollout", found.limit, ceil(now * growth)));
}

static void add_remedy(json_t *remedies, const observation *seen, verdict found) {
    bool overlaps_little =
        strcmp(found.limit, "max_staleness") == 0 || strcmp(found.limit, "concurrency") == 0;
    bool lacks_actors = strcmp(found.bottleneck, "actor") == 0 && strcmp(found.limit, "rate") == 0;
    if (overlaps_little && seen->audited)
        json_array_append_new(remedies, json_string("Audit's advice is below."));
    else if (overlaps_little)
        suggest_more_in_flight(remedies, seen, found);
    else if (lacks_actors && strcmp(seen->kind, "window") == 0)
        json_array_append_new(
            remedies,
            json_string(
                "That is usual in self-play. More actors make more games; a higher learn.reuse "
                "trains more on each."));
    else if (lacks_actors && strcmp(seen->kind, "agent") == 0 && seen->learner > 0)
        json_array_append_new(remedies,
                              json_sprintf("About %.0f actors of this size would keep up.",
                                           ceil(seen->actors / seen->learner)));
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

static json_t *describe_measured(const hr_shown_run *run, const json_t *shown, bool audited) {
    const json_t *status = json_object_get(shown, "status"),
                 *ledger = json_object_get(status, "episodes");
    if (!status || run->timeline.lines == 0)
        return json_null();
    bool live = strcmp(hr_json_string_at(status, "state"), "running") == 0;
    observation seen = observe(&run->timeline, shown, live);
    seen.audited = audited;
    verdict found = judge(&seen);
    const char *explanation = seen.deserted
                                  ? "none is at work; start `headrace actor` with the run's config"
                                  : hr_audit_explain(found.bottleneck, found.limit);
    bool plays = strcmp(seen.kind, "agent") == 0;
    if (plays && !seen.deserted &&
        number_at(ledger, "failed") > number_at(ledger, "produced") / 2) {
        found = (verdict){"environment", "failures"};
        explanation = "most episodes fail";
    }
    json_t *remedies = json_array();
    add_remedy(remedies, &seen, found);
    if (plays)
        add_waste(remedies, ledger);
    return json_pack("{ss ss ss so sb so so}", "bottleneck", found.bottleneck, "limit", found.limit,
                     "explanation", explanation, "remedies", remedies, "recent", live,
                     "learner_busy", hr_load_figure(seen.learner), "actors",
                     hr_load_describe(seen.load));
}

bool hr_advise(hr_shown_run *run, json_t **advice, hr_error *err) {
    json_t *saved = NULL;
    if (!hr_series_catch_up(&run->timeline, err) ||
        (!hr_names_served_run(run->place.text) && !hr_audit_load(run->place.text, &saved, err)))
        return false;
    const json_t *report = json_object_get(saved, "report");
    if (saved) {
        const char *explanation = hr_audit_explain(hr_json_string_at(report, "bottleneck"),
                                                   hr_json_string_at(report, "limit"));
        json_object_update_new(saved, json_pack("{ss so}", "explanation", explanation, "warnings",
                                                hr_audit_warnings(report)));
    }
    json_t *shown = hr_shown_run_describe(run);
    *advice = json_pack("{so so?}", "measured", describe_measured(run, shown, saved != NULL),
                        "audit", saved);
    json_decref(shown);
    return true;
}
