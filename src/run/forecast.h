// What the simulation says of a config: how it will run, what holds it back, and what to change.
#ifndef HR_RUN_FORECAST_H
#define HR_RUN_FORECAST_H

#include "run/flow.h"

typedef enum {
    HR_PART_LEARNER,
    HR_PART_ACTOR,
    HR_PART_STORE,
    HR_PART_ENVIRONMENT,
    HR_PART_COUNT
} hr_part;

// Why the learner waits for the bottleneck.
typedef enum {
    HR_LIMIT_RATE,        // it can do no more
    HR_LIMIT_STALENESS,   // too little is let into it at once, by this setting
    HR_LIMIT_CONCURRENCY, // or by this
    HR_LIMIT_LATENCY,     // no setting hides its latency, as in a run that is soon over
} hr_limit;

typedef struct {
    hr_flow_plan plan;
    hr_flow_result result;
} hr_outlook;

typedef struct {
    double rates[HR_PART_COUNT]; // in groups with signal a second, at most; may be infinite
    hr_part bottleneck;
    hr_limit limit;
    hr_outlook configured, synchronous;
    hr_outlook advised; // the staleness and the concurrency, for the same actors
    hr_outlook scaled;  // and for as many actors as keep up
} hr_forecast;

// `store_group_s` is the part of model->actor_group_s that is spent in the store.
bool hr_forecast_make(hr_forecast *forecast, const hr_flow_model *model, const hr_flow_plan *plan,
                      double store_group_s, hr_error *err);

#endif
