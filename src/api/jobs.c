#include "api/jobs.h"

#include "api/reply.h"
#include "base/clock.h"
#include "base/log.h"

#include <stdlib.h>

// A body of up to this size is read at once, as it takes less time than a step.
enum { SMALL_BODY_BYTES = 8 << 10 };

struct hr_api_job {
    hr_exchange *exchange; // NULL once it has ended
    hr_api_request request;
    hr_api_reply reply;
    double arrived_at;
    bool is_read;   // until then the request is not to be touched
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

static void remove_sequence(hr_api_jobs *jobs, hr_sequence **sequence) {
    jobs->sequences -= *sequence != NULL;
    hr_engine_remove(jobs->engine, *sequence);
    *sequence = NULL;
}

static void end_job(hr_api_jobs *jobs, hr_api_job *job, const char *outcome) {
    const hr_api_reply *reply = &job->reply;
    if (job->is_read)
        hr_log("%s: %d prompt tokens (%d cached), %d sampled, %.2f s", outcome,
               reply->prompt_tokens, reply->cached_tokens, reply->completion_tokens,
               hr_now() - job->arrived_at);
    for (int i = 0; i < job->started; i++)
        remove_sequence(jobs, &job->sequences[i]);
    *(job == jobs->oldest ? &jobs->oldest : &job->older->younger) = job->younger;
    *(job->younger ? &job->younger->older : &jobs->youngest) = job->older;
    jobs->count--;
    jobs->unread -= !job->is_read;
    job->exchange = NULL;
    if (job != jobs->reading)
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

// `parsed` and `problem` are the result of reading its request.
static void admit(hr_api_jobs *jobs, hr_api_job *job, bool parsed, hr_api_problem *problem) {
    if (!parsed || !hr_api_reply_open(&job->reply, &job->request, &problem->error)) {
        fail_job(jobs, job, problem);
        return;
    }
    job->is_read = true;
    jobs->unread--;
    if (job->request.tools && job->request.model->ignores_tools && !jobs->warned_of_tools) {
        hr_log("warning: a request has tools, but the chat template ignores them, so the model is "
               "not told of them; describe them in a message, or use --chat-template FILE");
        jobs->warned_of_tools = true;
    }
}

void hr_api_jobs_add(hr_api_jobs *jobs, hr_exchange *exchange, const hr_api_model *model,
                     bool is_chat, size_t body_bytes) {
    hr_api_problem problem = {0};
    hr_api_job *job = calloc(1, sizeof *job);
    if (!(job || hr_no_memory(&problem.error))) {
        hr_api_send_problem(exchange, &problem);
        return;
    }
    job->exchange = exchange;
    job->request = (hr_api_request){.model = model, .is_chat = is_chat};
    job->arrived_at = hr_now();
    job->older = jobs->youngest;
    *(job->older ? &job->older->younger : &jobs->oldest) = job;
    jobs->youngest = job;
    jobs->count++;
    jobs->unread++;
    hr_exchange_hold(exchange, job);
    if (body_bytes > SMALL_BODY_BYTES)
        return;
    hr_buf body = hr_exchange_take_body(exchange);
    bool parsed = hr_api_request_parse(&job->request, &body, jobs->json_room, &problem);
    hr_buf_free(&body);
    admit(jobs, job, parsed, &problem);
}

static void finish_reading(hr_api_jobs *jobs) {
    hr_api_job *job = jobs->reading;
    hr_api_problem problem;
    bool parsed = hr_api_reader_finish(&jobs->reader, &problem);
    jobs->reading = NULL;
    if (job->exchange)
        admit(jobs, job, parsed, &problem);
    else
        free_job(job);
}

static void advance_reader(hr_api_jobs *jobs) {
    if (jobs->reading && atomic_load(&jobs->reader.done))
        finish_reading(jobs);
    for (hr_api_job *job = jobs->oldest; job && jobs->unread && !jobs->reading;
         job = job->younger) {
        if (job->is_read)
            continue;
        jobs->reading = job;
        hr_api_reader_start(&jobs->reader, &job->request, hr_exchange_take_body(job->exchange),
                            jobs->json_room);
    }
}

void hr_api_jobs_fail_all(hr_api_jobs *jobs, const hr_api_problem *problem) {
    for (hr_api_job *job = jobs->oldest, *next; job; job = next) {
        next = job->younger;
        fail_job(jobs, job, problem);
    }
    if (jobs->reading)
        finish_reading(jobs);
}

static bool start_choices(hr_api_jobs *jobs, hr_api_job *job, hr_error *err) {
    // Without a share, a request with many choices would refill its places ahead of all later ones.
    int room = hr_ceil_div(jobs->parallel, jobs->count - jobs->unread);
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
        if (job->is_read && !advance(jobs, job, &problem.error))
            fail_job(jobs, job, &problem);
    }
}

bool hr_api_jobs_step(hr_api_jobs *jobs, hr_error *err) {
    hr_step_result step;
    advance_reader(jobs);
    if (jobs->count == jobs->unread)
        return true;
    for_each_job(jobs, start_choices);
    if (!hr_engine_step(jobs->engine, &step, err))
        return false;
    if (hr_engine_count(jobs->engine).evictions > 0 && !jobs->warned_of_cache) {
        hr_log("warning: the cache is full, so requests are evicted and computed again, with the "
               "same tokens; a larger --cache would be faster");
        jobs->warned_of_cache = true;
    }
    for_each_job(jobs, pass_on_tokens);
    return true;
}
