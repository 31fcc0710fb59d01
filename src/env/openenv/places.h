// When to open one more connection to a server whose capacity shows only in its refusals.
#ifndef HR_ENV_OPENENV_PLACES_H
#define HR_ENV_OPENENV_PLACES_H

#include <stdbool.h>

// Set the first two members.
typedef struct {
    int most;        // our own bound
    double patience; // seconds
    int capacity;    // the server's; 0 while unknown
    int failures;    // tries in a row that found no place
    bool reached;    // the latest try found the server up
    double retry_at, probe_at, yield_at, yield_until;
} hr_places;

// Our connections.
typedef struct {
    int all, connecting;
} hr_places_in_use;

// The time from which another connection may start; infinite until one of ours moves on.
double hr_places_next_try(const hr_places *places, hr_places_in_use used);
// Records a start. True if it is a probe beyond the known capacity.
bool hr_places_try(hr_places *places, hr_places_in_use used, double now);

// These say what became of a try.
void hr_places_admitted(hr_places *places, bool probe);
// `capacity` is the server's own figure, or else how many other connections we have.
void hr_places_full(hr_places *places, int capacity, double now);
void hr_places_down(hr_places *places, double now);
void hr_places_freed(hr_places *places, double now);

#endif
