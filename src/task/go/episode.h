// A game, and what its positions teach. A lone position is a game with stones and no turns.
#ifndef HR_TASK_GO_EPISODE_H
#define HR_TASK_GO_EPISODE_H

#include "go/record.h"

#include <math.h>

// Each includes the outcome, as far as it is known. The values are stored.
typedef enum {
    HR_GO_TEACHES_NOTHING,
    HR_GO_TEACHES_OUTCOME,
    HR_GO_TEACHES_MOVE, // the one that was played
    HR_GO_TEACHES_POLICY
} hr_go_lesson;

enum { HR_GO_EPISODE_FORMAT = 1 };
enum { HR_GO_WHOLE_SHARE = UINT16_MAX };

// Position i is the one before turn i, and position record.count the last. Start from {0}.
typedef struct {
    hr_go_record record;
    uint8_t *lessons;   // an hr_go_lesson for each position
    float *values;      // likewise Black's value as it was searched, or NaN
    uint16_t *policies; // see hr_go_episode_policy
    bool has_owners;
    int8_t owners[HR_GO_MAX_POINTS];     // at the end, as hr_go_score gives them
    int64_t first_version, last_version; // the steps of the weights that played it
} hr_go_episode;

// Once the record has its size, makes room for the positions of so many turns. They teach nothing
// and have no value.
bool hr_go_episode_reserve(hr_go_episode *episode, size_t turns, hr_error *err);
void hr_go_episode_free(hr_go_episode *episode);

// Each move's share of HR_GO_WHOLE_SHARE, for a position that teaches a policy.
static inline uint16_t *hr_go_episode_policy(const hr_go_episode *episode, size_t position) {
    return episode->policies + position * (size_t)(episode->record.size * episode->record.size + 1);
}

static inline uint16_t hr_go_share_of(float chance) {
    return chance >= 1 ? HR_GO_WHOLE_SHARE : chance > 0 ? (uint16_t)lroundf(chance * 65535) : 0;
}

// The positions that teach anything.
int64_t hr_go_episode_samples(const hr_go_episode *episode);
// 1 if Black won, -1 if White did, 0 for a draw and NaN for an unfinished game.
float hr_go_episode_outcome(const hr_go_episode *episode);

// Both check the ranges, but neither replays the game. If decode fails, hr_is_damage tells why.
// Free its episode even after a failure.
bool hr_go_episode_encode(const hr_go_episode *episode, hr_buf *out, hr_error *err);
bool hr_go_episode_decode(hr_go_episode *episode, const void *bytes, size_t size, hr_error *err);

#endif
