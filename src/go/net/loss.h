#ifndef HR_GO_NET_LOSS_H
#define HR_GO_NET_LOSS_H

#include "go/net/flow.h"
#include "go/training.h"

// Adds one position's losses to `sums`, and replaces its logits with the gradient of those losses,
// each times its scale.
void hr_go_loss(const hr_go_shape *shape, const hr_go_sample *sample, const hr_go_losses *scales,
                hr_go_logits *logits, hr_go_losses *sums);

#endif
