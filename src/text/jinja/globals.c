// The functions that every template can call.
#include "text/jinja/builtin.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

// The limit of Jinja's sandbox.
enum { MAX_RANGE = 100000 };

static j_value range(const j_call *call) {
    j_job *job = call->job;
    bool has_start = call->arg[1].kind != J_ABSENT;
    int64_t at = has_start ? hr_j_as_int(job, call->arg[0]) : 0;
    int64_t stop = hr_j_as_int(job, call->arg[has_start]);
    int64_t step = call->arg[2].kind == J_ABSENT ? 1 : hr_j_as_int(job, call->arg[2]);
    if (step == 0)
        hr_j_fail(job, "the step of a range cannot be zero");
    long double count = ceill(((long double)stop - at) / step);
    if (count > MAX_RANGE)
        hr_j_fail(job, "a range may have at most %d items", MAX_RANGE);
    j_list *list = hr_j_list(job, count > 0 ? (size_t)count : 0);
    for (size_t i = 0; i < list->capacity; i++) {
        at += i ? step : 0;
        hr_j_push(job, list, j_int(at));
    }
    return j_sequence(J_RANGE, list);
}

static void update(j_job *job, j_dict *dict, const j_dict *more) {
    for (size_t i = 0; i < more->keys.count; i++)
        hr_j_store(job, dict, more->keys.items[i], more->values.items[i]);
}

static void update_from_pairs(j_job *job, j_dict *dict, j_value value) {
    hr_j_require_defined(job, value);
    const j_list *pairs = hr_j_items(job, value);
    for (size_t i = 0; i < pairs->count; i++) {
        const j_list *pair = hr_j_items(job, pairs->items[i]);
        if (pair->count != 2)
            hr_j_fail(job, "expected a key and a value, not %zu items", pair->count);
        hr_j_store(job, dict, pair->items[0], pair->items[1]);
    }
}

static j_value make_mapping(const j_call *call) {
    const j_list *given = &call->all.positional;
    j_value result = hr_j_dict(call->job);
    result.kind = call->variant;
    if (given->count > 1)
        hr_j_fail(call->job, "'%s' takes at most one unnamed argument", hr_j_type_name(result));
    if (given->count && given->items[0].kind == J_DICT)
        update(call->job, result.dict, given->items[0].dict);
    else if (given->count)
        update_from_pairs(call->job, result.dict, given->items[0]);
    update(call->job, result.dict, &call->all.named);
    return result;
}

static j_value raise_exception(const j_call *call) {
    j_text message = hr_j_str(call->job, call->arg[0]);
    hr_j_fail(call->job, "%.*s", J_SHOW(message));
}

// Python fills in %f itself, and its datetime.now() has no zone to show.
static const char *for_c_library(j_job *job, j_text format, double fraction) {
    size_t mark = job->out->size;
    for (size_t at = 0; at < format.size; at++) {
        char directive = format.data[at] == '%' ? hr_j_byte(format, at + 1) : '\0';
        char microseconds[16];
        if (directive == 'f') {
            snprintf(microseconds, sizeof microseconds, "%06.0f", fmin(fraction * 1e6, 999999));
            hr_j_puts(job, microseconds);
        } else if (directive != 'z' && directive != 'Z') {
            hr_j_write(job, hr_j_between(format, at, at + 1 + (directive != '\0')));
        }
        at += directive != '\0';
    }
    hr_j_putc(job, '\0');
    return hr_j_take(job, mark).data;
}

static j_value strftime_now(const j_call *call) {
    j_job *job = call->job;
    j_text format = hr_j_as_text(job, call->arg[0]);
    time_t seconds = hr_j_truncate(job, floor(job->time));
    struct tm local;
    if (!localtime_r(&seconds, &local))
        hr_j_fail(job, "the time %g is out of range", job->time);
    size_t room = 64 + 16 * format.size;
    char *text = hr_j_alloc(job, room);
    size_t size =
        strftime(text, room, for_c_library(job, format, job->time - floor(job->time)), &local);
    return j_string(((j_text){text, size}));
}

const j_builtin hr_j_globals[] = {
    {"range", range, "start stop step", 1, 0},
    {"dict", make_mapping, NULL, 0, J_DICT},
    {"namespace", make_mapping, NULL, 0, J_NAMESPACE},
    {"raise_exception", raise_exception, "message", 1, 0},
    {"strftime_now", strftime_now, "format", 1, 0},
    {.name = "cycler"},
    {.name = "joiner"},
    {.name = "lipsum"},
    {0},
};
