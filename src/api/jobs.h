// The requests in progress. Their choices enter the engine in the order of arrival, and their
// replies go to their clients as they grow.
#ifndef HR_API_JOBS_H
#define HR_API_JOBS_H

#include "api/reader.h"
#include "net/server.h"

typedef struct hr_api_job hr_api_job;

// Start from the first three members.
typedef struct {
    hr_engine *engine;
    int parallel;     // the most sequences in the engine
    size_t json_room; // the memory for one body, parsed
    int count, unread, sequences;
    hr_api_job *oldest, *youngest;
    hr_api_reader reader;
    hr_api_job *reading; // the reader's, even once it has ended
    bool warned_of_tools, warned_of_cache;
} hr_api_jobs;

// Holds the exchange, with the job as its owner, until it has a reply.
void hr_api_jobs_add(hr_api_jobs *jobs, hr_exchange *exchange, const hr_api_model *model,
                     bool is_chat, size_t body_bytes);
// For a client that is lost.
void hr_api_jobs_cancel(hr_api_jobs *jobs, hr_api_job *job);
// Also waits for the reader.
void hr_api_jobs_fail_all(hr_api_jobs *jobs, const hr_api_problem *problem);

// One step of the reader and of the engine. A fault of one request ends that request alone.
bool hr_api_jobs_step(hr_api_jobs *jobs, hr_error *err);

void hr_api_send_problem(hr_exchange *exchange, const hr_api_problem *problem);

#endif
