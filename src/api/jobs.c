#include "api/jobs.h"

#include "api/reply.h"
#include "base/clock.h"
#include "base/log.h"

#include <stdlib.h>

struct hr_api_job {
    hr_exchange *exchange;
    hr_api_request request;
    hr_api_reply reply;
    double arrived_at;
    bool streaming; // the status is sent, so a fault can only be an event
    int started;    // choices
    hr_sequence *sequences[HR_API_MAX_CHOICES]; // NULL once finished
    hr_api_job *older, *younger;
};

void hr_api_send_problem(hr_exchange *exchange, const hr_api_problem *problem) {
    hr_buf body = {0};
    hr_api_problem_append(&body, problem);
    hr_exchange_reply(exchange, hr_api_problem_status(problem), "application/json", &body);
}

static void free_job(hr_api_job *job) {
    hr_api_reply_close(&job->reply);
    hr_api_request_free(&job->request);
    free(job);
}

void hr_api_jobs_add(hr_api_jobs *jobs, hr_exchange *exchange, const hr_api_model *model,
                     bool is_chat, const hr_buf *body) {
    hr_api_problem problem = {0};
    hr_api_job *job = calloc(1, sizeof *job);
    if (!(job || hr_no_memory(&problem.error)) ||
        !hr_api_request_parse(&job->request, model, is_chat, body, &problem) ||
        !hr_api_reply_open(&job->reply, &job->request, &problem.error)) {
        hr_api_send_problem(exchange, &problem);
        if (job)
            free_job(job);
        return;
    }
    job->exchange = exchange;
    job->arrived_at = hr_now();
    job->older = jobs->youngest;
    *(job->older ? &job->older->younger : &jobs->oldest) = job;
    jobs->youngest = job;
    jobs->count++;
    hr_exchange_hold(exchange, job);
}

static void remove_sequence(hr_api_jobs *jobs, hr_sequence **sequence) {
    jobs->sequences -= *sequence != NULL;
    hr_engine_remove(jobs->engine, *sequence);
    *sequence = NULL;
}

static void end_job(hr_api_jobs *jobs, hr_api_job *job, const char *outcome) {
    const hr_api_reply *reply = &job->reply;
    hr_log("%s: %d prompt tokens (%d cached), %d sampled, %.2f s", outcome, reply->prompt_tokens,
           reply->cached_tokens, reply->completion_tokens, hr_now() - job->arrived_at);
    for (int i = 0; i < job->started; i++)
        remove_sequence(jobs, &job->sequences[i]);
    *(job == jobs->oldest ? &jobs->oldest : &job->older->younger) = job->younger;
    *(job->younger ? &job->younger->older : &jobs->youngest) = job->older;
    jobs->count--;
    free_job(job);
}

void hr_api_jobs_cancel(hr_api_jobs *jobs, hr_api_job *job) {
    end_job(jobs, job, "client lost");
}

static void fail_job(hr_api_jobs *jobs, hr_api_job *job, const hr_api_problem *problem) {
    if (job->streaming) {
        hr_buf event = {0};
        hr_buf_puts(&event, "data: ");
        hr_api_problem_append(&event, problem);
        hr_buf_puts(&event, "\n\n");
        hr_exchange_stream(job->exchange, &event, true);
    } else {
        hr_api_send_problem(job->exchange, problem);
    }
    end_job(jobs, job, problem->error.message);
}

void hr_api_jobs_fail_all(hr_api_jobs *jobs, const hr_api_problem *problem) {
    for (hr_api_job *job = jobs->oldest, *next; job; job = next) {
        next = job->younger;
        fail_job(jobs, job, problem);
    }
}

static bool start_choices(hr_api_jobs *jobs, hr_api_job *job, hr_error *err) {
    // Without a share, a request with many choices would refill its places ahead of all later ones.
    int room = hr_ceil_div(jobs->parallel, jobs->count);
    for (int i = 0; i < job->started; i++)
        room -= job->sequences[i] != NULL;
    while (room-- > 0 && job->started < hr_api_choice_count(&job->request) &&
           jobs->sequences < jobs->parallel) {
        if (!hr_api_request_start(&job->request, job->started, jobs->engine,
                                  &job->sequences[job->started], err))
            return false;
        job->started++;
        jobs->sequences++;
    }
    return true;
}

static bool pass_on_tokens(hr_api_jobs *jobs, hr_api_job *job, hr_error *err) {
    hr_api_reply *reply = &job->reply;
    for (int i = 0; i < job->started; i++) {
        bool finished = false;
        if (job->sequences[i] && !hr_api_reply_update(reply, i, job->sequences[i], &finished, err))
            return false;
        if (finished)
            remove_sequence(jobs, &job->sequences[i]);
    }
    if (job->request.stream && reply->output.size > 0) {
        job->streaming = true;
        hr_exchange_stream(job->exchange, &reply->output, reply->unfinished == 0);
    } else if (reply->unfinished == 0) {
        hr_exchange_reply(job->exchange, 200, "application/json", &reply->output);
    }
    if (reply->unfinished == 0)
        end_job(jobs, job, "done");
    return true;
}

static void for_each_job(hr_api_jobs *jobs,
                         bool (*advance)(hr_api_jobs *jobs, hr_api_job *job, hr_error *err)) {
    hr_api_problem problem = {0};
    for (hr_api_job *job = jobs->oldest, *next; job; job = next) {
        next = job->younger;
        if (!advance(jobs, job, &problem.error))
            fail_job(jobs, job, &problem);
    }
}

bool hr_api_jobs_step(hr_api_jobs *jobs, hr_error *err) {
    hr_step_result step;
    for_each_job(jobs, start_choices);
    if (!hr_engine_step(jobs->engine, &step, err))
        return false;
    for_each_job(jobs, pass_on_tokens);
    return true;
}
