// A match of many games, several at once. Each opening is played twice, with the colours swapped.
#ifndef HR_TASK_GO_MATCH_MATCH_H
#define HR_TASK_GO_MATCH_MATCH_H

#include "base/json.h"

typedef struct {
    const char *players[2]; // each a NET, or gtp:COMMAND
    int visits[2];
    int games, opening_moves, threads;
    int size;    // 0 is the first network's, or 19
    double komi; // NaN is what is fair for the size
    uint64_t seed;
    double timeout;     // seconds for a program's answer
    const char *folder; // keeps the games, and so lets a match carry on; may be NULL
} hr_go_match_options;

// The caller owns *result, which is from the first player's side; see docs/go/match.md.
bool hr_go_match_run(const hr_go_match_options *options, json_t **result, hr_error *err);

#endif
