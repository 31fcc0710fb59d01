#include "cli/commands.h"
#include "mlcc/sim/flows.h"
#include "run/cluster_file.h"

#include <stdio.h>

static const char *const names[HR_SHARINGS] = {
    [HR_SHARE_NOTHING] = "no_contention", [HR_SHARE_FAIRLY] = "fair", [HR_SHARE_BY_MLCC] = "mlcc"};

static bool report(const hr_cluster *cluster, const hr_summary *all, bool as_json, hr_error *err) {
    double speedup = all[HR_SHARE_FAIRLY].mean_s / all[HR_SHARE_BY_MLCC].mean_s;
    if (as_json) {
        json_t *result =
            json_pack("{sb si si so}", "simulated", true, "jobs", cluster->ring_count, "gpus",
                      cluster->gpus_used, "speedup", hr_json_float((float)speedup));
        for (int i = 0; i < HR_SHARINGS; i++)
            json_object_set_new(result, names[i], hr_summary_describe(&all[i]));
        return hr_print_json(result, err);
    }
    printf(
        "Simulated: %d jobs on %d GPUs, at an oversubscription of %g.\n\n%-14s %9s %9s %9s %11s\n",
        cluster->ring_count, cluster->gpus_used, cluster->plan->oversubscription, "", "mean ms",
        "p99 ms", "slowdown", "settled at");
    for (int i = 0; i < HR_SHARINGS; i++) {
        printf("%-14s %9.1f %9.1f %9.3f ", names[i], 1e3 * all[i].mean_s, 1e3 * all[i].p99_s,
               all[i].slowdown);
        if (all[i].settled_at)
            printf("%11d\n", all[i].settled_at);
        else
            printf("%11s\n", "never");
    }
    printf("\nMLCC is %.2fx as fast as fair sharing.\n", speedup);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_cluster_file file;
    hr_cluster cluster = {0};
    hr_summary all[HR_SHARINGS];
    bool ok = hr_cluster_file_open(&file, args->subject, args->overrides,
                                   (size_t)args->override_count, err) &&
              (hr_cluster_open(&cluster, &file.plan, err) || hr_fail_in(err, "%s", args->subject));
    for (int i = 0; ok && i < HR_SHARINGS; i++)
        ok = hr_simulate_flows(&all[i], &cluster, (hr_sharing)i, err) ||
             hr_fail_in(err, "%s", args->subject);
    ok = ok && report(&cluster, all, hr_args_text(args, "json"), err);
    hr_cluster_close(&cluster);
    hr_cluster_file_close(&file);
    return ok;
}

const hr_command hr_mlcc_sim_command = {
    .name = "mlcc sim",
    .subject = "FILE",
    .summary = "Simulate ring all-reduce jobs on a leaf-spine cluster",
    .details = "Compares fair sharing with MLCC and with no contention, at the level of flows.\n"
               "docs/mlcc/sim.md has the keys of the YAML file.",
    .example = "headrace mlcc sim examples/cluster.yaml cluster.oversubscription=8",
    .takes_overrides = true,
    .flags = {HR_FLAG_JSON},
    .run = run,
};
