#include "ui/ui.h"

#include "net/access.h"
#include "run/scores.h"
#include "ui/advice.h"
#include "ui/assets.h"
#include "ui/group.h"
#include "ui/prometheus.h"
#include "ui/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double stop_check_s = 0.1;
// Whole numbers up to here are exact in a browser.
static const double largest_whole = 0x1p53;

static const hr_server_limits limits = {
    .connections = 128,
    .body_bytes = 1024,
    .timeout = 30,
    // Trusted types make the browser itself refuse to turn any string into markup or script.
    .content_policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                      "connect-src 'self'; base-uri 'none'; form-action 'none'; "
                      "frame-ancestors 'none'; require-trusted-types-for 'script'"};

typedef struct {
    hr_shown_runs *runs;
    const char *token;
} dashboard;

// Leaves *value as it is if the query lacks the name.
static bool read_number(const hr_exchange *exchange, const char *name, double *value,
                        hr_error *err) {
    const char *text = hr_exchange_argument(exchange, name);
    if (!text || !*text)
        return true;
    char *end;
    *value = strtod(text, &end);
    return (!*end && isfinite(*value)) ||
           hr_reject(err, "%s is '%.40s', but must be a number", name, text);
}

static bool read_count(const hr_exchange *exchange, const char *name, int64_t *count,
                       hr_error *err) {
    double value = NAN;
    if (!read_number(exchange, name, &value, err))
        return false;
    if (isnan(value))
        return true;
    if (value < 0 || value > largest_whole || value != floor(value))
        return hr_reject(err, "%s is %g, but must be a whole number from 0", name, value);
    *count = (int64_t)value;
    return true;
}

static bool read_fate(const hr_exchange *exchange, int *fate, hr_error *err) {
    const char *text = hr_exchange_argument(exchange, "fate");
    if (!text || !*text)
        return true;
    for (*fate = 0; *fate <= HR_FATE_FAILED; ++*fate)
        if (strcmp(text, hr_fate_name((hr_fate)*fate)) == 0)
            return true;
    return hr_reject(
        err, "fate is '%.40s', but must be waiting, trained, stale, no_signal or failed", text);
}

static bool append_json(hr_buf *out, json_t *value, hr_error *err) {
    if (!value)
        return hr_no_memory(err);
    hr_json_append(out, value);
    json_decref(value);
    return true;
}

static bool give_series(hr_series *series, const hr_exchange *exchange, hr_buf *out,
                        hr_error *err) {
    int64_t known = -1;
    if (!read_count(exchange, "known", &known, err) || !hr_series_catch_up(series, err))
        return false;
    hr_series_append(out, series, known);
    return true;
}

static bool give_metrics(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out,
                         hr_error *err) {
    return give_series(&run->metrics, exchange, out, err);
}

static bool give_timeline(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out,
                          hr_error *err) {
    return give_series(&run->timeline, exchange, out, err);
}

static bool give_evals(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out, hr_error *err) {
    (void)exchange;
    json_t *lines = NULL;
    if (hr_names_served_run(run->place.text))
        return append_json(out, json_array(), err);
    bool ok =
        hr_scores_load(run->place.text, &lines, err) && append_json(out, json_incref(lines), err);
    json_decref(lines);
    return ok;
}

static bool give_advice(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out,
                        hr_error *err) {
    (void)exchange;
    json_t *advice;
    return hr_advise(run, &advice, err) && append_json(out, advice, err);
}

static bool give_groups(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out,
                        hr_error *err) {
    hr_group_filter filter = {INT64_MAX, 0, INT64_MAX, -INFINITY, INFINITY, HR_ANY_FATE};
    json_t *page;
    return read_count(exchange, "before", &filter.before, err) &&
           read_count(exchange, "min_step", &filter.min_step, err) &&
           read_count(exchange, "max_step", &filter.max_step, err) &&
           read_number(exchange, "min_reward", &filter.min_reward, err) &&
           read_number(exchange, "max_reward", &filter.max_reward, err) &&
           read_fate(exchange, &filter.fate, err) &&
           hr_search_groups(run->place.text, &filter, &page, err) && append_json(out, page, err);
}

static bool give_group(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out, hr_error *err) {
    int64_t id = 0;
    json_t *episodes;
    return read_count(exchange, "id", &id, err) &&
           hr_group_show(run->place.text, id, &episodes, err) && append_json(out, episodes, err);
}

// Each is about the run that the query names by its place.
static const struct {
    const char *path;
    bool (*give)(hr_shown_run *run, const hr_exchange *exchange, hr_buf *out, hr_error *err);
} run_routes[] = {{"/api/metrics", give_metrics}, {"/api/timeline", give_timeline},
                  {"/api/evals", give_evals},     {"/api/advice", give_advice},
                  {"/api/groups", give_groups},   {"/api/group", give_group}};

static bool find_run(const hr_shown_runs *runs, const hr_exchange *exchange, hr_shown_run **run,
                     hr_error *err) {
    int64_t place = 0;
    if (!read_count(exchange, "run", &place, err))
        return false;
    if ((size_t)place >= runs->count)
        return hr_reject(err, "run is %d, but must be below %zu",
                         (int)fmin((double)place, INT32_MAX), runs->count);
    *run = &runs->items[place];
    return true;
}

static void send_error(hr_exchange *exchange, int status, const char *message) {
    hr_buf body = {0};
    hr_error ignored;
    append_json(&body, json_pack("{so}", "error", hr_json_text(message, strlen(message))),
                &ignored);
    hr_exchange_reply(exchange, status, "application/json", &body);
}

static void send_result(hr_exchange *exchange, const char *type, hr_buf *body, hr_error *failure) {
    if (failure)
        send_error(exchange, failure->status == HR_BAD_INPUT ? 400 : 500, failure->message);
    else
        hr_exchange_reply(exchange, 200, type, body);
    hr_buf_free(body);
}

// The page's own files say nothing of a run, and a browser needs them to ask for the token.
static void screen(void *context, hr_exchange *exchange) {
    const dashboard *self = context;
    if (!self->token && hr_exchange_foreign_header(exchange))
        send_error(exchange, 403,
                   "only localhost is served, unless `headrace ui` is given --token");
    else if (strcmp(hr_exchange_method(exchange), "GET") != 0 &&
             strcmp(hr_exchange_method(exchange), "HEAD") != 0)
        send_error(exchange, 405, "the dashboard takes only GET");
    else if (self->token && !hr_asset_at(hr_exchange_path(exchange)) &&
             !hr_exchange_bears(exchange, self->token))
        send_error(exchange, 401,
                   "the token is missing or wrong; send `Authorization: Bearer TOKEN`");
}

static void refuse(void *context, hr_exchange *exchange, int status) {
    (void)context;
    send_error(exchange, status, "the dashboard takes no bodies");
}

static void answer_about_run(dashboard *self, hr_exchange *exchange) {
    for (size_t i = 0; i < HR_COUNT(run_routes); i++) {
        if (strcmp(hr_exchange_path(exchange), run_routes[i].path) != 0)
            continue;
        hr_shown_run *run;
        hr_buf out = {0};
        hr_error err;
        bool ok = find_run(self->runs, exchange, &run, &err) &&
                  run_routes[i].give(run, exchange, &out, &err);
        send_result(exchange, "application/json", &out, ok ? NULL : &err);
        return;
    }
    send_error(exchange, 404, "there is nothing at this path; the dashboard is at /");
}

static void answer(void *context, hr_exchange *exchange, const hr_buf *body) {
    (void)body;
    dashboard *self = context;
    const char *path = hr_exchange_path(exchange);
    const hr_asset *asset = hr_asset_at(path);
    hr_buf out = {0};
    hr_error err;
    if (asset) {
        hr_buf_puts(&out, asset->text);
        send_result(exchange, asset->type, &out, NULL);
    } else if (strcmp(path, "/metrics") == 0) {
        hr_shown_runs_look_again(self->runs);
        hr_prometheus_append(&out, self->runs);
        send_result(exchange, "text/plain; version=0.0.4; charset=utf-8", &out, NULL);
    } else if (strcmp(path, "/api/runs") == 0) {
        hr_shown_runs_look_again(self->runs);
        bool ok = append_json(&out, hr_shown_runs_describe(self->runs), &err);
        send_result(exchange, "application/json", &out, ok ? NULL : &err);
    } else {
        answer_about_run(self, exchange);
    }
}

bool hr_ui_serve(hr_shown_runs *runs, hr_listener *listener, const char *token,
                 const atomic_bool *stop, hr_error *err) {
    dashboard self = {runs, token};
    hr_server *server;
    // No exchange is held, so none is lost.
    if (!hr_server_open(&server, listener, limits,
                        (hr_server_handlers){&self, screen, refuse, answer, NULL}, err))
        return false;
    while (!atomic_load(stop))
        hr_server_poll(server, stop_check_s);
    hr_server_close(server);
    return true;
}
