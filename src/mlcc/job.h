// One job under MLCC: a cgroup, whose TCP sockets get a congestion control of their own. It all
// goes when the job is closed, or when this process ends in any way.
#ifndef HR_MLCC_JOB_H
#define HR_MLCC_JOB_H

#include "mlcc/programs.h"

// Within `mlcc run`, it holds the job's algorithm.
#define HR_MLCC_VARIABLE "HEADRACE_MLCC_JOB"

extern const char *const hr_mlcc_base_names[]; // ends with NULL

typedef struct {
    hr_mlcc_base base;
    int64_t bytes; // of an iteration, or 0 to learn them
    double gap_s;  // the shortest pause that ends one, or 0 to learn it
    const char *label;
} hr_mlcc_options;

typedef struct hr_mlcc_job hr_mlcc_job;

// It forks, so call it before any thread starts. After a failure *out is NULL.
bool hr_mlcc_open(hr_mlcc_job **out, const hr_mlcc_options *options, hr_error *err);
// The sockets that this process and its children make between these two belong to the job.
bool hr_mlcc_enter(const hr_mlcc_job *job, hr_error *err);
bool hr_mlcc_leave(const hr_mlcc_job *job, hr_error *err);
// If this process is killed, so is that group of processes.
void hr_mlcc_die_with(const hr_mlcc_job *job, int group);
// As TCP_CONGESTION and `ss -i` give it.
const char *hr_mlcc_algorithm(const hr_mlcc_job *job);
void hr_mlcc_close(hr_mlcc_job *job);

#endif
