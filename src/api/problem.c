#include "api/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void hr_api_blame(hr_api_problem *problem, const char *param, const char *format, ...) {
    char rest[sizeof problem->error.message];
    va_list args;
    va_start(args, format);
    vsnprintf(rest, sizeof rest, format, args);
    va_end(args);
    snprintf(problem->param, sizeof problem->param, "%s", param);
    hr_error_set(&problem->error, HR_BAD_INPUT, "`%s` %s", problem->param, rest);
}

void hr_api_problem_set(hr_api_problem *problem, int status, const char *code, const char *format,
                        ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(problem->error.message, sizeof problem->error.message, format, args);
    va_end(args);
    problem->error.status = status < 500 ? HR_BAD_INPUT : HR_FAILURE;
    problem->status = status;
    problem->code = code;
}

int hr_api_problem_status(const hr_api_problem *problem) {
    return problem->status ? problem->status : problem->error.status == HR_BAD_INPUT ? 400 : 500;
}

void hr_api_append_string(hr_buf *out, const char *text, size_t size) {
    json_t *string = hr_json_text(text, size);
    hr_json_append(out, string);
    json_decref(string);
}

static void append_member(hr_buf *out, const char *key, const char *text) {
    hr_buf_printf(out, ",\"%s\":", key);
    if (text && *text)
        hr_api_append_string(out, text, strlen(text));
    else
        hr_buf_puts(out, "null");
}

void hr_api_problem_append(hr_buf *out, const hr_api_problem *problem) {
    int status = hr_api_problem_status(problem);
    hr_buf_printf(out, "{\"error\":{\"type\":\"%s\"",
                  status >= 500   ? "server_error"
                  : status == 429 ? "rate_limit_error"
                                  : "invalid_request_error");
    append_member(out, "message", problem->error.message);
    append_member(out, "param", problem->param);
    append_member(out, "code", problem->code);
    hr_buf_puts(out, "}}");
}
