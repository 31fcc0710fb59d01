#include "mlcc/summary.h"

#include "base/sort.h"

#include <math.h>
#include <stdlib.h>

enum { SETTLED_STRETCH = 5 };
static const double settled_slowdown = 1.05;

static double slowdown(const hr_iteration *iterations, int jobs, int count, int first, int end) {
    double taken = 0, alone = 0;
    for (const hr_iteration *job = iterations; job < iterations + (size_t)jobs * count;
         job += count)
        for (int i = first; i < end; i++) {
            taken += job[i].end - job[i].start;
            alone += job[i].alone;
        }
    return taken / alone;
}

bool hr_summarize(hr_summary *out, const hr_iteration *iterations, int jobs, int count,
                  hr_error *err) {
    size_t samples = 0;
    double *times = malloc((size_t)jobs * count * sizeof *times), sum = 0;
    if (!times)
        return hr_no_memory(err);
    for (size_t i = 0; i < (size_t)jobs * count; i++)
        if ((int)(i % count) >= count / 2)
            sum += times[samples++] = iterations[i].end - iterations[i].start;
    hr_sort_doubles(times, samples);
    *out = (hr_summary){.mean_s = sum / (double)samples,
                        .p99_s = times[(size_t)ceil(0.99 * (double)samples) - 1],
                        .slowdown = slowdown(iterations, jobs, count, count / 2, count)};
    free(times);
    for (int first = count - SETTLED_STRETCH;
         first >= 0 &&
         slowdown(iterations, jobs, count, first, first + SETTLED_STRETCH) <= settled_slowdown;
         first--)
        out->settled_at = first + 1;
    return true;
}

json_t *hr_summary_describe(const hr_summary *summary) {
    return json_pack("{so so so so}", "mean_ms", hr_json_float((float)(1e3 * summary->mean_s)),
                     "p99_ms", hr_json_float((float)(1e3 * summary->p99_s)), "slowdown",
                     hr_json_float((float)summary->slowdown), "settled_at",
                     summary->settled_at ? json_integer(summary->settled_at) : json_null());
}
