// The episodes that an environment has open. Each holds at most one answer for poll to take.
#ifndef HR_ENV_EPISODES_H
#define HR_ENV_EPISODES_H

#include "env/env.h"

enum { HR_ENV_REASON_SIZE = 600 };

typedef struct {
    int64_t id;
    bool waiting;  // a request is open
    bool stepped;  // the latest request was a step
    bool last;     // and was marked last
    bool refused;  // the reset was answered with an error, so there is nothing to close
    bool in_round; // see health.h

    // For the kind of environment.
    void *state;
    uint64_t request_number;
    double deadline;
    bool timed_out;

    // The answer, unless its outcome is HR_ENV_NOTHING.
    hr_env_reply reply;
    json_t *owner; // holds what `reply` points to
    uint64_t answer_number;
} hr_env_episode;

// Start from {0}. Add and remove move the items; answer and fail do not.
typedef struct {
    hr_env_episode *items;
    size_t count, capacity;
    uint64_t answers;
    hr_error fatal; // unless its status is HR_OK, the next poll ends the run with it
} hr_env_episodes;

// NULL if memory ran out.
hr_env_episode *hr_env_episodes_add(hr_env_episodes *episodes, int64_t id);
void hr_env_episodes_remove(hr_env_episodes *episodes, hr_env_episode *episode);
hr_env_episode *hr_env_episodes_find(const hr_env_episodes *episodes, int64_t id);
// The episode whose answer has waited longest, or NULL.
hr_env_episode *hr_env_episodes_answered(const hr_env_episodes *episodes);

// Checks a reply of the protocol and keeps a reference to it. One that breaks the protocol fails
// the episode and gives false; {"error": …} fails it too, but is within the protocol.
bool hr_env_episodes_answer(hr_env_episodes *episodes, hr_env_episode *episode, json_t *object);
// Replaces a reply that poll has yet to take, unless that one ended the episode.
void hr_env_episodes_fail(hr_env_episodes *episodes, hr_env_episode *episode, const char *format,
                          ...) HR_PRINTF(3);
// Gives the episode the outcome that a wrapped environment's poll reported for it.
void hr_env_episodes_relay(hr_env_episodes *episodes, hr_env_episode *episode,
                           const hr_env_reply *reply);
// For a fault that every episode would meet. The first one is kept.
void hr_env_episodes_abort(hr_env_episodes *episodes, const hr_error *why);

#endif
