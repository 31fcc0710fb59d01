// Many searches at once, each with one leaf in flight, so that batches cost no strength. Seats are
// grouped in tables. A thread takes a table, evaluates a leaf of each seat in one batch, and moves
// on to the next free table.
#ifndef HR_TASK_GO_HALL_H
#define HR_TASK_GO_HALL_H

#include "go/game.h"
#include "go/network.h"

// Weights that may search. Their key keeps their cached evaluations apart from those of others, and
// chooses each position's symmetry, so a search does not depend on what ran beside it.
typedef struct {
    hr_go_prepared *prepared;
    uint64_t key;
    hr_buf published; // the same weights as safetensors, if the hall has an evaluator
} hr_go_mind;

typedef struct {
    hr_search *search;
    const hr_go_mind *mind; // of the search that was begun; NULL while the seat is idle
} hr_go_seat;

// A seat's search has ended. Begin its next, or make it idle. Called on any of the team's threads.
typedef void hr_go_searched_fn(void *context, int seat, hr_move_report *moves, int count);

typedef struct {
    const hr_go_network *network; // outlives the hall, as does the team
    hr_team *team;
    hr_go_preferences preferences;
    int seats;             // 0 is enough to keep the team at full speed
    int visits;            // the most that a tree has room for
    const char *evaluator; // HOST:PORT of a server for the leaves, or NULL
    hr_go_searched_fn *searched;
    void *context;
} hr_go_hall_plan;

typedef struct hr_go_hall hr_go_hall;

// Takes no memory to speak of until it is loaded. Close it even after a failure; close accepts
// NULL.
bool hr_go_hall_open(hr_go_hall **out, const hr_go_hall_plan *plan, size_t *bytes, hr_error *err);
bool hr_go_hall_load(hr_go_hall *hall, hr_error *err);
void hr_go_hall_close(hr_go_hall *hall);

int hr_go_hall_seats(const hr_go_hall *hall);
// Once it is loaded.
hr_go_seat *hr_go_hall_seat(hr_go_hall *hall, int seat);
// Searches for a few milliseconds. False if every seat was idle.
bool hr_go_hall_run(hr_go_hall *hall);
// By the network, so far.
int64_t hr_go_hall_evaluations(const hr_go_hall *hall);

static inline const hr_go_board *hr_go_seat_board(const hr_go_seat *seat) {
    return hr_search_root(seat->search);
}

#endif
