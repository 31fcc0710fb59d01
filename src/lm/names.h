// The other names under which checkpoints hold a model's tensors.
#ifndef HR_LM_NAMES_H
#define HR_LM_NAMES_H

#include "nn/weights.h"

// The name that the source has for a tensor of the layout, or for the stack of experts that holds
// it. If it has none, the layout's own.
hr_tensor_name hr_stored_name(const hr_source *source, const char *name);

// For hr_weights.saved_name: the names that these families were published with, which every
// version of transformers reads.
bool hr_mixtral_name(const char *name, hr_tensor_name *saved);
bool hr_granite_name(const char *name, hr_tensor_name *saved);

#endif
