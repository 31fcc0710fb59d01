#include "api/service.h"

#include "api/access.h"
#include "api/jobs.h"
#include "api/reply.h"
#include "base/clock.h"
#include "base/log.h"

#include <inttypes.h>
#include <string.h>

// How late an idle server may notice a signal or a client's deadline.
static const double idle_wait_s = 0.1;
// And that the reader has finished.
static const double reader_wait_s = 0.001;

// Parsed JSON may take JSON_GROWTH times the limit on a body. With the template's copies and the
// tokenizer's work, reading a request takes up to READING_GROWTH times that.
enum { JSON_GROWTH = 8, LEAST_JSON_ROOM = 16 << 20, READING_GROWTH = 5 };

typedef struct {
    const hr_api_settings *settings;
    hr_api_jobs jobs;
    int64_t started_at;
    bool stopping;
} service;

typedef enum { CHAT, COMPLETIONS, MODELS, ONE_MODEL, NO_ROUTE } route;

static const struct {
    const char *method, *path;
} routes[] = {
    [CHAT] = {"POST", "/v1/chat/completions"},
    [COMPLETIONS] = {"POST", "/v1/completions"},
    [MODELS] = {"GET", "/v1/models"},
    [ONE_MODEL] = {"GET", "/v1/models/"}, // and the name
};

static route route_of(const service *self, const hr_exchange *exchange) {
    const char *path = hr_exchange_path(exchange);
    route found = CHAT;
    for (; found < NO_ROUTE; found++) {
        size_t length = strlen(routes[found].path);
        if (strncmp(path, routes[found].path, length) == 0 &&
            strcmp(path + length, found == ONE_MODEL ? self->settings->model.name : "") == 0)
            break;
    }
    return found;
}

static bool check_route(const service *self, const hr_exchange *exchange, hr_api_problem *problem) {
    route found = route_of(self, exchange);
    const char *path = hr_exchange_path(exchange), *models = routes[ONE_MODEL].path;
    if (found == NO_ROUTE && strncmp(path, models, strlen(models)) == 0)
        return hr_api_fail(problem, 404, "model_not_found",
                           "there is no model '%.200s'; the one that is served is '%s'",
                           path + strlen(models), self->settings->model.name);
    if (found == NO_ROUTE)
        return hr_api_fail(problem, 404, "unknown_url",
                           "there is nothing at %.200s; the routes are /v1/chat/completions, "
                           "/v1/completions and /v1/models",
                           path);
    return strcmp(hr_exchange_method(exchange), routes[found].method) == 0 ||
           hr_api_fail(problem, 405, "method_not_allowed", "%s takes only %s", routes[found].path,
                       routes[found].method);
}

static void screen(void *context, hr_exchange *exchange) {
    const service *self = context;
    hr_api_problem problem = {0};
    if (!hr_api_admit(exchange, self->settings->key, &problem) ||
        !check_route(self, exchange, &problem))
        hr_api_send_problem(exchange, &problem);
}

static void describe_refusal(const service *self, int status, hr_api_problem *problem) {
    if (status == 413)
        hr_api_problem_set(problem, status, "request_too_large",
                           "the request's body is over %zu bytes; shorten it, or raise the "
                           "server's --max-body",
                           self->settings->limits.body_bytes);
    else if (status == 429)
        hr_api_problem_set(problem, status, "rate_limit_exceeded",
                           "the server has too many requests in progress; try again shortly");
    else
        hr_api_problem_set(problem, status, "shutting_down", "the server is stopping");
}

static void refuse(void *context, hr_exchange *exchange, int status) {
    hr_api_problem problem = {0};
    describe_refusal(context, status, &problem);
    hr_api_send_problem(exchange, &problem);
}

static void send_models(const service *self, hr_exchange *exchange, bool as_list) {
    hr_buf body = {0};
    hr_api_append_models(&body, &self->settings->model, self->started_at, as_list);
    hr_exchange_reply(exchange, 200, "application/json", &body);
}

static void answer(void *context, hr_exchange *exchange, const hr_buf *body) {
    service *self = context;
    const hr_api_settings *settings = self->settings;
    route found = route_of(self, exchange);
    if (self->stopping)
        refuse(self, exchange, 503);
    else if (found == MODELS || found == ONE_MODEL)
        send_models(self, exchange, found == MODELS);
    else if (self->jobs.count >= settings->parallel + settings->queue)
        refuse(self, exchange, 429);
    else
        hr_api_jobs_add(&self->jobs, exchange, &settings->model, found == CHAT, body->size);
}

static void lose(void *context, void *job) {
    hr_api_jobs_cancel(&((service *)context)->jobs, job);
}

static size_t json_room(hr_server_limits limits) {
    size_t room = JSON_GROWTH * limits.body_bytes;
    size_t least = LEAST_JSON_ROOM / (limits.frugal ? 8 : 1);
    return room > least ? room : least;
}

size_t hr_api_bytes(hr_server_limits limits) {
    return hr_server_bytes(limits) + READING_GROWTH * json_room(limits);
}

static double wait_for(const hr_api_jobs *jobs) {
    return jobs->count > jobs->unread ? 0 : jobs->unread ? reader_wait_s : idle_wait_s;
}

bool hr_api_serve(const hr_api_settings *settings, hr_listener *listener, hr_engine *engine,
                  const atomic_bool *stop, hr_error *err) {
    service self = {.settings = settings,
                    .jobs = {.engine = engine,
                             .parallel = settings->parallel,
                             .json_room = json_room(settings->limits)},
                    .started_at = (int64_t)hr_wall_time()};
    hr_server *server;
    bool ok = hr_server_open(&server, listener, settings->limits,
                             (hr_server_handlers){&self, screen, refuse, answer, lose}, err);
    while (ok && !atomic_load(stop)) {
        hr_server_poll(server, wait_for(&self.jobs));
        ok = hr_api_jobs_step(&self.jobs, err);
    }
    hr_api_problem problem = {0};
    self.stopping = true;
    describe_refusal(&self, 503, &problem);
    hr_api_jobs_fail_all(&self.jobs, &problem);
    hr_server_close(server);
    hr_engine_counters totals = hr_engine_count(engine);
    hr_log("Stopped: %" PRId64 " tokens computed, %" PRId64 " sampled, %" PRId64 " evictions.",
           totals.computed_rows, totals.sampled_tokens, totals.evictions);
    return ok;
}
