// The weights that one token passes through: not the tables of which it reads a single row, nor
// the experts that it does not choose. A shared block counts for each layer that has it.
#ifndef HR_LM_TRAFFIC_H
#define HR_LM_TRAFFIC_H

#include "lm/model.h"

typedef struct {
    size_t attention, dense, experts, head; // routers count as experts
    size_t all;
    // The sum over layers of max(attention, dense / (its delay + 1), experts / (theirs + 1)).
    // It is a model of overlap, and no less is read for it.
    double critical_path;
} hr_traffic;

hr_traffic hr_traffic_bytes(const hr_model *model);
// The values of the matrices.
size_t hr_traffic_weights(const hr_model *model);

#endif
