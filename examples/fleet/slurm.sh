#!/usr/bin/env bash
# One run as a Slurm job: Redis, a learner, its standby and actors, each restarted if it fails.
#
#   export HEADRACE_STORE_PASSWORD=...
#   sbatch examples/fleet/slurm.sh my.yaml [key=value...]
#
# The current folder, the config and the run folder must be on a disk that all nodes share, and
# headrace and redis-server on their PATH. Submitting it again resumes the run.
#
#SBATCH --job-name=headrace
#SBATCH --nodes=8
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --no-kill
set -euo pipefail

: "${1:?give a config}" "${HEADRACE_STORE_PASSWORD:?export a password for Redis}"
ranks=${RANKS:-2} # of each learner, one to a node
port=${PORT:-6379}
data=${REDIS_DATA:-$PWD/redis-$(basename "$1" .yaml)}

# This script and Redis have the first node, the learners the next, and actors the rest.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
if ((${#nodes[@]} < 2 * ranks + 2)); then
    echo "two learners of $ranks ranks, Redis and an actor need $((2 * ranks + 2)) nodes" >&2
    exit 2
fi
keys=("$@" "store=redis://${nodes[0]}:$port")

# Status 0 is a finished run and 2 a mistake in the input, which a restart would not mend.
supervise() {
    local status try
    for ((try = 0; try < 20; try++)); do
        "$@" && return
        status=$?
        ((status != 2)) || break
        sleep 5
    done
    return "$status"
}

# on FIRST COUNT COMMAND...: a task on each of so many nodes, with all of its cores.
on() {
    local list
    list=$(IFS=, && echo "${nodes[*]:$1:$2}")
    supervise srun --nodelist="$list" --nodes="$2" --ntasks="$2" --whole --cpu-bind=none \
        --kill-on-bad-exit --mpi=pmix "${@:3}"
}

# Redis gets a hash, as anyone on the node can read a command line.
hash=$(printf %s "$HEADRACE_STORE_PASSWORD" | sha256sum | cut -c1-64)
mkdir -p "$data"
supervise redis-server --port "$port" --dir "$data" --appendonly yes --appendfsync always \
    --save "" --user default on "#$hash" '~*' +@all &

learners=()
for first in 1 $((1 + ranks)); do
    on "$first" "$ranks" headrace learner "${keys[@]}" &
    learners+=($!)
done
for ((node = 1 + 2 * ranks; node < ${#nodes[@]}; node++)); do
    on "$node" 1 headrace actor "${keys[@]}" &
done

# One learner that finishes the run is enough. The end of the job ends all else.
status=1
for learner in "${learners[@]}"; do
    if wait "$learner"; then status=0; fi
done
exit "$status"
