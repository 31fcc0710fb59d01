// What the launcher has given this process: its peers and its cores.
#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "comm/comm_state.h"

#include <stdlib.h>
#include <unistd.h>

static int number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

// Open MPI's mpirun; MPICH's, or srun --mpi=pmi2; srun --mpi=pmix.
int hr_launched_ranks(void) {
    int count = number_in("OMPI_COMM_WORLD_SIZE");
    count = count > 0 ? count : number_in("PMI_SIZE");
    return count > 0 ? count : getenv("PMIX_RANK") ? number_in("SLURM_STEP_NUM_TASKS") : 1;
}

// A rank's parent is mpirun or its daemon, which has all the cores that the job may use.
static void warn_of_idle_cores(const hr_mpi_place *place) {
    cpu_set_t used, offered;
    CPU_ZERO(&used);
    for (int i = 0; i < place->host_count; i++)
        CPU_OR(&used, &used, &place->host_cores[i]);
    if (getenv("OMPI_MCA_orte_bound_at_launch") && !getenv("OMPI_MCA_hwloc_base_binding_policy") &&
        sched_getaffinity(getppid(), sizeof offered, &offered) == 0 &&
        2 * CPU_COUNT(&used) < CPU_COUNT(&offered))
        hr_log("mpirun has bound this host's ranks to %d of its %d cores; to use all, give it "
               "--bind-to none, or --map-by slot:PE=N for N cores a rank",
               CPU_COUNT(&used), CPU_COUNT(&offered));
}

int hr_share_of_cores(const hr_mpi_place *place) {
    const cpu_set_t *own = &place->host_cores[place->host_rank];
    double share = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        int users = 0;
        for (int i = 0; CPU_ISSET(core, own) && i < place->host_count; i++)
            users += CPU_ISSET(core, &place->host_cores[i]) != 0;
        share += users ? 1.0 / users : 0;
    }
    if (place->host_rank == 0)
        warn_of_idle_cores(place);
    // Fewer than its cores are a container's quota, which the host's ranks share.
    int allowed = hr_core_count(), cores = (int)(share + 1e-6);
    return hr_max(1, allowed < CPU_COUNT(own) ? hr_min(cores, allowed / place->host_count) : cores);
}
