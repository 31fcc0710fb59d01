// A cluster's jobs as fluid flows, which share each link by weighted max-min fairness.
#ifndef HR_MLCC_SIM_FLOWS_H
#define HR_MLCC_SIM_FLOWS_H

#include "mlcc/sim/cluster.h"
#include "mlcc/summary.h"

typedef enum { HR_SHARE_NOTHING, HR_SHARE_FAIRLY, HR_SHARE_BY_MLCC, HR_SHARINGS } hr_sharing;

// Every sharing meets the same stragglers and the same luck.
bool hr_simulate_flows(hr_summary *out, const hr_cluster *cluster, hr_sharing sharing,
                       hr_error *err);

#endif
