// One group's episodes, for reading.
#ifndef HR_UI_GROUP_H
#define HR_UI_GROUP_H

#include "base/json.h"

// The caller owns *episodes. They are the lines of `headrace episodes`, with `prompt_messages`,
// `length`, `sampled` and the range of `versions` in place of the tokens. A game also has `game`,
// with its boards.
bool hr_group_show(const char *place, int64_t id, json_t **episodes, hr_error *err);

// How many of such a line's messages came before the model's first turn.
size_t hr_prompt_messages(const json_t *episode);

#endif
