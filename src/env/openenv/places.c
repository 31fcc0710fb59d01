#include "env/openenv/places.h"

#include "env/retry.h"

#include <math.h>
#include <stdint.h>

enum { CONNECTING_AT_ONCE = 16 };

static const double probe_interval_s = 5;
// The server keeps no queue, so whoever frees a place could take it again for ever. Now and then
// we stand back for longer than another process of ours waits between two tries.
static const double full_pause_s = 0.25, yield_s = 0.3, yield_interval_s = 10;

static bool is_at_capacity(const hr_places *places, hr_places_in_use used) {
    return places->capacity && used.all >= places->capacity;
}

double hr_places_next_try(const hr_places *places, hr_places_in_use used) {
    bool doubtful = !places->reached || places->failures;
    if (used.all >= places->most || used.connecting >= (doubtful ? 1 : CONNECTING_AT_ONCE))
        return INFINITY;
    double time = fmax(places->retry_at, places->yield_until);
    return is_at_capacity(places, used) ? fmax(time, places->probe_at) : time;
}

static void pause_tries(hr_places *places, double now) {
    double pause = hr_retry_pause(places->failures, (uint64_t)(now * 1e6));
    pause = fmin(pause, places->patience / 4);
    places->retry_at = now + (places->reached ? fmin(pause, full_pause_s) : pause);
}

bool hr_places_try(hr_places *places, hr_places_in_use used, double now) {
    if (places->failures)
        pause_tries(places, now);
    if (!is_at_capacity(places, used))
        return false;
    places->probe_at = now + probe_interval_s;
    return true;
}

void hr_places_admitted(hr_places *places, bool probe) {
    places->failures = 0;
    places->retry_at = 0;
    if (probe)
        places->capacity = 0;
}

void hr_places_full(hr_places *places, int capacity, double now) {
    places->capacity = capacity > 1 ? capacity : 1;
    places->probe_at = now + probe_interval_s;
    if (places->yield_at == 0)
        places->yield_at = now + yield_interval_s;
    places->failures++;
    pause_tries(places, now);
}

void hr_places_down(hr_places *places, double now) {
    places->reached = false;
    places->failures++;
    pause_tries(places, now);
}

void hr_places_freed(hr_places *places, double now) {
    if (places->reached) {
        places->failures = 0;
        places->retry_at = 0;
    }
    if (places->capacity && now >= places->yield_at) {
        places->yield_until = now + yield_s;
        places->yield_at = now + yield_interval_s;
    }
}
