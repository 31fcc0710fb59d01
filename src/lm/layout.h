// Which tensors a model has, under which names, and in what order.
#ifndef HR_LM_LAYOUT_H
#define HR_LM_LAYOUT_H

#include "lm/model.h"

// Fills in the shapes, the layers and the list of weights from the config. Matrices get `type`.
bool hr_model_lay_out(hr_model *model, hr_type type, hr_error *err);

#endif
