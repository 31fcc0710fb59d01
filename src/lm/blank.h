// A model that has a config and no weights yet.
#ifndef HR_LM_BLANK_H
#define HR_LM_BLANK_H

#include "lm/model.h"

// Whether this is a folder with a config.json and no file that could hold weights, in any format.
bool hr_is_blank_folder(const char *path);
// Fills the allocated f32 weights from model->seed, with transformers' distributions.
bool hr_blank_fill(hr_model *model, hr_team *team, hr_error *err);
// The same values, a piece at a time.
bool hr_blank_stream(const hr_model *model, hr_team *team, hr_piece_fn *take, void *taker,
                     hr_error *err);

#endif
