#include "run/cluster_file.h"

#include "base/file.h"
#include "base/size.h"

#define FIELD(name) offsetof(hr_cluster_plan, name)

static const double largest_gradient = 1e13;

static const char *const placements[] = {
    [HR_PLACE_PACKED] = "packed", [HR_PLACE_SPREAD] = "spread", [HR_PLACE_RANDOM] = "random", NULL};

static const hr_setting rows[] = {
    {"cluster.leaves", HR_SETTING_INT, FIELD(leaves), NULL, 1, 1024, .required = true},
    {"cluster.gpus_per_leaf", HR_SETTING_INT, FIELD(gpus_per_leaf), NULL, 1, 1024,
     .required = true},
    {"cluster.spines", HR_SETTING_INT, FIELD(spines), "1", 1, .max = 1024},
    {"cluster.link_gbps", HR_SETTING_REAL, FIELD(link_gbps), "100", 0.001, .max = 1e5},
    {"cluster.oversubscription", HR_SETTING_REAL, FIELD(oversubscription), "1", 0.01, .max = 1024},
    {"placement", HR_SETTING_CHOICE, FIELD(placement), "random", .choices = placements},
    {"iterations", HR_SETTING_INT, FIELD(iterations), "100", 6, .max = 100000},
    {"unfairness", HR_SETTING_REAL, FIELD(unfairness), "0.03", .max = 1},
    {"seed", HR_SETTING_INT, FIELD(seed), .fallback = "1"},
};

static const hr_setting job_rows[] = {
    {"count", HR_SETTING_INT, FIELD(kinds[0].count), "1", 0, .max = 4096},
    {"gpus", HR_SETTING_INT, FIELD(kinds[0].gpus), NULL, 2, 1 << 20, .required = true},
    // As text, since a size setting would offer `auto` and no limit.
    {"gradient", HR_SETTING_TEXT, FIELD(kinds[0].gradient), .required = true},
    {"compute_ms", HR_SETTING_REAL, FIELD(kinds[0].compute_ms), NULL, 1, 3.6e6, .required = true},
    {"start_ms", HR_SETTING_REAL, FIELD(kinds[0].start_ms), "0", .max = 1e8},
    {"straggle_chance", HR_SETTING_REAL, FIELD(kinds[0].straggle_chance), "0", .max = 1},
    {"straggle_factor", HR_SETTING_REAL, FIELD(kinds[0].straggle_factor), "2", 1, .max = 100},
};

static bool add_job_rows(hr_cluster_file *file, hr_error *err) {
    const char *names[HR_MOST_JOB_KINDS];
    if (!hr_settings_list_sections(file->settings, "jobs", names, HR_MOST_JOB_KINDS,
                                   &file->plan.kind_count, err))
        return false;
    for (size_t kind = 0; kind < file->plan.kind_count; kind++) {
        file->plan.kinds[kind].name = names[kind];
        for (size_t i = 0; i < HR_COUNT(job_rows); i++) {
            hr_setting row = job_rows[i];
            row.offset += kind * sizeof(hr_job_kind);
            if (!hr_made_rows_add(&file->job_rows, hr_path_format("jobs.%s", names[kind]).text, row,
                                  err))
                return false;
        }
    }
    return true;
}

bool hr_cluster_file_open(hr_cluster_file *file, const char *path, const char *const *overrides,
                          size_t override_count, hr_error *err) {
    *file = (hr_cluster_file){0};
    hr_cluster_plan *plan = &file->plan;
    if (!hr_settings_open(&file->settings, path, overrides, override_count, err) ||
        !add_job_rows(file, err))
        return false;
    hr_settings_table tables[] = {{rows, HR_COUNT(rows), plan},
                                  {file->job_rows.rows, file->job_rows.count, plan}};
    if (!hr_settings_apply(file->settings, tables, HR_COUNT(tables), err))
        return false;
    for (hr_job_kind *kind = plan->kinds; kind < plan->kinds + plan->kind_count; kind++)
        if (!hr_parse_size(kind->gradient, &kind->gradient_bytes) || kind->gradient_bytes == 0 ||
            (double)kind->gradient_bytes > largest_gradient)
            return hr_reject(
                err,
                "%s: jobs.%s.gradient must be a size with its unit, such as 500MB, of at most 10TB",
                path, kind->name);
    return true;
}

void hr_cluster_file_close(hr_cluster_file *file) {
    hr_settings_close(file->settings);
    hr_made_rows_free(&file->job_rows);
}
