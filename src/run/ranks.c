#include "run/ranks.h"

bool hr_ranks_join(hr_run_config *config, hr_error *err) {
    (void)err;
    config->comm = NULL;
    return true;
}

int hr_ranks_own(const hr_run_config *config) {
    (void)config;
    return 0;
}

int hr_ranks_count(const hr_run_config *config) {
    (void)config;
    return 1;
}

bool hr_ranks_follow(hr_run_config *config, int threads, const atomic_bool *stop, hr_error *err) {
    (void)config, (void)threads, (void)stop;
    return hr_fail(err, "a lone learner has no leader");
}

bool hr_ranks_leave(hr_run_config *config, const hr_error *failure) {
    (void)config;
    return failure != NULL;
}
