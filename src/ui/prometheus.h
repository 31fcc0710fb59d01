// The runs' present state, in Prometheus's text format. docs/dashboard.md lists the metrics.
#ifndef HR_UI_PROMETHEUS_H
#define HR_UI_PROMETHEUS_H

#include "ui/runs.h"

// A run that cannot be read has only headrace_up, at 0.
void hr_prometheus_append(hr_buf *out, hr_shown_runs *runs);

#endif
