#include "mlcc/sim/cluster.h"

#include "base/random.h"

#include <inttypes.h>
#include <stdlib.h>

// The leaf of each GPU, in the order in which jobs take them.
static void order_gpus(int *leaves, int count, const hr_cluster_plan *plan, hr_random *draw) {
    for (int i = 0; i < count; i++)
        leaves[i] =
            (int)(plan->placement == HR_PLACE_SPREAD ? i % plan->leaves : i / plan->gpus_per_leaf);
    for (int i = count - 1; plan->placement == HR_PLACE_RANDOM && i > 0; i--) {
        int other = (int)hr_random_between(draw, 0, i), leaf = leaves[i];
        leaves[i] = leaves[other];
        leaves[other] = leaf;
    }
}

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

// A ring visits each leaf once, and each flow between leaves is hashed onto one spine.
static hr_ring route(const hr_cluster_plan *plan, const hr_job_kind *kind, int *leaves, int *links,
                     hr_random *draw) {
    int gpus = (int)kind->gpus, spines = (int)plan->spines;
    hr_ring ring = {kind, 2.0 * (gpus - 1) / gpus * (double)kind->gradient_bytes, links, 0};
    qsort(leaves, (size_t)gpus, sizeof *leaves, compare);
    for (int i = 0; i < gpus; i++) {
        int from = leaves[i], to = leaves[(i + 1) % gpus];
        if (from == to)
            continue;
        int spine = (int)hr_random_between(draw, 0, spines - 1);
        links[ring.link_count++] = 2 * (from * spines + spine);
        links[ring.link_count++] = 2 * (to * spines + spine) + 1;
    }
    return ring;
}

bool hr_cluster_open(hr_cluster *cluster, const hr_cluster_plan *plan, hr_error *err) {
    int64_t gpus = plan->leaves * plan->gpus_per_leaf, wanted = 0, rings = 0;
    for (const hr_job_kind *kind = plan->kinds; kind < plan->kinds + plan->kind_count; kind++) {
        wanted += kind->count * kind->gpus;
        rings += kind->count;
    }
    *cluster = (hr_cluster){.plan = plan,
                            .link_count = (int)(2 * plan->leaves * plan->spines),
                            .gpu_bytes_per_s = plan->link_gbps * 1e9 / 8};
    cluster->link_bytes_per_s = cluster->gpu_bytes_per_s * (double)plan->gpus_per_leaf /
                                plan->oversubscription / (double)plan->spines;
    if (rings == 0)
        return hr_reject(err, "there are no jobs; add such as `jobs: {big: {gpus: 8, gradient: "
                              "1GB, compute_ms: 200}}`");
    if (wanted > gpus)
        return hr_reject(err,
                         "the jobs need %" PRId64 " GPUs, but the cluster has %" PRId64
                         "; raise cluster.leaves or cluster.gpus_per_leaf",
                         wanted, gpus);
    int *leaves = calloc((size_t)gpus, sizeof *leaves);
    cluster->rings = calloc((size_t)rings, sizeof *cluster->rings);
    cluster->crossings = calloc(2 * (size_t)gpus, sizeof *cluster->crossings);
    bool ok = (leaves && cluster->rings && cluster->crossings) || hr_no_memory(err);
    hr_random draw = {(uint64_t)plan->seed};
    if (ok)
        order_gpus(leaves, (int)gpus, plan, &draw);
    for (const hr_job_kind *kind = plan->kinds; ok && kind < plan->kinds + plan->kind_count; kind++)
        for (int i = 0; i < kind->count; i++) {
            size_t first = (size_t)cluster->gpus_used;
            cluster->rings[cluster->ring_count++] =
                route(plan, kind, leaves + first, cluster->crossings + 2 * first, &draw);
            cluster->gpus_used += (int)kind->gpus;
        }
    free(leaves);
    return ok;
}

void hr_cluster_close(hr_cluster *cluster) {
    free(cluster->rings);
    free(cluster->crossings);
}
