#include "run/audit_state.h"

#include "base/clock.h"
#include "base/format.h"
#include "run/forecast.h"

#include <math.h>
#include <string.h>

enum { SAVED_FORMAT = 1 };
// A rule of thumb: bench/utilization.py learns well at a mean of 13, and badly at 25.
enum { MOST_HARMLESS_STALENESS = 20 };

static const char *const part_names[] = {[HR_PART_LEARNER] = "learner",
                                         [HR_PART_ACTOR] = "actor",
                                         [HR_PART_STORE] = "store",
                                         [HR_PART_ENVIRONMENT] = "environment"};
static const char *const limit_names[] = {[HR_LIMIT_RATE] = "rate",
                                          [HR_LIMIT_STALENESS] = "max_staleness",
                                          [HR_LIMIT_CONCURRENCY] = "concurrency",
                                          [HR_LIMIT_LATENCY] = "latency"};

static json_t *number(double value) {
    return hr_json_float((float)value);
}

static json_t *quantiles(const hr_samples *samples) {
    if (samples->count == 0)
        return json_null();
    json_t *object = json_object();
    static const struct {
        const char *name;
        double share;
    } points[] = {{"median", 0.5}, {"p95", 0.95}, {"p99", 0.99}, {"max", 1}};
    for (size_t i = 0; i < HR_COUNT(points); i++)
        json_object_set_new(object, points[i].name,
                            number(hr_quantile(samples->values, samples->count, points[i].share)));
    return object;
}

static json_t *steps_a_second(const hr_forecast *forecast, hr_part part) {
    return number(forecast->rates[part] / (double)forecast->configured.plan.batch);
}

static json_t *describe_environment(const hr_audit_state *audit, const hr_forecast *forecast) {
    if (!audit->probe.env)
        return json_null();
    const hr_samples *latencies = audit->latencies;
    size_t episodes = latencies[HR_LATENCY_EPISODE].count;
    return json_pack("{s:I,s:I,s:o,s:o,s:o,s:o,s:o,s:o,s:b,s:o,s:o}", "episodes",
                     (json_int_t)episodes, "at_once", (json_int_t)audit->most_at_once,
                     "failed_share", number((double)audit->failures / (double)episodes), "reset_s",
                     quantiles(&latencies[HR_LATENCY_RESET]), "reply_s",
                     quantiles(&latencies[HR_LATENCY_REPLY]), "last_reply_s",
                     quantiles(&latencies[HR_LATENCY_LAST_REPLY]), "episode_s",
                     quantiles(&latencies[HR_LATENCY_EPISODE]), "group_s",
                     quantiles(&latencies[HR_LATENCY_GROUP]), "queues", audit->model.request_s > 0,
                     "requests_per_s", number(1 / audit->model.request_s), "steps_per_s",
                     steps_a_second(forecast, HR_PART_ENVIRONMENT));
}

static json_t *describe_actor(const hr_audit_state *audit, const hr_forecast *forecast) {
    double taught = 0, episodes = 0, tokens = 0;
    for (size_t i = 0; i < audit->played_count; i++) {
        const hr_group_header *header = &audit->played[i].header;
        taught += header->verdict == audit->taught;
        episodes += (double)header->episodes;
        tokens += (double)header->sampled_tokens;
    }
    double rate = forecast->rates[HR_PART_ACTOR] / taught;
    double signal = audit->taught == HR_VERDICT_USABLE ? taught / (double)audit->played_count : 0;
    return json_pack("{s:i,s:I,s:o,s:o,s:o,s:o}", "threads", hr_team_threads(audit->actor_team),
                     "groups", (json_int_t)audit->played_count, "signal_share", number(signal),
                     "episodes_per_s", number(rate * episodes), "tokens_per_s",
                     number(tokens > 0 ? rate * tokens : NAN), "steps_per_s",
                     steps_a_second(forecast, HR_PART_ACTOR));
}

static json_t *describe_store(const hr_audit_state *audit, const hr_forecast *forecast) {
    return json_pack("{s:o,s:o,s:o,s:o}", "groups_per_s", number(1 / audit->store_group_s),
                     "publish_s", number(audit->model.publish_s), "between_steps_s",
                     number(audit->model.learner_gap_s), "steps_per_s",
                     steps_a_second(forecast, HR_PART_STORE));
}

static json_t *describe_learner(const hr_audit_state *audit, const hr_forecast *forecast) {
    const hr_run_config *config = &audit->config;
    double rate = forecast->rates[HR_PART_LEARNER], step_s = (double)config->batch / rate;
    double tokens = audit->trained_tokens / (double)audit->step_times.count;
    return json_pack("{s:i,s:o,s:o,s:o,s:o}", "threads", hr_team_threads(audit->learner_team),
                     "step_s", number(step_s), "episodes_per_s",
                     number(rate * (double)config->task->group_size(config)), "tokens_per_s",
                     number(tokens > 0 ? tokens / step_s : NAN), "steps_per_s",
                     steps_a_second(forecast, HR_PART_LEARNER));
}

static json_t *describe_outlook(const hr_audit_options *prices, const hr_outlook *outlook) {
    const hr_flow_result *result = &outlook->result;
    bool priced = !isnan(prices->learner_price) || !isnan(prices->actor_price);
    double learner = priced ? fmax(0, prices->learner_price) / 3600 : NAN;
    double actors = fmax(0, prices->actor_price) * (double)outlook->plan.actors / 3600;
    double idle_cost = learner * (result->seconds - result->learner_busy_s) +
                       actors * (result->seconds - result->actor_busy_s);
    return json_pack("{s:I,s:I,s:o,s:o,s:o,s:I,s:o,s:o,s:o}", "max_staleness",
                     (json_int_t)outlook->plan.max_staleness, "actors",
                     (json_int_t)outlook->plan.actors, "utilization", number(result->utilization),
                     "stale_share", number(result->stale_share), "staleness",
                     number(result->staleness), "steps", (json_int_t)llround(result->steps),
                     "hours", number(result->seconds / 3600), "cost",
                     number((learner + actors) * result->seconds), "idle_cost", number(idle_cost));
}

static json_t *describe_predictions(const hr_audit_options *prices, const hr_forecast *forecast) {
    return json_pack("{s:o,s:o,s:o,s:o}", "configured",
                     describe_outlook(prices, &forecast->configured), "synchronous",
                     describe_outlook(prices, &forecast->synchronous), "advised",
                     describe_outlook(prices, &forecast->advised), "scaled",
                     describe_outlook(prices, &forecast->scaled));
}

static json_t *describe_advice(const hr_audit_state *audit, const hr_forecast *forecast) {
    const hr_flow_plan *plan = &forecast->advised.plan;
    return json_pack("{s:I,s:o,s:I}", "max_staleness", (json_int_t)plan->max_staleness,
                     "concurrency",
                     audit->probe.env ? json_integer(plan->concurrency) : json_null(), "actors",
                     (json_int_t)forecast->scaled.plan.actors);
}

static json_t *describe_memory(const hr_audit_state *audit) {
    size_t total = audit->learner_bytes + audit->actor_bytes + audit->evaluation_bytes;
    return json_pack("{s:I,s:I,s:I,s:I,s:I}", "total_bytes", (json_int_t)total, "learner_bytes",
                     (json_int_t)audit->learner_bytes, "actor_bytes",
                     (json_int_t)audit->actor_bytes, "evaluation_bytes",
                     (json_int_t)audit->evaluation_bytes, "available_bytes",
                     (json_int_t)audit->available_bytes);
}

bool hr_audit_report(hr_audit_state *audit, json_t **report, hr_error *err) {
    const hr_run_config *config = &audit->config;
    hr_flow_plan plan = {.batch = config->batch,
                         .max_staleness = config->max_staleness,
                         .actors = 1,
                         .concurrency =
                             audit->probe.env ? audit->probe.room.most_playing : INT32_MAX,
                         .fills = audit->probe.room.fixed,
                         .steps = config->steps,
                         .seconds = 60 * config->minutes};
    hr_forecast forecast;
    if (!hr_forecast_make(&forecast, &audit->model, &plan, audit->store_group_s, err))
        return false;
    *report = json_pack(
        "{s:s,s:s,s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "bottleneck", part_names[forecast.bottleneck],
        "limit", limit_names[forecast.limit], "advice", describe_advice(audit, &forecast),
        "predicted", describe_predictions(audit->options, &forecast), "environment",
        describe_environment(audit, &forecast), "actor", describe_actor(audit, &forecast), "store",
        describe_store(audit, &forecast), "learner", describe_learner(audit, &forecast), "memory",
        describe_memory(audit));
    return *report || hr_no_memory(err);
}

const char *hr_audit_explain(const char *bottleneck, const char *limit) {
    if (strcmp(limit, "max_staleness") == 0)
        return "learn.max_staleness lets too few episodes overlap to hide its latency";
    if (strcmp(limit, "concurrency") == 0)
        return "rollout.concurrency lets too few episodes overlap to hide its latency";
    if (strcmp(limit, "latency") == 0)
        return "the run is too short, or too uneven, to hide its latency";
    if (strcmp(bottleneck, "learner") == 0)
        return "it is kept busy, so only a faster one shortens the run";
    if (strcmp(bottleneck, "actor") == 0)
        return "it cannot keep up; give it more threads";
    if (strcmp(bottleneck, "store") == 0)
        return "writing takes much of each step; raise learn.batch, or use a faster disk";
    return "it cannot keep up; let it answer more requests at once";
}

json_t *hr_audit_warnings(const json_t *report) {
    json_t *warnings = json_array();
    if (!json_is_object(json_object_get(report, "environment")))
        return warnings;
    const json_t *advised = json_object_get(json_object_get(report, "predicted"), "advised");
    double staleness = json_number_value(json_object_get(advised, "staleness"));
    if (staleness > MOST_HARMLESS_STALENESS)
        json_array_append_new(
            warnings, json_sprintf("with that advice episodes trail the learner by about %.0f "
                                   "steps, which can spoil learning; raise learn.batch, so that "
                                   "steps take longer",
                                   staleness));
    if (json_number_value(json_object_get(json_object_get(report, "actor"), "signal_share")) == 0)
        json_array_append_new(
            warnings, json_string("in every group all rewards were equal, so a run would learn "
                                  "nothing; the predictions suppose that all have signal"));
    return warnings;
}

static hr_path saved_file(const char *run) {
    return hr_path_join(run, "audit.json");
}

bool hr_audit_save(const char *run, json_t *report, hr_error *err) {
    json_t *saved = json_pack("{si sI sO}", "format", SAVED_FORMAT, "time",
                              (json_int_t)hr_wall_time(), "report", report);
    bool ok = (saved || hr_no_memory(err)) && hr_folder_make(run, err) &&
              hr_json_save(saved_file(run).text, saved, err);
    json_decref(saved);
    return ok;
}

bool hr_audit_load(const char *run, json_t **saved, hr_error *err) {
    hr_path path = saved_file(run);
    *saved = NULL;
    if (!hr_file_exists(path.text))
        return true;
    if (!hr_json_load(path.text, saved, err))
        return false;
    json_int_t format = json_integer_value(json_object_get(*saved, "format"));
    const json_t *report = json_object_get(*saved, "report");
    if (format == SAVED_FORMAT && hr_json_string_at(report, "bottleneck") &&
        hr_json_string_at(report, "limit"))
        return true;
    json_decref(*saved);
    *saved = NULL;
    return hr_format_check(path.text, format, SAVED_FORMAT, err) &&
           hr_reject(err, "%s is damaged; `headrace audit --save` writes it anew", path.text);
}
