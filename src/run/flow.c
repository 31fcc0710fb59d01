#include "run/flow.h"

#include "base/random.h"
#include "run/flow_heap.h"
#include "run/pace.h"
#include "store/backend.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_RUNS = 32, TURNS_WORTH_SIMULATING = 150000 };

// The actor keeps room for an episode whose prompt comes within about one of its steps.
static const double prompt_soon_s = 0.05;

typedef struct {
    const hr_flow_group *sample;
    size_t unfinished;
    int64_t version; // of its first token, or -1 before that
} live_group;

typedef struct {
    const hr_flow_turn *turn, *last;
    size_t group;
    bool prompt_soon;
} live_episode;

// Sums since the start of a run.
typedef struct {
    double seconds, steps, learner_busy_s, actor_busy_s, wall_s;
    double produced, stale, staleness, played_s;
} totals;

typedef struct {
    const hr_flow_model *model;
    const hr_flow_plan *plan;
    hr_random group_draws, step_draws;
    hr_pace pace;
    hr_store_summary store;
    totals sums;
    bool out_of_memory;

    live_group *groups;
    live_episode *episodes;
    size_t group_count, group_capacity, episode_count, episode_capacity, turns;
    int64_t playing, prompts_soon;

    hr_flow_heap replies; // episodes, by the time of the reply
    double queue_ends;

    // Every generating episode advances with each step of the actor.
    hr_flow_heap generating; // episodes, by the value of `actor_steps` at which the turn ends
    double actor_steps, turn_costs_s, chores_s;

    hr_flow_heap ready; // groups, by version
    double compute_left_s, gap_left_s, step_began, first_step_began;
    int64_t published;   // the actor's version
    double published_at; // of the next one, or infinity
} simulation;

static void push(simulation *sim, hr_flow_heap *heap, double key, size_t item) {
    sim->out_of_memory |= !hr_flow_heap_push(heap, key, item);
}

static void ask_environment(simulation *sim, size_t episode) {
    sim->queue_ends = fmax(sim->queue_ends, sim->sums.seconds) + sim->model->request_s;
    push(sim, &sim->replies, sim->queue_ends + sim->episodes[episode].turn->wait_s, episode);
    sim->turns++;
}

static void start_group(simulation *sim, const hr_flow_group *sample) {
    sim->out_of_memory |=
        !hr_grow(&sim->groups, &sim->group_capacity, sim->group_count + 1, sizeof *sim->groups) ||
        !hr_grow(&sim->episodes, &sim->episode_capacity, sim->episode_count + sample->count,
                 sizeof *sim->episodes);
    if (sim->out_of_memory)
        return;
    for (size_t i = 0; i < sample->count; i++) {
        const hr_flow_turn *turns = sample->episodes[i].turns;
        bool soon = turns->wait_s < prompt_soon_s;
        sim->episodes[sim->episode_count] =
            (live_episode){turns, turns + sample->episodes[i].count - 1, sim->group_count, soon};
        sim->prompts_soon += soon;
        ask_environment(sim, sim->episode_count++);
    }
    sim->groups[sim->group_count++] = (live_group){sample, sample->count, -1};
    sim->playing += (int64_t)sample->count;
    sim->store.claimed++;
}

static bool may_start(const simulation *sim) {
    hr_store_queue queue = {.now = {1, sim->store.step},
                            .claimed = sim->store.claimed,
                            .ready = sim->store.ready,
                            .taken = sim->store.taken};
    hr_claim_request request = {.weights = {1, sim->published},
                                .batch = sim->plan->batch,
                                .max_staleness = sim->pace.ceiling,
                                .lead = sim->pace.lead};
    int64_t with_actors = (int64_t)sim->generating.count + sim->prompts_soon;
    return sim->playing + (int64_t)sim->model->groups->count <= sim->plan->concurrency &&
           (sim->plan->fills || with_actors / sim->plan->actors < sim->model->most_generating) &&
           hr_store_admit(&queue, &request) == HR_CLAIM_GRANTED;
}

static void start_groups(simulation *sim) {
    hr_pace_observe(&sim->pace, sim->sums.seconds, &sim->store);
    int64_t last = (int64_t)sim->model->group_count - 1;
    while (!sim->out_of_memory && may_start(sim)) {
        start_group(sim, &sim->model->groups[hr_random_between(&sim->group_draws, 0, last)]);
        hr_pace_observe(&sim->pace, sim->sums.seconds, &sim->store);
    }
}

static void end_episode(simulation *sim, const live_episode *episode) {
    live_group *group = &sim->groups[episode->group];
    sim->playing--;
    if (--group->unfinished > 0)
        return;
    sim->chores_s += sim->model->actor_group_s / (double)sim->plan->actors;
    sim->store.claimed--;
    sim->store.delivered.groups++;
    sim->store.ledger.produced++;
    if (!group->sample->usable)
        return;
    sim->store.delivered.usable++;
    sim->store.ready++;
    push(sim, &sim->ready, (double)group->version, episode->group);
}

static void go_on(simulation *sim, size_t index) {
    live_episode *episode = &sim->episodes[index];
    if (episode->turn == episode->last) {
        end_episode(sim, episode);
    } else {
        episode->turn++;
        ask_environment(sim, index);
    }
}

static void take_reply(simulation *sim) {
    size_t index = hr_flow_heap_pop(&sim->replies);
    live_episode *episode = &sim->episodes[index];
    sim->prompts_soon -= episode->prompt_soon;
    episode->prompt_soon = false;
    if (sim->groups[episode->group].version < 0)
        sim->groups[episode->group].version =
            sim->groups[episode->group].sample->timeless ? INT32_MAX : sim->published;
    if (episode->turn->steps == 0) {
        go_on(sim, index);
        return;
    }
    sim->turn_costs_s += episode->turn->work_s / episode->turn->steps;
    push(sim, &sim->generating, sim->actor_steps + episode->turn->steps, index);
}

static void end_turn(simulation *sim) {
    size_t index = hr_flow_heap_pop(&sim->generating);
    const hr_flow_turn *turn = sim->episodes[index].turn;
    sim->turn_costs_s = sim->generating.count ? sim->turn_costs_s - turn->work_s / turn->steps : 0;
    go_on(sim, index);
}

static void take_batch(simulation *sim) {
    if (sim->store.taken > 0)
        return;
    double step = (double)sim->store.step;
    while (step - hr_flow_heap_least(&sim->ready) > (double)sim->plan->max_staleness) {
        hr_flow_heap_pop(&sim->ready);
        sim->store.ready--;
        sim->store.ledger.stale++;
    }
    if (sim->store.ready < sim->plan->batch)
        return;
    for (; sim->store.taken < sim->plan->batch; sim->store.taken++, sim->store.ready--)
        sim->sums.staleness +=
            fmax(0, step - (double)sim->groups[hr_flow_heap_pop(&sim->ready)].version);
    int64_t last = (int64_t)sim->model->step_count - 1;
    sim->compute_left_s = sim->model->step_times[hr_random_between(&sim->step_draws, 0, last)];
    sim->step_began = sim->sums.seconds;
    if (sim->store.step == 0)
        sim->first_step_began = sim->sums.seconds;
}

static void end_compute(simulation *sim) {
    sim->compute_left_s = 0;
    sim->gap_left_s = fmax(1e-9, sim->model->learner_gap_s);
    sim->sums.learner_busy_s += sim->sums.seconds - sim->step_began;
    sim->sums.wall_s = sim->sums.seconds - sim->first_step_began;
}

static void commit(simulation *sim) {
    sim->gap_left_s = 0;
    sim->store.step++;
    sim->store.taken = 0;
    sim->store.busy_s = sim->sums.learner_busy_s;
    sim->published_at = fmin(sim->published_at, sim->sums.seconds + sim->model->publish_s);
    sim->sums.steps++;
    sim->sums.produced = (double)sim->store.ledger.produced;
    sim->sums.stale = (double)sim->store.ledger.stale;
}

static void publish(simulation *sim) {
    sim->published = sim->store.step;
    sim->published_at = INFINITY;
    sim->chores_s += sim->model->actor_update_s;
}

// Moves the clock to whatever happens next, and lets it happen.
static void advance(simulation *sim) {
    bool acting = sim->generating.count > 0 || sim->chores_s > 0;
    double speed = acting && sim->compute_left_s > 0 ? sim->model->overlap_speed : 1;
    double actor_step_s =
        fmax(1e-9, sim->model->actor_step_s + sim->turn_costs_s / (double)sim->plan->actors);
    double to_reply = hr_flow_heap_least(&sim->replies) - sim->sums.seconds;
    double to_actor =
        (sim->chores_s > 0
             ? sim->chores_s
             : (hr_flow_heap_least(&sim->generating) - sim->actor_steps) * actor_step_s) /
        speed;
    double to_learner = sim->compute_left_s > 0 ? sim->compute_left_s / speed
                        : sim->gap_left_s > 0   ? sim->gap_left_s
                                                : INFINITY;
    // Before the first step, the pace rises with time alone.
    double to_glance = sim->store.step == 0 ? 0.05 * (1 + sim->sums.seconds) : INFINITY;
    double to_weights = sim->published_at - sim->sums.seconds;
    double next = fmin(fmin(fmin(to_reply, to_actor), fmin(to_learner, to_weights)), to_glance);
    double dt = fmax(0, next);

    sim->sums.seconds += dt;
    sim->sums.actor_busy_s += acting ? dt : 0;
    sim->sums.played_s += (double)sim->store.claimed * dt;
    bool computing = sim->compute_left_s > 0, in_chores = sim->chores_s > 0;
    if (in_chores)
        sim->chores_s = next == to_actor ? 0 : fmax(0, sim->chores_s - dt * speed);
    else if (acting)
        sim->actor_steps += dt * speed / actor_step_s;
    if (computing)
        sim->compute_left_s = fmax(1e-12, sim->compute_left_s - dt * speed);
    else if (sim->gap_left_s > 0)
        sim->gap_left_s = fmax(1e-12, sim->gap_left_s - dt);

    if (next == to_learner)
        (computing ? end_compute : commit)(sim);
    else if (next == to_weights)
        publish(sim);
    else if (next == to_reply)
        take_reply(sim);
    else if (next == to_actor && !in_chores)
        end_turn(sim);
}

// How many more times the stretch from `half` to `end` fits into the run.
static double stretches_left(const hr_flow_plan *plan, const totals *half, const totals *end) {
    double by_steps = ((double)plan->steps - end->steps) / (end->steps - half->steps);
    double by_time = (plan->seconds - end->seconds) / (end->seconds - half->seconds);
    return fmax(0, fmin(plan->steps ? by_steps : INFINITY, plan->seconds > 0 ? by_time : INFINITY));
}

static void add_totals(totals *to, const totals *from, double times) {
    to->seconds += times * from->seconds;
    to->steps += times * from->steps;
    to->learner_busy_s += times * from->learner_busy_s;
    to->actor_busy_s += times * from->actor_busy_s;
    to->wall_s += times * from->wall_s;
    to->produced += times * from->produced;
    to->stale += times * from->stale;
    to->staleness += times * from->staleness;
    to->played_s += times * from->played_s;
}

static void simulate(simulation *sim, int64_t horizon, totals *sums) {
    const hr_flow_plan *plan = sim->plan;
    int64_t steps = plan->steps && plan->steps < horizon ? plan->steps : horizon;
    totals half = {0};
    for (int64_t step = 0; step < steps && !sim->out_of_memory; step++) {
        if (step == steps / 2)
            half = sim->sums;
        while (sim->store.step == step && !sim->out_of_memory) {
            take_batch(sim);
            start_groups(sim);
            advance(sim);
        }
        if (plan->seconds > 0 && sim->sums.seconds >= plan->seconds)
            break;
    }
    double more = stretches_left(plan, &half, &sim->sums);
    add_totals(sums, &sim->sums, 1 + more);
    add_totals(sums, &half, -more);
}

bool hr_flow_simulate(const hr_flow_model *model, const hr_flow_plan *plan, int64_t horizon,
                      hr_flow_result *result, hr_error *err) {
    totals sums = {0};
    uint64_t runs = 0;
    for (size_t turns = 0; runs < MOST_RUNS && turns < TURNS_WORTH_SIMULATING; runs++) {
        simulation sim = {
            .model = model,
            .plan = plan,
            .group_draws = {hr_random_key(runs, 0)},
            .step_draws = {hr_random_key(runs, 1)},
            .published_at = INFINITY,
            .pace = hr_pace_start(plan->batch, plan->max_staleness, model->groups->timeless)};
        simulate(&sim, horizon, &sums);
        turns += sim.turns;
        free(sim.groups);
        free(sim.episodes);
        free(sim.replies.entries);
        free(sim.generating.entries);
        free(sim.ready.entries);
        if (sim.out_of_memory)
            return hr_no_memory(err);
    }
    *result = (hr_flow_result){
        .utilization = sums.learner_busy_s / sums.wall_s,
        .stale_share = sums.stale / sums.produced,
        .staleness = sums.staleness / (sums.steps * (double)plan->batch),
        .in_flight = sums.played_s / sums.seconds,
        .steps = sums.steps / (double)runs,
        .seconds = sums.seconds / (double)runs,
        .learner_busy_s = sums.learner_busy_s / (double)runs,
        .actor_busy_s = sums.actor_busy_s / (double)runs,
    };
    return true;
}
