#include "run/timeline.h"

#include "run/lease.h"
#include "run/place.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_NAMED_ACTORS = 16 };

// Lines grow further apart as a run goes on, so that a month has some 20,000.
static const double line_share_of_run = 1.0 / 2500;
// An actor reports at least once a second.
static const double longest_silence_s = 3;

static void add_actors(const hr_worker *workers, size_t count, json_t *line) {
    hr_load_sums all = {0};
    for (const hr_worker *worker = workers; worker < workers + count; worker++) {
        if (worker->role != HR_ROLE_ACTOR || worker->left || worker->silent_s > longest_silence_s)
            continue;
        if (all.weight < MOST_NAMED_ACTORS)
            json_object_set_new(line, hr_path_format("actor/%s", worker->name).text,
                                hr_load_figure(worker->load.busy));
        hr_load_add(&all, worker->load, 1);
    }
    json_object_set_new(line, "actors", json_integer((json_int_t)all.weight));
    if (all.weight == 0)
        return;
    hr_load mean = hr_load_mean(&all);
    json_object_update_new(line,
                           json_pack("{so so so so so}", "actors_busy", hr_load_figure(mean.busy),
                                     "generating", hr_load_figure(all.sum.generating), "waiting",
                                     hr_load_figure(all.sum.waiting), "held",
                                     hr_load_figure(mean.held), "full", hr_load_figure(mean.full)));
}

// Its `step` is the one in progress, so that a resume keeps only the time up to its checkpoint.
static json_t *line_for(const hr_timeline *timeline, const hr_store_summary *summary) {
    const hr_moment *mean = &timeline->mean;
    return json_pack("{si sI so so so so sI sI}", "format", HR_TIMELINE_FORMAT, "step",
                     (json_int_t)mean->step + 1, "elapsed_s", hr_load_figure(timeline->mean_at),
                     "learner_busy", hr_load_figure(mean->busy), "learner_storing",
                     hr_load_figure(mean->storing), "evaluating", hr_load_figure(mean->evaluating),
                     "ready", (json_int_t)summary->ready, "in_play", (json_int_t)summary->claimed);
}

static bool write_line(void *context, hr_error *err) {
    hr_timeline *timeline = context;
    hr_store_address address = hr_run_address(timeline->config);
    hr_store_summary summary;
    hr_worker *workers = NULL;
    size_t count;
    address.patience_s = 0;
    if ((timeline->store ||
         hr_store_open_at(&timeline->store, &address, HR_STORE_READ_ONLY, err)) &&
        timeline->store && hr_store_summarize(timeline->store, &summary, err) &&
        hr_store_list_workers(timeline->store, &workers, &count, err)) {
        json_t *line = line_for(timeline, &summary);
        add_actors(workers, count, line);
        if (line)
            hr_journal_append(&timeline->journal, line, err);
        json_decref(line);
    }
    free(workers);
    return true;
}

bool hr_timeline_open(hr_timeline *timeline, const hr_run_config *config, hr_run_position position,
                      hr_error *err) {
    *timeline = (hr_timeline){.config = config};
    if (!hr_journal_open(&timeline->journal, hr_path_join(config->run, "timeline.jsonl").text,
                         position.step, err))
        return false;
    // A line may have been written just as the checkpoint's step ended.
    timeline->elapsed_s = fmax(position.elapsed_s, timeline->journal.kept_s);
    return hr_chore_start(&timeline->chore, write_line, timeline, err);
}

void hr_timeline_note(hr_timeline *timeline, hr_moment moment, double seconds) {
    hr_moment *sums = &timeline->sums;
    sums->busy += seconds * moment.busy;
    sums->storing += seconds * moment.storing;
    sums->evaluating += seconds * moment.evaluating;
    timeline->summed_s += seconds;
    timeline->elapsed_s += seconds;
    double interval_s =
        fmax(hr_lease_interval(timeline->config), line_share_of_run * timeline->elapsed_s);
    if (timeline->summed_s < interval_s || hr_chore_is_busy(&timeline->chore))
        return;
    timeline->mean =
        (hr_moment){moment.step, sums->busy / timeline->summed_s,
                    sums->storing / timeline->summed_s, sums->evaluating / timeline->summed_s};
    timeline->mean_at = timeline->elapsed_s;
    *sums = (hr_moment){0};
    timeline->summed_s = 0;
    hr_chore_ask(&timeline->chore);
}

void hr_timeline_close(hr_timeline *timeline) {
    hr_chore_close(&timeline->chore);
    hr_store_close(timeline->store);
    hr_journal_close(&timeline->journal);
}
