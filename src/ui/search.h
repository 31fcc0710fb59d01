// Finds stored groups by their episodes. Headers rule most of them out, so few records are read.
#ifndef HR_UI_SEARCH_H
#define HR_UI_SEARCH_H

#include "base/json.h"

enum { HR_ANY_FATE = -1 };

// A group matches if one of its episodes does.
typedef struct {
    int64_t before;             // an id
    int64_t min_step, max_step; // that trained it, or else whose weights played it
    double min_reward, max_reward;
    int fate;
} hr_group_filter;

// The caller owns *page: `groups`, the newest first; `next`, the `before` with which to go on, or
// null at the end; and `full`, without which it only ran out of time.
bool hr_search_groups(const char *place, const hr_group_filter *filter, json_t **page,
                      hr_error *err);

#endif
