// What adapter.c gives to the reader of PEFT's files.
#ifndef HR_LM_ADAPTER_LAYOUT_H
#define HR_LM_ADAPTER_LAYOUT_H

#include "lm/adapter.h"

#define HR_PEFT_PREFIX "base_model.model."
#define HR_EXPERTS_TARGET "experts"
#define HR_ROUTER_TARGET "router"

// Whether a projection gets an adapter. `module` is its whole name.
typedef bool hr_adapter_choice(const void *context, const char *module);

// As hr_adapter_create, with `choose` in place of the shape's targets.
bool hr_adapter_lay_out(hr_adapter **out, const hr_model *model, const hr_lora_shape *shape,
                        hr_adapter_choice *choose, const void *context, hr_error *err);
// Whether it adapts any router, or else any expert.
bool hr_adapter_has_mixture(const hr_adapter *adapter, bool router);

#endif
