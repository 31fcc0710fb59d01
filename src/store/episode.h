// A group of agent episodes, and the record that it is stored as (proto/episode.proto).
// The structs are views: to encode, point them at your own arrays.
#ifndef HR_STORE_EPISODE_H
#define HR_STORE_EPISODE_H

#include "base/buf.h"
#include "base/success.h"

enum { HR_EPISODE_FORMAT = 1 };

typedef struct {
    size_t length; // of all four arrays
    const int32_t *tokens;
    const uint8_t *mask;     // 1 where sampled, else 0
    const float *logprobs;   // read where the mask is 1
    const int32_t *versions; // likewise: the learner step of the weights that sampled it
} hr_trace;

// A further sequence of an episode whose history was rewritten.
typedef struct {
    hr_trace trace;
    const char *messages; // as an episode's
} hr_branch;

typedef struct {
    int64_t id;
    hr_trace trace;
    double reward;
    hr_success success;
    bool failed;
    bool cut; // ended by a limit on turns or length
    // UTF-8. NULL is stored as "", and decoding never gives NULL.
    const char *error;
    const char *messages; // JSON
    const char *rewards;  // a JSON object of named parts, or ""
    const hr_branch *branches;
    size_t branch_count;
} hr_episode;

// Sequence 0 is the episode's own, and 1 to branch_count are its branches.
static inline const hr_trace *hr_episode_trace(const hr_episode *episode, size_t sequence) {
    return sequence ? &episode->branches[sequence - 1].trace : &episode->trace;
}

typedef struct {
    int64_t id;
    double temperature;
    size_t count;
    hr_episode *episodes;
    void *storage;   // what a decoded group points into
    const char *env; // its name in a mix; as an episode's texts
} hr_episode_group;

// Appends the record to `out`.
bool hr_episode_group_encode(const hr_episode_group *group, hr_buf *out, hr_error *err);
// The group does not point into `record`. Tokens and versions are checked not to be negative; the
// size of the vocabulary is the caller's to check. After a failure the group is {0}.
bool hr_episode_group_decode(hr_episode_group *group, const void *record, size_t size,
                             hr_error *err);
// Only for a decoded group, or {0}.
void hr_episode_group_free(hr_episode_group *group);

#endif
