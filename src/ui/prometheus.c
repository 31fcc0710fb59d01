#include "ui/prometheus.h"

#include <string.h>

typedef struct {
    const char *name, *type, *help;
    const char *path[3]; // into a run's figures
    // With a label, the path leads to an object, and each of its numbers is a sample.
    const char *label;
} family;

// A resume takes back steps and fates, so those are gauges.
static const family families[] = {
    {"up", "gauge", "Whether the run could be read", {"up"}, NULL},
    {"state", "gauge", "1 for the state that the run is in", {"states"}, "state"},
    {"step", "gauge", "The steps that are done", {"status", "step"}, NULL},
    {"produced_episodes_total",
     "counter",
     "Episodes that the store has received",
     {"status", "episodes", "produced"},
     NULL},
    {"episodes", "gauge", "Those episodes by their fate", {"fates"}, "fate"},
    {"learner_busy_seconds_total",
     "counter",
     "Time in forward, backward and the optimizer",
     {"status", "learner", "busy_s"},
     NULL},
    {"learner_wall_seconds_total",
     "counter",
     "Time from the first step on, while the run was up",
     {"status", "learner", "wall_s"},
     NULL},
    {"train", "gauge", "The last line of metrics.jsonl", {"train"}, "figure"},
    {"eval", "gauge", "The latest evaluation", {"status", "eval", "last"}, "figure"},
    {"timeline",
     "gauge",
     "The last line of timeline.jsonl, while the run goes on",
     {"timeline"},
     "figure"},
};

static void append_label(hr_buf *out, const char *name, const char *value) {
    hr_buf_printf(out, "%s=\"", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            hr_buf_putc(out, '\\');
        hr_buf_append(out, *value == '\n' ? "n" : value, 1);
    }
    hr_buf_putc(out, '"');
}

static void append_sample(hr_buf *out, const family *kind, const json_t *run, const char *label,
                          const json_t *value) {
    if (!json_is_number(value) || (label && strcmp(label, "format") == 0))
        return;
    hr_buf_printf(out, "headrace_%s{", kind->name);
    append_label(out, "run", hr_json_string_at(run, "name"));
    if (label) {
        hr_buf_putc(out, ',');
        append_label(out, kind->label, label);
    }
    hr_buf_puts(out, "} ");
    hr_json_append(out, value);
    hr_buf_putc(out, '\n');
}

static void append_samples(hr_buf *out, const family *kind, json_t *run) {
    json_t *found = run, *value;
    const char *key;
    for (size_t i = 0; i < HR_COUNT(kind->path) && kind->path[i]; i++)
        found = json_object_get(found, kind->path[i]);
    if (!kind->label)
        append_sample(out, kind, run, NULL, found);
    json_object_foreach(found, key, value) {
        append_sample(out, kind, run, key, value);
    }
}

static json_t *figures_of(hr_shown_run *run) {
    json_t *figures = hr_shown_run_describe(run);
    const json_t *status = json_object_get(figures, "status");
    json_object_set_new(figures, "up", json_integer(status != NULL));
    if (!status)
        return figures;
    const char *state = hr_json_string_at(status, "state");
    json_t *states = json_object(), *fates = json_copy(json_object_get(status, "episodes"));
    for (hr_run_state each = HR_RUN_RUNNING; each <= HR_RUN_FAILED; each++)
        json_object_set_new(states, hr_run_state_name(each),
                            json_integer(strcmp(state, hr_run_state_name(each)) == 0));
    json_object_del(fates, "produced");
    json_object_update_new(
        figures,
        json_pack("{so so so* so*}", "states", states, "fates", fates, "train",
                  hr_series_last_line(&run->metrics), "timeline",
                  strcmp(state, "running") == 0 ? hr_series_last_line(&run->timeline) : NULL));
    return figures;
}

void hr_prometheus_append(hr_buf *out, hr_shown_runs *runs) {
    json_t *all = json_array();
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(all, figures_of(&runs->items[i]));
    for (const family *kind = families; kind < families + HR_COUNT(families); kind++) {
        hr_buf_printf(out, "# HELP headrace_%s %s\n# TYPE headrace_%s %s\n", kind->name, kind->help,
                      kind->name, kind->type);
        for (size_t i = 0; i < json_array_size(all); i++)
            append_samples(out, kind, json_array_get(all, i));
    }
    json_decref(all);
}
