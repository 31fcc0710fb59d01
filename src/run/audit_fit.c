#include "run/audit_fit.h"

#include "base/sort.h"

#include <math.h>
#include <stdlib.h>

static const double least_correlation = 0.5, least_deviations = 3.5;

bool hr_samples_add(hr_samples *samples, double value, hr_error *err) {
    if (!hr_grow(&samples->values, &samples->capacity, samples->count + 1, sizeof value))
        return hr_no_memory(err);
    samples->values[samples->count++] = value;
    return true;
}

double hr_quantile(double *values, size_t count, double share) {
    hr_sort_doubles(values, count);
    return values[(size_t)lround(share * (double)(count - 1))];
}

static void count_episodes(const hr_probe *probe, double *in_step) {
    for (size_t i = 0; i < probe->count; i++) {
        for (size_t j = 0; j < probe->episodes[i].count; j++) {
            in_step[probe->episodes[i].turns[j].first_step]++;
            in_step[probe->episodes[i].turns[j].end_step]--;
        }
    }
    for (size_t step = 1; step < probe->step_count; step++)
        in_step[step] += in_step[step - 1];
}

// Of the steps with `least` to `most` episodes: the median of their `values`.
static double median_within(const hr_probe *probe, const double *in_step, double least, double most,
                            const double *values, double *scratch) {
    size_t count = 0;
    for (size_t step = 0; step < probe->step_count; step++)
        if (in_step[step] >= least && in_step[step] <= most)
            scratch[count++] = values[step];
    return hr_quantile(scratch, count, 0.5);
}

// A line through the emptiest and the fullest steps. Medians leave out those that read a prompt.
static double fit_fixed_time(const hr_probe *probe, const double *in_step, double *scratch) {
    size_t count = 0;
    for (size_t step = 0; step < probe->step_count; step++)
        if (in_step[step] > 0)
            scratch[count++] = in_step[step];
    if (count == 0)
        return 0;
    double few = hr_quantile(scratch, count, 0.15), many = hr_quantile(scratch, count, 0.85);
    double low_x = median_within(probe, in_step, 1, few, in_step, scratch);
    double low_y = median_within(probe, in_step, 1, few, probe->step_times, scratch);
    double high_x = median_within(probe, in_step, many, INFINITY, in_step, scratch);
    double high_y = median_within(probe, in_step, many, INFINITY, probe->step_times, scratch);
    if (high_x <= low_x)
        return 0;
    return fmax(0, low_y - low_x * fmax(0, high_y - low_y) / (high_x - low_x));
}

bool hr_fit_actor_costs(const hr_probe *probe, hr_actor_costs *costs) {
    double *in_step = calloc(probe->step_count + 1, sizeof *in_step);
    double *work = costs->work_before = calloc(probe->step_count + 1, sizeof *work);
    bool ok = in_step && work;
    if (ok) {
        count_episodes(probe, in_step);
        costs->step_s = fit_fixed_time(probe, in_step, work);
        work[0] = 0;
        double unassigned = 0;
        for (size_t step = 0; step < probe->step_count; step++) {
            unassigned += probe->step_times[step];
            work[step + 1] = work[step];
            if (in_step[step] > 0) {
                work[step + 1] += fmax(0, unassigned - costs->step_s) / in_step[step];
                unassigned = fmin(0, unassigned - costs->step_s);
            }
        }
    }
    free(in_step);
    return ok;
}

void hr_latency_sums_add(hr_latency_sums *sums, double ahead, double latency_s) {
    sums->count++;
    sums->ahead += ahead;
    sums->latency += latency_s;
    sums->ahead_squares += ahead * ahead;
    sums->latency_squares += latency_s * latency_s;
    sums->products += ahead * latency_s;
}

bool hr_fit_queue(const hr_latency_sums *part, const hr_latency_sums *all, double *unqueued_s) {
    double n = part->count;
    double covariance = n * part->products - part->ahead * part->latency;
    double ahead_variance = n * part->ahead_squares - part->ahead * part->ahead;
    double latency_variance = n * part->latency_squares - part->latency * part->latency;
    if (ahead_variance <= 0 || latency_variance <= 0)
        return false;
    double correlation = covariance / sqrt(ahead_variance * latency_variance);
    double slope = covariance / ahead_variance;
    if (correlation < fmax(least_correlation, least_deviations / sqrt(n)) ||
        slope * all->ahead < all->latency / 2)
        return false;
    *unqueued_s = fmax(0, (part->latency - slope * part->ahead) / n);
    return true;
}
