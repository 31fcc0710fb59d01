// An actor's link to the store. It delivers groups, spools them while the store is cut off, and
// knows when to try the store again and when to give up.
#ifndef HR_RUN_COURIER_H
#define HR_RUN_COURIER_H

#include "run/config.h"
#include "run/spool.h"

// Takes over `event`, which is NULL if memory ran out. docs/fleet/actors.md lists the events.
typedef bool hr_event_listener(json_t *event, hr_error *err);

// Start from {0}.
typedef struct {
    hr_event_listener *listener; // may be NULL
    hr_store *store;
    hr_spool spool;
    double patience_s;
    bool cut_off;
    double cut_off_at, retry_at, drained_at;
    int64_t groups, episodes; // that the store has acknowledged
} hr_courier;

bool hr_courier_open(hr_courier *courier, const hr_run_config *config, uint64_t worker,
                     hr_error *err);
// Says where the groups are that it has not delivered.
void hr_courier_close(hr_courier *courier);
bool hr_courier_tell(const hr_courier *courier, json_t *event, hr_error *err);

bool hr_courier_send(hr_courier *courier, const hr_group_header *header, const hr_buf *record,
                     hr_error *err);

// Other calls of the store come in rounds, which begin by delivering what is in the spool.
bool hr_courier_begin_round(hr_courier *courier, hr_error *err);
// With whether the round's calls succeeded, and when it began. A store that is cut off is a failure
// only once patience has run out. Until then no round should begin before `retry_at`.
bool hr_courier_end_round(hr_courier *courier, bool ok, double began_at, hr_error *err);

#endif
