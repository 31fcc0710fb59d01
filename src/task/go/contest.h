// A match in this process between sets of weights of one network, all games batched together.
// Games come in pairs, with one opening and the colours swapped. A seed gives the same result on
// any number of threads.
#ifndef HR_TASK_GO_CONTEST_H
#define HR_TASK_GO_CONTEST_H

#include "go/network.h"

#include <stdatomic.h>

enum { HR_GO_MOST_RIVALS = 3 };

typedef struct {
    const float *values;
    int games; // with `points`, which are the challenger's, the result
    double points;
} hr_go_rival;

typedef struct {
    const hr_go_network *network; // for its shape
    const float *challenger;
    hr_go_rival rivals[HR_GO_MOST_RIVALS]; // share the games evenly
    int rival_count, games, visits;
    uint64_t seed;
    hr_team *team;
    const atomic_bool *stop; // may be NULL; once it is set, games are left unplayed
} hr_go_contest;

// Needs no values.
bool hr_go_contest_bytes(const hr_go_contest *contest, size_t *bytes, hr_error *err);
// A draw, and a game that does not end, count as half a point.
bool hr_go_contest_play(hr_go_contest *contest, hr_error *err);

// The Elo rating that explains the result best, given the rivals' own, and its standard error. One
// more game counts as drawn, so that a clean sweep has a finite rating.
double hr_go_contest_rating(const hr_go_contest *contest, const double *ratings, double *error);

#endif
