// Reads and tokenises rows. A group's id is its row's place in the shuffled passes, and groups are
// delivered in that order, so the batches depend on the seed alone.
#include "base/clock.h"
#include "base/log.h"
#include "task/common/terms.h"
#include "task/supervised/feed.h"
#include "task/supervised/objective.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Tokenised before training starts. Counted in tokens and not seconds, as learn.epochs depends on
// what is found.
enum { CHECKED_TOKENS = 4000000, CHECKED_ROWS = 100000 };

typedef struct {
    const hr_run_config *config;
    hr_feed feed;
    int64_t started; // the group, or -1
    bool finished;
    int64_t checked, steps;
    int64_t skipped_before; // rows, since the last that can train
    int64_t told;           // of this many rows cut or skipped, among those not checked
    hr_buf notes[2];
} row_actor;

static bool check_rows(hr_feed *feed, hr_error *err) {
    const hr_row_counts *counts = &feed->counts;
    bool ok = true;
    while (ok && counts->rows < (int64_t)feed->source.count && counts->rows < CHECKED_ROWS &&
           counts->tokens < CHECKED_TOKENS)
        ok = hr_feed_read(feed, counts->rows, err);
    return ok && hr_feed_report(feed, err);
}

// A mistake there should not wait until the training is over to show.
static bool check_held_out_rows(const hr_run_config *config, const hr_model *model, hr_error *err) {
    if (!hr_settings_given(config->settings, "eval"))
        return true;
    hr_feed feed;
    bool ok = hr_feed_open(&feed, config, model, HR_SPLIT_EVAL, err) && check_rows(&feed, err);
    hr_feed_close(&feed);
    return ok;
}

// Only the data can tell how many steps an epoch has.
static int64_t count_steps(const hr_run_config *config, const hr_feed *feed) {
    double epochs = hr_supervised_settings_of(config)->epochs;
    if (epochs == 0)
        return config->steps;
    const hr_row_counts *counts = &feed->counts;
    double rows = (double)feed->source.count *
                  (double)(counts->rows - counts->skipped - counts->empty) / (double)counts->rows;
    int64_t steps = (int64_t)fmax(1, ceil(epochs * rows / (double)config->batch - 1e-9));
    hr_log("learn.epochs %g of %.0f rows is %" PRId64 " steps", epochs, rows, steps);
    return steps;
}

static bool open_actor(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                       hr_error *err) {
    (void)team;
    row_actor *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *bytes = 0;
    self->config = config;
    self->started = -1;
    if (hr_supervised_settings_of(config)->epochs > 0 &&
        hr_settings_given(config->settings, "learn.steps"))
        return hr_reject(err, "%s: give learn.steps or learn.epochs, not both; null removes a key",
                         config->path.text);
    hr_model *model = NULL;
    bool ok = hr_supervised_open_model(&model, config, hr_lm_settings_of(config)->lora, err) &&
              hr_feed_open(&self->feed, config, model, HR_SPLIT_TRAIN, err) &&
              check_rows(&self->feed, err) && check_held_out_rows(config, model, err);
    hr_model_close(model);
    if (ok)
        self->steps = count_steps(config, &self->feed);
    self->checked = self->feed.counts.rows;
    self->feed.counts = (hr_row_counts){0};
    return ok;
}

// The run folder is the learner's, which always has an actor of its own.
static bool load(void *actor, hr_error *err) {
    const row_actor *self = actor;
    return self->config->terms || hr_task_source_enroll(&self->feed.source, self->config->run, err);
}

static void close_actor(void *actor) {
    row_actor *self = actor;
    hr_feed_close(&self->feed);
    hr_buf_free(&self->notes[0]);
    hr_buf_free(&self->notes[1]);
    free(self);
}

static bool set_weights(void *actor, const hr_buf *weights, int64_t step, hr_error *err) {
    (void)actor, (void)weights, (void)step, (void)err;
    return true;
}

static bool has_room(void *actor) {
    return ((row_actor *)actor)->started < 0;
}

static bool start(void *actor, int64_t group, hr_error *err) {
    (void)err;
    ((row_actor *)actor)->started = group;
    return true;
}

// What the check could not see is told as it comes, each time that the count has doubled.
static void tell_of_losses(row_actor *self) {
    const hr_row_counts *counts = &self->feed.counts;
    int64_t skipped = counts->skipped + counts->empty;
    if (self->checked == (int64_t)self->feed.source.count ||
        counts->cut + skipped <= 2 * self->told)
        return;
    self->told = counts->cut + skipped;
    hr_log("%s: of %" PRId64 " rows read, %" PRId64 " were cut and %" PRId64
           " skipped; rollout.max_length is %d, and the longest had %zu tokens",
           self->feed.path, counts->rows, counts->cut, skipped, self->feed.max_length,
           counts->longest);
}

static bool advance(void *actor, double max_wait, bool *worked, hr_error *err) {
    row_actor *self = actor;
    *worked = self->started >= 0 && !self->finished;
    if (!*worked) {
        hr_sleep(max_wait);
        return true;
    }
    self->finished = hr_feed_read(&self->feed, self->started, err);
    tell_of_losses(self);
    return self->finished;
}

// They take the place of an episode's messages, and become keys of its line in `episodes`.
static bool write_notes(row_actor *self, int side, hr_error *err) {
    const hr_feed *feed = &self->feed;
    const char *answer = feed->form != HR_PAIR ? NULL : side ? "rejected" : "chosen";
    json_t *notes = json_pack("{sO so ss* sI}", "messages", feed->examples[side].messages, "row",
                              hr_json_text(feed->place.text, strlen(feed->place.text)), "answer",
                              answer, HR_SKIPPED_BEFORE, (json_int_t)self->skipped_before);
    hr_buf_truncate(&self->notes[side], 0);
    if (notes)
        hr_json_append(&self->notes[side], notes);
    json_decref(notes);
    return (notes || hr_no_memory(err)) && hr_buf_check(&self->notes[side], err);
}

static bool collect(void *actor, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err) {
    row_actor *self = actor;
    *finished = self->finished;
    if (!*finished)
        return true;
    self->finished = false;
    self->started = -1;
    hr_episode_group *group = &self->feed.group;
    bool pair = self->feed.form == HR_PAIR, failed = group->episodes[0].failed;
    if (!write_notes(self, 0, err) || (pair && !write_notes(self, 1, err)))
        return false;
    self->skipped_before = failed ? self->skipped_before + 1 : 0;
    // No weights lie behind a row, so it never goes stale.
    *header = (hr_group_header){.id = group->id,
                                .episodes = (int64_t)group->count,
                                .failed = failed ? (int64_t)group->count : 0,
                                .verdict = failed ? HR_VERDICT_FAILED : HR_VERDICT_USABLE,
                                .oldest_version = INT32_MAX};
    for (size_t i = 0; i < group->count; i++) {
        hr_episode *episode = &group->episodes[i];
        episode->messages = self->notes[pair ? i : 0].data;
        header->cut += !failed && episode->cut;
        header->sampled_tokens += failed ? 0 : (int64_t)episode->trace.length;
    }
    return hr_episode_group_encode(group, record, err);
}

static int64_t steps(void *actor) {
    return ((row_actor *)actor)->steps;
}

bool hr_supervised_terms(const hr_run_config *config, json_t *terms, hr_error *err) {
    hr_model *model = NULL;
    hr_feed feed = {0};
    bool ok = hr_supervised_open_model(&model, config, hr_lm_settings_of(config)->lora, err) &&
              hr_feed_open(&feed, config, model, HR_SPLIT_TRAIN, err) &&
              hr_lm_terms(terms, config, model, feed.chat, err) &&
              hr_source_terms(terms, &feed.source, err);
    hr_feed_close(&feed);
    hr_model_close(model);
    return ok;
}

const hr_actor_calls hr_supervised_actor = {
    .open = open_actor,
    .load = load,
    .close = close_actor,
    .set_weights = set_weights,
    .has_room = has_room,
    .start = start,
    .advance = advance,
    .collect = collect,
    .steps = steps,
};
