#include "run/forecast.h"

#include <math.h>

enum { LEAST_HORIZON = 200, MOST_HORIZON = 5000, HORIZON_IN_LATENCIES = 10 };

static const int64_t unlimited = 1000000;
// A model that learns plays other episodes than the measured ones, so the advice leaves room.
static const double advised_shortfall = 0.005, advised_stale_share = 0.01, advised_load = 0.9;
static const double advised_queue_load = 0.98, busy_enough = 0.9, most_simulated_turns = 1e6;
static const double least_kept_rate = 0.98;

// Of one group.
typedef struct {
    double usable, requests, work_s, actor_steps;
    double wait_s, longest_steps; // of its slowest episode
} means;

static means average_groups(const hr_flow_model *model) {
    means mean = {0};
    double each = 1 / (double)model->group_count;
    for (const hr_flow_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        double longest_wait = 0, longest_steps = 0;
        for (size_t i = 0; i < group->count; i++) {
            double wait = 0, steps = 0;
            for (size_t j = 0; j < group->episodes[i].count; j++) {
                const hr_flow_turn *turn = &group->episodes[i].turns[j];
                wait += turn->wait_s + model->request_s;
                steps += turn->steps;
                mean.work_s += each * turn->work_s;
                mean.requests += each;
            }
            mean.actor_steps += each * steps;
            longest_wait = fmax(longest_wait, wait);
            longest_steps = fmax(longest_steps, steps);
        }
        mean.usable += each * group->usable;
        mean.wait_s += each * longest_wait;
        mean.longest_steps += each * longest_steps;
    }
    return mean;
}

static void find_rates(hr_forecast *forecast, const hr_flow_model *model, const hr_flow_plan *plan,
                       const means *mean, double store_group_s) {
    double batch = (double)plan->batch, step_s = 0;
    for (size_t i = 0; i < model->step_count; i++)
        step_s += model->step_times[i] / (double)model->step_count;
    double playing_s = mean->work_s + model->actor_group_s - store_group_s +
                       model->actor_step_s * mean->actor_steps / (double)model->most_generating;
    forecast->rates[HR_PART_LEARNER] = batch / step_s;
    forecast->rates[HR_PART_ACTOR] = 1 / (playing_s / mean->usable + model->actor_update_s / batch);
    forecast->rates[HR_PART_STORE] =
        1 / fmax(store_group_s / mean->usable, model->learner_gap_s / batch);
    forecast->rates[HR_PART_ENVIRONMENT] = mean->usable / (model->request_s * mean->requests);
}

// Long enough for the start to be forgotten, and short enough to take no time.
static int64_t choose_horizon(const hr_forecast *forecast, const hr_flow_plan *plan,
                              const means *mean) {
    double batch = (double)plan->batch;
    double latency_in_steps = mean->wait_s * forecast->rates[HR_PART_LEARNER] / batch;
    double wanted =
        fmin(MOST_HORIZON, fmax(LEAST_HORIZON, HORIZON_IN_LATENCIES * latency_in_steps));
    double affordable = most_simulated_turns * mean->usable / (batch * mean->requests);
    return (int64_t)fmax(8, fmin(wanted, affordable));
}

static bool look(hr_outlook *outlook, const hr_flow_model *model, int64_t horizon, hr_error *err) {
    return hr_flow_simulate(model, &outlook->plan, horizon, &outlook->result, err);
}

// Utilisation alone cannot tell: on a shared pool, a learner that is held up looks busier.
static bool slows_down(const hr_outlook *trial, const hr_outlook *configured) {
    return trial->plan.max_staleness < configured->plan.max_staleness &&
           trial->result.steps / trial->result.seconds <
               least_kept_rate * configured->result.steps / configured->result.seconds;
}

// The least staleness that does about as well as no limit, and the concurrency that it then uses.
// A backlog in a queue can make the learner look busier than `most`, by putting off its first step.
static bool advise(hr_outlook *advised, const hr_outlook *configured, const hr_flow_model *model,
                   int64_t horizon, double most, hr_error *err) {
    // Nothing can be staler than the steps that are simulated.
    advised->plan.max_staleness = horizon;
    advised->plan.concurrency = unlimited;
    advised->plan.fills = false;
    if (!look(advised, model, horizon, err))
        return false;
    double wanted = fmin(advised->result.utilization * (1 - advised_shortfall), most);
    int64_t too_low = -1, enough = horizon;
    while (enough - too_low > 1) {
        hr_outlook trial = *advised;
        int64_t doubled = 2 * (too_low + 1), middle = too_low + (enough - too_low) / 2;
        trial.plan.max_staleness = doubled < middle ? doubled : middle;
        if (!look(&trial, model, horizon, err))
            return false;
        bool good = trial.result.utilization >= wanted &&
                    trial.result.stale_share <= advised_stale_share &&
                    !slows_down(&trial, configured);
        *(good ? &enough : &too_low) = trial.plan.max_staleness;
    }
    advised->plan.max_staleness = enough;
    if (!look(advised, model, horizon, err))
        return false;
    double groups = advised->result.in_flight + 3 * sqrt(advised->result.in_flight);
    advised->plan.concurrency =
        (int64_t)ceil(fmax(groups, (double)advised->plan.batch)) * (int64_t)model->groups->count;
    return true;
}

// HR_PART_LEARNER if the others keep up with room to spare.
static hr_part slowest_part(const double *rates) {
    double busy[HR_PART_COUNT] = {
        [HR_PART_LEARNER] = busy_enough,
        [HR_PART_ACTOR] = advised_load * rates[HR_PART_ACTOR] / rates[HR_PART_LEARNER],
        [HR_PART_STORE] = 1 / (1 + rates[HR_PART_LEARNER] / rates[HR_PART_STORE]),
        [HR_PART_ENVIRONMENT] = advised_load * rates[HR_PART_ENVIRONMENT] / rates[HR_PART_LEARNER],
    };
    hr_part slowest = HR_PART_LEARNER;
    for (hr_part part = 0; part < HR_PART_COUNT; part++)
        if (busy[part] < busy[slowest])
            slowest = part;
    return slowest;
}

// Where one batch spends most of its time on the way to the learner.
static hr_part longest_part(const hr_forecast *forecast, const hr_flow_model *model,
                            const means *mean) {
    double batch = (double)forecast->configured.plan.batch;
    double acting = batch * mean->work_s / mean->usable + mean->longest_steps * model->actor_step_s;
    double waiting = fmax(mean->wait_s, batch / forecast->rates[HR_PART_ENVIRONMENT]);
    if (batch / forecast->rates[HR_PART_STORE] > fmax(acting, waiting))
        return HR_PART_STORE;
    return waiting > acting ? HR_PART_ENVIRONMENT : HR_PART_ACTOR;
}

static bool name_bottleneck(hr_forecast *forecast, const hr_flow_model *model, const means *mean,
                            int64_t horizon, hr_error *err) {
    double busy = forecast->configured.result.utilization;
    double lost = forecast->advised.result.utilization - busy;
    if (busy >= busy_enough)
        return true;
    if (lost < (1 - busy_enough) * busy) {
        forecast->bottleneck = slowest_part(forecast->rates);
        if (forecast->bottleneck != HR_PART_LEARNER)
            return true;
        forecast->limit = HR_LIMIT_LATENCY;
    } else {
        hr_outlook freed = forecast->configured;
        freed.plan.concurrency = unlimited;
        freed.plan.fills = false;
        if (!look(&freed, model, horizon, err))
            return false;
        forecast->limit =
            freed.result.utilization - busy > lost / 2 ? HR_LIMIT_CONCURRENCY : HR_LIMIT_STALENESS;
    }
    forecast->bottleneck = longest_part(forecast, model, mean);
    return true;
}

bool hr_forecast_make(hr_forecast *forecast, const hr_flow_model *model, const hr_flow_plan *plan,
                      double store_group_s, hr_error *err) {
    hr_outlook given = {.plan = *plan};
    *forecast =
        (hr_forecast){.configured = given, .synchronous = given, .advised = given, .scaled = given};
    means mean = average_groups(model);
    find_rates(forecast, model, plan, &mean, store_group_s);
    int64_t horizon = choose_horizon(forecast, plan, &mean);
    const double *rates = forecast->rates;
    double most = advised_queue_load * rates[HR_PART_ENVIRONMENT] / rates[HR_PART_LEARNER];
    forecast->synchronous.plan.max_staleness = 0;
    if (!look(&forecast->configured, model, horizon, err) ||
        !look(&forecast->synchronous, model, horizon, err) ||
        !advise(&forecast->advised, &forecast->configured, model, horizon, most, err) ||
        !name_bottleneck(forecast, model, &mean, horizon, err))
        return false;
    double demand = fmin(1 / (1 / rates[HR_PART_LEARNER] + 1 / rates[HR_PART_STORE]),
                         rates[HR_PART_ENVIRONMENT]);
    forecast->scaled = forecast->advised;
    forecast->scaled.plan.actors =
        (int64_t)fmax(1, ceil(demand / (advised_load * rates[HR_PART_ACTOR])));
    if (forecast->scaled.plan.actors == 1)
        return true;
    hr_flow_model apart = *model; // further actors need cores of their own
    apart.overlap_speed = 1;
    return advise(&forecast->scaled, &forecast->configured, &apart, horizon, most, err);
}
