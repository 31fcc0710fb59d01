// A task's named sums as figures. Their names have a slash, as in "reward/format", which keeps
// them apart from the loop's own.
#ifndef HR_RUN_CURVES_H
#define HR_RUN_CURVES_H

#include "base/json.h"
#include "store/named.h"

// Sets a member of `object` for each name. A mean is over what came after `earlier`, which may be
// NULL, and is null if nothing did. A total is always the whole.
bool hr_curves_set(json_t *object, const hr_named_sums *sums, const hr_named_sums *earlier,
                   hr_error *err);
// Appends a line for each curve among the members of `object`, and starts each with a newline.
// Totals of 0 are left out.
void hr_curves_describe(hr_buf *out, const json_t *object, int indent);

#endif
