// Notes what an actor asks of its environment and how long it works on each turn, for an audit.
// A task with an environment reports to it; any other task need not know of it.
#ifndef HR_RUN_PROBE_H
#define HR_RUN_PROBE_H

#include "env/env.h"

typedef struct {
    json_t *message;
    const char *finish_reason;
    bool last;
    size_t first_step, end_step; // of the actor, in which it wrote the message
} hr_probed_turn;

typedef struct {
    uint64_t seed;
    json_t *task;
    size_t entry;
    hr_probed_turn *turns;
    size_t count, capacity;
    size_t replied_at; // the actor's step
} hr_probed_episode;

// In episodes: when the actor starts no more.
typedef struct {
    int most_playing, most_generating;
    bool fixed; // the config sets the first, and so lifts the second
} hr_probe_room;

// Start from {0}.
typedef struct {
    hr_env *env; // the actor's, or NULL if it has none
    hr_probe_room room;
    hr_probed_episode *episodes; // by their id in the environment
    size_t count, capacity;
    double *step_times;
    size_t step_count, step_capacity;
    bool out_of_memory;
} hr_probe;

// Offers the probe, or NULL, to actors that this thread opens from now on.
void hr_probe_offer(hr_probe *probe);
// After each call of `advance` that worked.
void hr_probe_end_step(hr_probe *probe, double seconds);
void hr_probe_free(hr_probe *probe);

// The task's side. This gives the offered probe or NULL, with which the others do nothing.
hr_probe *hr_probe_attach(hr_env *env, hr_probe_room room);
// Ids in the environment count up from 0, and a group's follow each other.
void hr_probe_reset(hr_probe *probe, const hr_env_start *start);
void hr_probe_reply(hr_probe *probe, int64_t id);
// `finish_reason` must outlive the probe.
void hr_probe_step(hr_probe *probe, int64_t id, json_t *message, const char *finish_reason,
                   bool last);

#endif
