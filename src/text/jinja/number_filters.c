// Filters that make a number.
#include "text/jinja/builtin.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// As a C string, without the spaces and underscores that Python allows. Empty if it is no number.
static const char *bare_digits(j_job *job, j_text text) {
    text = hr_j_strip(job, text, NULL, J_BOTH);
    size_t mark = job->out->size;
    for (size_t at = 0; at < text.size; at++) {
        unsigned char c = text.data[at];
        if (c == '_' && at && isxdigit((unsigned char)text.data[at - 1]) &&
            isxdigit((unsigned char)hr_j_byte(text, at + 1)))
            continue;
        if (!isalnum(c) && !hr_j_one_of(c, "+-.")) {
            hr_buf_truncate(job->out, mark);
            return "";
        }
        hr_j_putc(job, (char)c);
    }
    hr_j_putc(job, '\0');
    return hr_j_take(job, mark).data;
}

static bool to_float(j_job *job, j_value value, double *number) {
    hr_j_require_defined(job, value);
    if (hr_j_is_number(value)) {
        *number = hr_j_as_float(job, value);
        return true;
    }
    const char *digits = value.kind == J_STRING ? bare_digits(job, value.text) : "";
    char *end;
    *number = strtod(digits, &end);
    return *digits && !*end && !strpbrk(digits, "xX");
}

static j_value float_filter(const j_call *call) {
    double number;
    if (to_float(call->job, call->self, &number))
        return j_float(number);
    return call->arg[0].kind == J_ABSENT ? j_float(0) : call->arg[0];
}

static j_value int_filter(const j_call *call) {
    j_job *job = call->job;
    if (hr_j_is_integer(call->self))
        return j_int(call->self.integer);
    int64_t base = hr_j_int_or(job, call->arg[1], 10);
    if (call->self.kind == J_STRING && base >= 2 && base <= 36) {
        const char *digits = bare_digits(job, call->self.text);
        char *end;
        errno = 0;
        int64_t integer = strtoll(digits, &end, (int)base);
        if (*digits && !*end)
            return j_int(errno ? hr_j_truncate(job, INFINITY) : integer);
    }
    double number;
    if (to_float(job, call->self, &number) && isfinite(number))
        return j_int(hr_j_truncate(job, number));
    return call->arg[0].kind == J_ABSENT ? j_int(0) : call->arg[0];
}

static j_value absolute(const j_call *call) {
    j_value value = call->self;
    if (!hr_j_is_integer(value))
        return j_float(fabs(hr_j_as_float(call->job, value)));
    return value.integer < 0 ? hr_j_negate(call->job, value) : j_int(value.integer);
}

static j_value round_filter(const j_call *call) {
    j_job *job = call->job;
    double number = hr_j_as_float(job, call->self);
    int64_t places = hr_j_int_or(job, call->arg[0], 0);
    if (places < 0 || places > 22)
        hr_j_fail(job, "rounding is supported only to between 0 and 22 places");
    j_text method =
        hr_j_given(call->arg[1]) ? hr_j_as_text(job, call->arg[1]) : J_LITERAL("common");
    if (hr_j_is(method, "ceil") || hr_j_is(method, "floor")) {
        double scale = pow(10, places), scaled = number * scale;
        // Python goes through an integer, which has no negative zero.
        return j_float((hr_j_is(method, "ceil") ? ceil(scaled) : floor(scaled)) / scale + 0.0);
    }
    if (!hr_j_is(method, "common"))
        hr_j_fail(job, "the rounding method '%.*s' is not common, ceil or floor", J_SHOW(method));
    if (hr_j_is_integer(call->self))
        return j_int(call->self.integer);
    char text[400];
    hr_j_spend(job, 100);
    snprintf(text, sizeof text, "%.*f", (int)places, number);
    return j_float(strtod(text, NULL));
}

const j_builtin hr_j_number_filters[] = {
    {"int", int_filter, "default base", 0, 0},
    {"float", float_filter, "default", 0, 0},
    {"abs", absolute, "", 0, 0},
    {"round", round_filter, "precision method", 0, 0},
    {0},
};
