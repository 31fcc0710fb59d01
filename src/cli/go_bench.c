#include "base/clock.h"
#include "base/random.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "go/thinker.h"
#include "task/go/open.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { POSITIONS = 256, LARGEST_BATCH = 64, VISITS = 1600 };

typedef struct {
    hr_go_runner *runner;
    hr_go_output outputs[LARGEST_BATCH];
} lane;

typedef struct {
    hr_go_network network;
    hr_pool *pool;
    hr_team *team;
    int size, threads, batch;
    double seconds, deadline;
    hr_random random;
    hr_go_board board;
    hr_go_prepared *prepared;
    lane *lanes;
    hr_go_input inputs[POSITIONS];
    uint8_t symmetries[POSITIONS];
    _Atomic int64_t evaluations;
    hr_go_thought thought;
    double evals_per_s, visits_per_s, search_evals_per_s;
} bench;

// Early in a game, where nearly every visit needs the network.
static void draw_position(bench *self) {
    hr_go_start(&self->board, self->size, self->network.shape.komi);
    int points = self->size * self->size;
    for (int64_t left = hr_random_between(&self->random, points / 8, points / 3); left; left--) {
        uint16_t moves[HR_GO_MAX_MOVES];
        int stones = hr_go_legal_moves(&self->board, moves) - 1;
        hr_go_play(&self->board, moves[hr_random_between(&self->random, 0, hr_max(stones - 1, 0))]);
    }
}

static void evaluate_until_deadline(void *context, int chunk, int thread) {
    bench *self = context;
    lane *own = &self->lanes[thread];
    int batches = POSITIONS / self->batch;
    int64_t done = 0;
    do {
        int64_t first = (chunk + done++) % batches * self->batch;
        hr_go_run(own->runner, self->prepared, self->inputs + first, self->symmetries + first,
                  self->batch, false, own->outputs);
    } while (hr_now() < self->deadline);
    self->evaluations += done * self->batch;
}

static double time_network(bench *self, double seconds) {
    double start = hr_now();
    self->evaluations = 0;
    self->deadline = start + seconds;
    hr_team_run(self->team, self->threads, evaluate_until_deadline, self);
    return (double)self->evaluations / (hr_now() - start);
}

static bool measure_network(bench *self, hr_error *err) {
    self->lanes = calloc((size_t)self->threads, sizeof *self->lanes);
    bool ok = (self->lanes || hr_no_memory(err)) &&
              hr_go_prepared_open(&self->prepared, &self->network, self->size, err);
    for (int i = 0; ok && i < self->threads; i++)
        ok = hr_go_runner_open(&self->lanes[i].runner, &self->network, self->size, err);
    if (ok) {
        hr_go_prepared_update(self->prepared, (const float *)self->network.weights.data);
        self->batch = hr_min(hr_go_runner_batch(self->lanes[0].runner), LARGEST_BATCH);
        for (int i = 0; i < POSITIONS; i++) {
            draw_position(self);
            hr_go_input_of(&self->network.shape, &self->board, &self->inputs[i]);
            self->symmetries[i] = (uint8_t)hr_random_between(&self->random, 0, 7);
        }
        time_network(self, self->seconds / 10); // warms up
        self->evals_per_s = time_network(self, self->seconds);
    }
    for (int i = 0; self->lanes && i < self->threads; i++)
        hr_go_runner_close(self->lanes[i].runner);
    free(self->lanes);
    hr_go_prepared_close(self->prepared);
    return ok;
}

static bool time_search(bench *self, hr_go_thinker *thinker, double seconds, hr_error *err) {
    int64_t visits = 0, evaluations = 0;
    double start = hr_now(), elapsed = 0;
    do {
        draw_position(self);
        if (!hr_go_thinker_set_board(thinker, &self->board, err))
            return false;
        visits -= hr_search_results(hr_go_thinker_search(thinker), self->thought.moves).visits;
        hr_go_think(thinker, VISITS, seconds - elapsed, &self->thought);
        visits += self->thought.root.visits;
        evaluations += self->thought.evaluations;
        elapsed = hr_now() - start;
    } while (elapsed < seconds);
    self->visits_per_s = (double)visits / elapsed;
    self->search_evals_per_s = (double)evaluations / elapsed;
    return true;
}

static bool measure_search(bench *self, hr_error *err) {
    hr_go_thinker *thinker;
    bool ok =
        hr_go_thinker_open(&thinker, &self->network, (hr_go_thinker_options){0}, self->team, err) &&
        time_search(self, thinker, self->seconds / 10, err) &&
        time_search(self, thinker, self->seconds, err);
    hr_go_thinker_close(thinker);
    return ok;
}

static bool report(const bench *self, bool as_json, hr_error *err) {
    const hr_go_shape *shape = &self->network.shape;
    if (as_json)
        return hr_print_json(
            json_pack("{s:o,s:o,s:o,s:i,s:i,s:i,s:i,s:i,s:s}", "evals_per_s",
                      hr_json_float((float)self->evals_per_s), "visits_per_s",
                      hr_json_float((float)self->visits_per_s), "search_evals_per_s",
                      hr_json_float((float)self->search_evals_per_s), "size", self->size, "blocks",
                      shape->blocks, "channels", shape->channels, "batch", self->batch, "threads",
                      self->threads, "kernels", hr_kernels.name),
            err);
    printf("network  %.0f evaluations/s (%d blocks of %d channels on %dx%d, in batches of %d)\n",
           self->evals_per_s, shape->blocks, shape->channels, self->size, self->size, self->batch);
    printf("search   %.0f visits/s, with %.0f evaluations/s\n", self->visits_per_s,
           self->search_evals_per_s);
    printf("threads  %d, with %s kernels\n", self->threads, hr_kernels.name);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    bench *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    int64_t size = 0;
    self->seconds = 2;
    bool ok = hr_args_threads(args, &self->threads, err) &&
              hr_args_integer(args, "size", HR_GO_MIN_SIZE, HR_GO_MAX_SIZE, &size, err) &&
              hr_args_real(args, "seconds", 0.01, 3600, &self->seconds, err) &&
              hr_go_open_network(&self->network, args->subject, err) &&
              hr_pool_open(&self->pool, self->threads, -1, err);
    if (ok) {
        self->size = size ? (int)size : self->network.shape.size;
        self->team = hr_pool_team(self->pool, 0);
        ok = measure_network(self, err) && measure_search(self, err) &&
             report(self, hr_args_text(args, "json"), err);
    }
    hr_pool_close(self->pool);
    hr_go_network_free(&self->network);
    free(self);
    return ok;
}

const hr_command hr_go_bench_command = {
    .name = "go bench",
    .subject = "NET",
    .summary = "Measure a Go network's evaluations and visits a second",
    .details = "NET is a run folder, an exported network or a Leela Zero file. evals_per_s is the\n"
               "network alone on random positions, with no cache. visits_per_s is searches of\n"
               "1,600 visits from such positions, with all threads in one tree.",
    .example = "headrace go bench runs/go-9x9 --threads 2",
    .flags = {{"size", "N", "the side of the board (default: the network's own)"},
              {"seconds", "S", "for each of the two measurements (default: 2)"},
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
