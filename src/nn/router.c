#include "nn/router.h"

hr_routing hr_routing_take(hr_arena *arena, hr_mixture mixture, int rows) {
    size_t slots = (size_t)rows * mixture.chosen;
    hr_routing routing;
    routing.scores = hr_view_take(arena, rows, mixture.count);
    routing.routes = hr_arena_take(arena, slots, sizeof *routing.routes);
    routing.route_of = hr_arena_take(arena, slots, sizeof *routing.route_of);
    routing.starts = hr_arena_take(arena, mixture.count + 1, sizeof *routing.starts);
    return routing;
}

typedef struct {
    hr_mixture mixture;
    const hr_routing *routing;
    hr_view d_scores;
    const float *d_log_shares, *slopes;
} router_job;

// Ties go to the lower index. Whatever the scores, NaN too, the experts are distinct.
static void choose(hr_route *routes, hr_mixture mixture, const float *scores) {
    for (int expert = 0; expert < mixture.count; expert++) {
        int place = hr_min(expert, mixture.chosen);
        for (; place > 0 && scores[expert] > scores[routes[place - 1].expert]; place--)
            if (place < mixture.chosen)
                routes[place] = routes[place - 1];
        if (place < mixture.chosen)
            routes[place].expert = expert;
    }
    for (int i = 1; i < mixture.chosen; i++) {
        int expert = routes[i].expert, place = i;
        for (; place > 0 && routes[place - 1].expert > expert; place--)
            routes[place] = routes[place - 1];
        routes[place].expert = expert;
    }
}

static void forward_row(const void *context, int row) {
    const router_job *job = context;
    hr_mixture mixture = job->mixture;
    hr_route *routes = job->routing->routes + row * mixture.chosen;
    float *scores = hr_row(job->routing->scores, row);
    choose(routes, mixture, scores);
    // Dividing by the sum over all, even where it cancels, lets a NaN among them show.
    float all =
        hr_kernels.exp_sum(scores, scores, mixture.count, hr_kernels.max(scores, mixture.count), 1);
    hr_scale(scores, 1 / all, mixture.count);
    float sum = 0;
    for (int i = 0; i < mixture.chosen; i++) {
        routes[i].share = scores[routes[i].expert];
        sum += routes[i].share;
    }
    for (int i = 0; mixture.normalized && i < mixture.chosen; i++)
        routes[i].share /= sum;
}

static void sort_by_expert(const hr_routing *routing, int experts, int slots) {
    int32_t *starts = routing->starts;
    memset(starts, 0, (experts + 1) * sizeof *starts);
    for (int i = 0; i < slots; i++)
        starts[routing->routes[i].expert]++;
    for (int expert = 0; expert < experts; expert++)
        starts[expert + 1] += starts[expert];
    for (int i = slots - 1; i >= 0; i--) {
        hr_route *route = &routing->routes[i];
        route->slot = --starts[route->expert];
        routing->route_of[route->slot] = i;
    }
}

void hr_router_forward(hr_team *team, hr_mixture mixture, const hr_routing *routing, int rows) {
    hr_for_rows(team, rows, mixture.count * mixture.chosen, forward_row,
                &(router_job){.mixture = mixture, .routing = routing});
    sort_by_expert(routing, mixture.count, rows * mixture.chosen);
}

// Shares are a softmax over the chosen if they are normalised, and otherwise over all.
static void backward_row(const void *context, int row) {
    const router_job *job = context;
    hr_mixture mixture = job->mixture;
    const hr_route *routes = job->routing->routes + row * mixture.chosen;
    const float *probabilities = hr_row(job->routing->scores, row);
    float *d_scores = hr_row(job->d_scores, row), sum = 0;
    for (int i = 0; i < mixture.chosen; i++)
        sum += job->d_log_shares[routes[i].slot];
    float mean = job->slopes ? hr_kernels.dot(probabilities, job->slopes, mixture.count) : 0;
    for (int expert = 0; expert < mixture.count; expert++)
        d_scores[expert] = probabilities[expert] * ((job->slopes ? job->slopes[expert] - mean : 0) -
                                                    (mixture.normalized ? 0 : sum));
    for (int i = 0; i < mixture.chosen; i++)
        d_scores[routes[i].expert] +=
            job->d_log_shares[routes[i].slot] - (mixture.normalized ? routes[i].share * sum : 0);
}

void hr_router_backward(hr_team *team, hr_mixture mixture, const hr_routing *routing, int rows,
                        hr_view d_scores, const float *d_log_shares, const float *slopes) {
    hr_for_rows(team, rows, mixture.count, backward_row,
                &(router_job){mixture, routing, d_scores, d_log_shares, slopes});
}

hr_balance hr_balance_take(hr_arena *arena, int count) {
    hr_balance balance = {.count = count};
    balance.choices = hr_arena_take(arena, count, sizeof *balance.choices);
    balance.probabilities = hr_arena_take(arena, count, sizeof *balance.probabilities);
    balance.slopes = hr_arena_take(arena, count, sizeof *balance.slopes);
    return balance;
}

void hr_balance_clear(hr_balance *balance) {
    balance->rows = 0;
    for (int expert = 0; expert < balance->count; expert++)
        balance->choices[expert] = balance->probabilities[expert] = 0;
}

void hr_balance_add(hr_balance *balance, const hr_routing *routing, int rows) {
    balance->rows += rows;
    for (int expert = 0; expert < balance->count; expert++)
        balance->choices[expert] += routing->starts[expert + 1] - routing->starts[expert];
    for (int row = 0; row < rows; row++)
        for (int expert = 0; expert < balance->count; expert++)
            balance->probabilities[expert] += hr_row(routing->scores, row)[expert];
}

static double slope_of(const hr_balance *balance, int expert) {
    return balance->count * balance->choices[expert] / (balance->rows * balance->rows);
}

double hr_balance_loss(const hr_balance *balance) {
    double loss = 0;
    for (int expert = 0; expert < balance->count; expert++)
        loss += slope_of(balance, expert) * balance->probabilities[expert];
    return loss;
}

const float *hr_balance_slopes(hr_balance *balance, double weight) {
    for (int expert = 0; expert < balance->count; expert++)
        balance->slopes[expert] = (float)(weight * slope_of(balance, expert));
    return balance->slopes;
}
