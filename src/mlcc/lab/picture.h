#ifndef HR_MLCC_LAB_PICTURE_H
#define HR_MLCC_LAB_PICTURE_H

#include "mlcc/summary.h"

// Appends a line for each job that shows when it sent, at the start and at the end.
// `iterations` is [jobs][count].
void hr_draw_senders(hr_buf *out, const hr_iteration *iterations, int jobs, int count);

#endif
