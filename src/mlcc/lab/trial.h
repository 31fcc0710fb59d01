// Periodic jobs on real TCP, through a testbed of their own. One thread plays both ends of them
// all.
#ifndef HR_MLCC_LAB_TRIAL_H
#define HR_MLCC_LAB_TRIAL_H

#include "mlcc/job.h"
#include "mlcc/lab/testbed.h"
#include "mlcc/summary.h"

#include <stdatomic.h>

enum { HR_LAB_MOST_JOBS = 26, HR_LAB_MOST_SOCKETS = 16 };

typedef struct {
    hr_bottleneck bottleneck;
    int jobs, sockets, iterations;
    double periods_s[HR_LAB_MOST_JOBS], duty; // of a lone job
    double straggle_chance;                   // that the first job computes twice as long
    double late_s;                            // the last job starts then, and so does the counting
    bool bulk;                                // an endless CUBIC flow beside the jobs
    uint64_t seed;
    const atomic_bool *stop;
} hr_lab_plan;

typedef struct {
    const char *algorithm; // of the kernel, or NULL for MLCC over `base`
    hr_mlcc_base base;
    double alone_s_per_byte; // for each iteration's `alone`, or 0 for this trial's own
} hr_lab_way;

// The figures are about the second half.
typedef struct {
    hr_iteration *iterations; // [jobs][iterations]; the caller frees them, after a failure too
    hr_summary summary;
    double s_per_byte, drops_per_iteration, bulk_bits_per_s;
} hr_lab_trial;

bool hr_lab_trial_run(hr_lab_trial *out, const hr_lab_plan *plan, const hr_lab_way *way,
                      hr_error *err);

#endif
