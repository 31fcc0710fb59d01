// The requests in progress. Their choices enter the engine in the order of arrival, and their
// replies go to their clients as they grow.
#ifndef HR_API_JOBS_H
#define HR_API_JOBS_H

#include "api/request.h"
#include "net/server.h"

typedef struct hr_api_job hr_api_job;

// Start from the first two members.
typedef struct {
    hr_engine *engine;
    int parallel; // the most sequences in the engine
    int count, sequences;
    hr_api_job *oldest, *youngest;
} hr_api_jobs;

// Holds the exchange, with the job as its owner, or replies with what is wrong with the request.
void hr_api_jobs_add(hr_api_jobs *jobs, hr_exchange *exchange, const hr_api_model *model,
                     bool is_chat, const hr_buf *body);
// For a client that is lost.
void hr_api_jobs_cancel(hr_api_jobs *jobs, hr_api_job *job);
void hr_api_jobs_fail_all(hr_api_jobs *jobs, const hr_api_problem *problem);

// One step of the engine. A fault of one request ends that request alone.
bool hr_api_jobs_step(hr_api_jobs *jobs, hr_error *err);

void hr_api_send_problem(hr_exchange *exchange, const hr_api_problem *problem);

#endif
