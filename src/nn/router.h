// Which experts each row goes to and with what shares, and the loss that keeps their loads level.
#ifndef HR_NN_ROUTER_H
#define HR_NN_ROUTER_H

#include "nn/view.h"

typedef struct {
    int count, chosen, ffn;
    bool normalized; // the shares of the chosen add up to 1; otherwise those of all do
} hr_mixture;

typedef struct {
    int32_t expert;
    int32_t slot; // among the routes sorted by expert, and then by row
    float share;
} hr_route;

typedef struct {
    hr_view scores;    // [rows, count], which routing turns into probabilities
    hr_route *routes;  // [rows, chosen], by expert
    int32_t *route_of; // each slot
    int32_t *starts;   // of each expert's slots, and one more
} hr_routing;

hr_routing hr_routing_take(hr_arena *arena, hr_mixture mixture, int rows);

void hr_router_forward(hr_team *team, hr_mixture mixture, const hr_routing *routing, int rows);
// From the loss's derivatives by the logarithm of each slot's share, and by each expert's
// probability: `slopes`, which are the same for every row, or NULL.
void hr_router_backward(hr_team *team, hr_mixture mixture, const hr_routing *routing, int rows,
                        hr_view d_scores, const float *d_log_shares, const float *slopes);

// Sums over the rows of one batch in all its sparse layers, for each expert.
typedef struct {
    int count;
    double rows, *choices, *probabilities;
    float *slopes;
} hr_balance;

hr_balance hr_balance_take(hr_arena *arena, int count);
void hr_balance_clear(hr_balance *balance);
void hr_balance_add(hr_balance *balance, const hr_routing *routing, int rows);
// count * the sum over experts of (choices / rows) * (probabilities / rows). Level loads give the
// number that each row chooses.
double hr_balance_loss(const hr_balance *balance);
// Of `weight` times that loss, for hr_router_backward. Choices have no gradient.
const float *hr_balance_slopes(hr_balance *balance, double weight);

#endif
