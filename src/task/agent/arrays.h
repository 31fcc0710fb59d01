// A step's episodes as packed arrays of a few fixed shapes, for a learner outside.
#ifndef HR_TASK_AGENT_ARRAYS_H
#define HR_TASK_AGENT_ARRAYS_H

#include "run/arrays.h"
#include "task/agent/policy.h"

enum { HR_LEAST_BUCKET = 128 }; // the others are twice that, and so on

// After hr_policy_take. `bucket` is learn.bucket, or 0.
bool hr_policy_pack(hr_policy *policy, int lanes, int bucket, hr_arrays *arrays, json_t *metrics,
                    hr_error *err);
// What such a learner needs to know of the model and the method. NULL if memory ran out.
json_t *hr_agent_describe_model(const hr_trainee *trainee, const hr_method *method);
// Whether it can train them.
bool hr_agent_check_outside(const hr_trainee *trainee, const hr_method *method, hr_error *err);

#endif
