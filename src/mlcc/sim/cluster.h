// A leaf-spine cluster, and ring all-reduce jobs placed on it.
#ifndef HR_MLCC_SIM_CLUSTER_H
#define HR_MLCC_SIM_CLUSTER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { HR_MOST_JOB_KINDS = 64 };

typedef enum { HR_PLACE_PACKED, HR_PLACE_SPREAD, HR_PLACE_RANDOM } hr_placement;

typedef struct {
    const char *name, *gradient; // the size as it was written
    int64_t count, gpus, gradient_bytes;
    double compute_ms, start_ms;
    double straggle_chance, straggle_factor;
} hr_job_kind;

typedef struct {
    int64_t leaves, gpus_per_leaf, spines;
    double link_gbps, oversubscription;
    hr_placement placement;
    hr_job_kind kinds[HR_MOST_JOB_KINDS];
    size_t kind_count;
    int64_t iterations, seed;
    double unfairness; // the spread of the logarithm of a transfer's share of a link
} hr_cluster_plan;

// Its flows advance in step, so it has one rate, which each of its `links` carries.
typedef struct {
    const hr_job_kind *kind;
    double bytes;     // that each GPU sends in an iteration
    const int *links; // between leaves and spines; one that two flows cross is there twice
    int link_count;
} hr_ring;

typedef struct {
    const hr_cluster_plan *plan;
    hr_ring *rings;
    int ring_count, link_count, gpus_used;
    int *crossings;
    double gpu_bytes_per_s, link_bytes_per_s;
} hr_cluster;

// Close it after a failure too.
bool hr_cluster_open(hr_cluster *cluster, const hr_cluster_plan *plan, hr_error *err);
void hr_cluster_close(hr_cluster *cluster);

#endif
