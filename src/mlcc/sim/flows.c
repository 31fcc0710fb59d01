#include "mlcc/sim/flows.h"

#include "base/memory.h"
#include "base/random.h"
#include "mlcc/rhythm.h"

#include <math.h>

// Weights are held while no job advances by more than this share of its iteration.
static const double longest_step = 0.02;

typedef struct {
    const hr_ring *ring;
    hr_rhythm rhythm;
    hr_random draws;
    hr_iteration now;
    double alone_rate;
    double unsent, next_start; // it computes while nothing is unsent
    double luck, weight, rate;
    int played, counted;
} job;

typedef struct {
    double free, weights; // of the jobs that have no rate yet
} link;

typedef struct {
    const hr_cluster *cluster;
    hr_sharing sharing;
    job *jobs, *end;
    link *links;
    hr_iteration *iterations;
    double time, last_start;
    int unfinished;
} simulation;

// At a given rate of loss, the mean window of additive increase and multiplicative decrease.
static double mean_window(double increase, double kept) {
    return sqrt(increase * (HR_MLCC_ONE + kept) / (HR_MLCC_ONE - kept));
}

static double weight_of(const simulation *self, const job *one) {
    uint32_t progress = hr_rhythm_progress(&one->rhythm);
    if (self->sharing != HR_SHARE_BY_MLCC || progress == HR_NOT_PERIODIC)
        return one->luck;
    return one->luck * mean_window(hr_mlcc_increase(progress), hr_mlcc_kept(progress)) /
           mean_window(HR_MLCC_ONE, HR_MLCC_ONE / 2.0);
}

// The rate for each unit of weight at which the job meets its first limit.
static double highest_level(const simulation *self, const job *one) {
    double level = self->cluster->gpu_bytes_per_s / one->weight;
    for (int i = 0; i < one->ring->link_count; i++) {
        const link *crossed = &self->links[one->ring->links[i]];
        level = fmin(level, crossed->free / crossed->weights);
    }
    return level;
}

static void change_links(const simulation *self, const job *one, double weight, double rate) {
    for (int i = 0; i < one->ring->link_count; i++) {
        link *crossed = &self->links[one->ring->links[i]];
        crossed->weights += weight;
        crossed->free -= rate;
    }
}

// Raises the rates of the jobs that send together, and stops each where it fills a link.
static void share(const simulation *self, job *first, const job *end) {
    for (job *one = first; one < end; one++)
        for (int i = 0; i < one->ring->link_count; i++)
            self->links[one->ring->links[i]] = (link){self->cluster->link_bytes_per_s, 0};
    for (job *one = first; one < end; one++) {
        one->rate = 0;
        one->weight = one->unsent > 0 ? weight_of(self, one) : 0;
        change_links(self, one, one->weight, 0);
    }
    for (double level = 0; isfinite(level);) {
        level = INFINITY;
        for (const job *one = first; one < end; one++)
            if (one->weight > 0)
                level = fmin(level, highest_level(self, one));
        for (job *one = first; one < end; one++)
            if (one->weight > 0 && highest_level(self, one) <= level * (1 + 1e-9)) {
                one->rate = level * one->weight;
                change_links(self, one, -one->weight, one->rate);
                one->weight = 0;
            }
    }
}

static void begin_sending(simulation *self, job *one) {
    const hr_cluster_plan *plan = self->cluster->plan;
    one->now.end = self->time;
    if (one->played++ && one->now.start >= self->last_start && one->counted < plan->iterations) {
        self->iterations[(one - self->jobs) * plan->iterations + one->counted++] = one->now;
        self->unfinished -= one->counted == plan->iterations;
    }
    hr_rhythm_note_gap(&one->rhythm, (uint64_t)(1e9 * (self->time - one->now.sent)),
                       (uint64_t)(1e9 * self->time));
    one->now = (hr_iteration){.start = self->time};
    one->unsent = one->ring->bytes;
    one->luck = exp(plan->unfairness * hr_random_normal(&one->draws));
}

static void send_for(const simulation *self, job *one, double seconds) {
    const hr_job_kind *kind = one->ring->kind;
    double left = one->unsent - one->rate * seconds;
    left = left > 1e-9 * one->ring->bytes ? left : 0;
    one->rhythm.sent += (uint64_t)(llround(one->unsent) - llround(left));
    one->unsent = left;
    if (left > 0)
        return;
    bool straggles = hr_random_uniform(&one->draws) < kind->straggle_chance;
    double compute_s = kind->compute_ms / 1e3 * (straggles ? kind->straggle_factor : 1);
    one->now.sent = self->time;
    one->now.alone = one->ring->bytes / one->alone_rate + compute_s;
    one->next_start = self->time + compute_s;
}

static void take_step(simulation *self) {
    for (job *one = self->jobs; one < self->end; one++)
        if (one->unsent == 0 && one->next_start <= self->time + 1e-9)
            begin_sending(self, one);
    if (self->sharing != HR_SHARE_NOTHING)
        share(self, self->jobs, self->end);
    double step = INFINITY, most = self->sharing == HR_SHARE_BY_MLCC ? longest_step : 1;
    for (const job *one = self->jobs; one < self->end; one++)
        step = fmin(step, one->unsent > 0 ? fmin(one->unsent, most * one->ring->bytes) / one->rate
                                          : one->next_start - self->time);
    self->time += step;
    for (job *one = self->jobs; one < self->end; one++)
        if (one->unsent > 0)
            send_for(self, one, step);
}

static void lay_out(simulation *self, hr_arena *arena) {
    const hr_cluster *cluster = self->cluster;
    self->jobs = hr_arena_take(arena, (size_t)cluster->ring_count, sizeof *self->jobs);
    self->links = hr_arena_take(arena, (size_t)cluster->link_count, sizeof *self->links);
    self->iterations = hr_arena_take(arena, (size_t)cluster->ring_count * cluster->plan->iterations,
                                     sizeof *self->iterations);
}

// Quick jobs go on while they wait for the slowest, and for the last to start.
static bool check_length(const simulation *self, hr_error *err) {
    double longest = 0, rate = 0, most_iterations = 2e7;
    for (const job *one = self->jobs; one < self->end; one++) {
        double period = one->ring->bytes / one->alone_rate + one->ring->kind->compute_ms / 1e3;
        longest = fmax(longest, period);
        rate += 1 / period;
    }
    double iterations =
        rate * (self->last_start + longest * (double)self->cluster->plan->iterations);
    return iterations <= most_iterations ||
           hr_reject(err,
                     "the jobs would run %.2g iterations in all, and the most is %.0g; lower "
                     "iterations or start_ms, or bring their periods closer",
                     iterations, most_iterations);
}

bool hr_simulate_flows(hr_summary *out, const hr_cluster *cluster, hr_sharing sharing,
                       hr_error *err) {
    simulation self = {cluster, sharing, .unfinished = cluster->ring_count};
    hr_arena arena = {0};
    lay_out(&self, &arena);
    if (!hr_arena_allocate(&arena, err))
        return false;
    lay_out(&self, &arena);
    self.end = self.jobs + cluster->ring_count;
    for (int i = 0; i < cluster->ring_count; i++) {
        job *one = &self.jobs[i];
        *one = (job){&cluster->rings[i],
                     .draws = {hr_random_key((uint64_t)cluster->plan->seed, (uint64_t)i)},
                     .unsent = 1, .luck = 1, .next_start = cluster->rings[i].kind->start_ms / 1e3};
        share(&self, one, one + 1);
        one->alone_rate = one->rate;
        one->unsent = 0;
        self.last_start = fmax(self.last_start, one->next_start - 1e-9);
    }
    bool ok = check_length(&self, err);
    while (ok && self.unfinished > 0)
        take_step(&self);
    ok = ok && hr_summarize(out, self.iterations, cluster->ring_count,
                            (int)cluster->plan->iterations, err);
    hr_arena_free(&arena);
    return ok;
}
