// Why a request failed, and its body in the shape that OpenAI's clients read.
#ifndef HR_API_PROBLEM_H
#define HR_API_PROBLEM_H

#include "base/json.h"

// Start from {0}.
typedef struct {
    hr_error error;
    int status;       // of HTTP; 0 is 400 or 500, by the error
    const char *code; // may be NULL
    char param[64];   // the parameter at fault, or empty
} hr_api_problem;

// A mistake in a parameter. The message goes on from its name: "must be a string".
void hr_api_blame(hr_api_problem *problem, const char *param, const char *format, ...) HR_PRINTF(3);
void hr_api_problem_set(hr_api_problem *problem, int status, const char *code, const char *format,
                        ...) HR_PRINTF(4);

// Both are false, as hr_reject is.
#define hr_api_reject(...) (hr_api_blame(__VA_ARGS__), false)
#define hr_api_fail(...) (hr_api_problem_set(__VA_ARGS__), false)

int hr_api_problem_status(const hr_api_problem *problem);
void hr_api_problem_append(hr_buf *out, const hr_api_problem *problem);

// Appends any bytes as a JSON string.
void hr_api_append_string(hr_buf *out, const char *text, size_t size);

#endif
