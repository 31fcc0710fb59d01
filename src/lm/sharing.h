// How model.c loads and closes a model that hr_model_open_shared gave out.
#ifndef HR_LM_SHARING_H
#define HR_LM_SHARING_H

#include "lm/model.h"

typedef bool hr_model_fill(hr_model *model, hr_team *team, hr_error *err);

// Calls `fill` unless an earlier call did, and then gives that one's result.
bool hr_sharing_load(hr_model *model, hr_model_fill *fill, hr_team *team, hr_error *err);
// Whether the caller was its last user, and must free it.
bool hr_sharing_leave(hr_model *model);

#endif
