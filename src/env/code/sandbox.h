// Judges a solution under bubblewrap. Each attempt gets a sandbox of its own, which holds a
// supervisor, a judge with the tests, and the solution: see inside/.
#ifndef HR_ENV_CODE_SANDBOX_H
#define HR_ENV_CODE_SANDBOX_H

#include "base/json.h"
#include "env/command.h"

#include <stdatomic.h>

typedef struct {
    const char *python; // NULL for the system's
    double seconds;
    int64_t memory_mb;
} hr_sandbox_options;

typedef struct {
    hr_command command;
    double seconds;
} hr_sandbox;

typedef struct {
    int64_t passed, total; // total is above 0
    hr_buf feedback;       // on the first failure
} hr_verdict;

// Tries the sandbox out, and refuses if it does not work. Close it even after a failure.
bool hr_sandbox_open(hr_sandbox *sandbox, const hr_sandbox_options *options, const char *folder,
                     hr_error *err);
void hr_sandbox_close(hr_sandbox *sandbox);
// Blocks, and is safe from any thread. `problem` is from hr_code_problem_read. It is false for a
// fault of the row or the machine, and never for one of the code. Free the feedback in any case.
bool hr_sandbox_judge_code(const hr_sandbox *sandbox, const char *problem, const hr_buf *code,
                           const atomic_bool *abandoned, hr_verdict *verdict, hr_error *err);

#endif
