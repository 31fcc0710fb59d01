// The YAML file of `mlcc sim`.
#ifndef HR_RUN_CLUSTER_FILE_H
#define HR_RUN_CLUSTER_FILE_H

#include "mlcc/sim/cluster.h"
#include "run/settings.h"

typedef struct {
    hr_cluster_plan plan;
    hr_settings *settings;
    hr_made_rows job_rows;
} hr_cluster_file;

// Close it after a failure too.
bool hr_cluster_file_open(hr_cluster_file *file, const char *path, const char *const *overrides,
                          size_t override_count, hr_error *err);
void hr_cluster_file_close(hr_cluster_file *file);

#endif
