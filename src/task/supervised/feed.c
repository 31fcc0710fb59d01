#include "task/supervised/feed.h"

#include "base/log.h"
#include "task/supervised/objective.h"

#include <inttypes.h>
#include <stdlib.h>

// Most text has more, so that a stretch of it is seldom split.
enum { BYTES_A_TOKEN = 3 };

// An episode's id is its group's times the most that a group can have, plus its place.
static const int64_t most_episodes[] = {
    [HR_ONE_SEQUENCE] = 1, [HR_PAIR] = 2, [HR_PIECES] = 1000000};

bool hr_feed_open(hr_feed *feed, const hr_run_config *config, const hr_model *model, hr_split split,
                  hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    *feed = (hr_feed){.path = split == HR_SPLIT_EVAL && settings->eval_data ? settings->eval_data
                                                                            : settings->data,
                      .form = hr_objective_of(config)->form,
                      .encoder = {.eos = -1, .vocab = model->config.vocab}};
    if (!feed->path)
        return hr_reject(err, "%s: task %s needs `data: FILE`, the rows to learn from",
                         config->path.text, config->task->name);
    hr_chat_options options = {settings->chat_template, settings->template_args, config->started};
    if (hr_package_chat(&model->package, &feed->chat, &options, &feed->encoder.why_no_chat)) {
        feed->encoder.chat = feed->chat;
        feed->encoder.eos = hr_chat_named_token(feed->chat, "eos_token");
    }
    if (feed->encoder.eos < 0 && model->config.stop.count > 0)
        feed->encoder.eos = model->config.stop.ids[0];
    if (!hr_lm_max_length(settings, model, &feed->max_length, err))
        return false;
    size_t stretch = feed->form == HR_PIECES ? (size_t)feed->max_length * BYTES_A_TOKEN : 0;
    if (!hr_task_source_open(&feed->source, config, split, stretch, err))
        return false;
    // The end of a stretch is not that of a document.
    if (stretch && hr_rows_are_plain_text(feed->source.rows))
        feed->encoder.eos = -1;
    return true;
}

void hr_feed_close(hr_feed *feed) {
    hr_task_source_close(&feed->source);
    hr_chat_close(feed->chat);
    hr_example_free(&feed->examples[0]);
    hr_example_free(&feed->examples[1]);
    free(feed->group.episodes);
    hr_buf_free(&feed->zeros);
}

static bool trains_within(const hr_example *example, size_t start, size_t end) {
    return end > start && memchr(example->mask.data + start, 1, end - start);
}

static bool add_episode(hr_feed *feed, const hr_example *example, size_t start, size_t end,
                        hr_error *err) {
    hr_episode_group *group = &feed->group;
    if (!hr_grow(&group->episodes, &feed->episode_capacity, group->count + 1, sizeof(hr_episode)))
        return hr_no_memory(err);
    hr_trace trace = {0};
    if (end > start)
        trace = (hr_trace){end - start, example->tokens.ids + start,
                           (const uint8_t *)example->mask.data + start,
                           (const float *)feed->zeros.data, (const int32_t *)feed->zeros.data};
    group->episodes[group->count] =
        (hr_episode){.id = group->id * most_episodes[feed->form] + (int64_t)group->count,
                     .trace = trace,
                     .cut = feed->form != HR_PIECES && end < example->tokens.count};
    group->count++;
    return true;
}

static size_t end_from(const hr_feed *feed, const hr_example *example, size_t start) {
    size_t limit = start + (size_t)feed->max_length;
    return limit < example->tokens.count ? limit : example->tokens.count;
}

// Each piece starts with the last token of the one before, so that every token is predicted once.
static bool add_pieces(hr_feed *feed, const hr_example *example, hr_error *err) {
    for (size_t start = 0; start + 1 < example->tokens.count; start += feed->max_length - 1) {
        size_t end = end_from(feed, example, start);
        if (trains_within(example, start + 1, end) && !add_episode(feed, example, start, end, err))
            return false;
    }
    return true;
}

static void skip(hr_feed *feed, int64_t *count, const char *reason) {
    ++*count;
    for (size_t i = 0; i < feed->group.count; i++) {
        feed->group.episodes[i].failed = true;
        feed->group.episodes[i].error = reason;
    }
}

static bool fit(hr_feed *feed, hr_error *err) {
    hr_row_counts *counts = &feed->counts;
    bool empty = false, lost = false, cut = false;
    for (int i = 0; i < (feed->form == HR_PAIR ? 2 : 1); i++) {
        const hr_example *example = &feed->examples[i];
        size_t length = example->tokens.count, end = end_from(feed, example, 0);
        counts->tokens += length;
        counts->longest = length > counts->longest ? length : counts->longest;
        empty |= !trains_within(example, 0, length);
        if (feed->form == HR_PIECES && !empty)
            return add_pieces(feed, example, err);
        lost |= !trains_within(example, 0, end);
        cut |= end < length;
        if (!add_episode(feed, example, 0, end, err))
            return false;
    }
    if (empty)
        skip(feed, &counts->empty, "the row has no token to train on");
    else if (lost)
        skip(feed, &counts->skipped, "the prompt alone fills rollout.max_length");
    else
        counts->cut += cut;
    return true;
}

static bool make_zeros(hr_feed *feed, hr_error *err) {
    size_t size = (size_t)feed->max_length * sizeof(float);
    if (!hr_buf_extend(&feed->zeros, size))
        return hr_no_memory(err);
    memset(feed->zeros.data, 0, size);
    return true;
}

// A table holds its lists as JSON. Elsewhere a prompt that looks like JSON is still text.
static bool decode_cells(const hr_feed *feed, json_t *row, hr_error *err) {
    static const char *const lists[] = {"messages", "conversations", "tools", "input_ids"};
    static const char *const either[] = {"prompt", "completion", "chosen", "rejected"};
    bool ok = true, table = hr_rows_are_table(feed->source.rows);
    for (size_t i = 0; ok && i < HR_COUNT(lists); i++)
        ok = hr_cell_decode(row, lists[i], err);
    for (size_t i = 0; ok && table && i < HR_COUNT(either); i++)
        ok = hr_cell_decode_messages(row, either[i], err);
    return ok;
}

bool hr_feed_read(hr_feed *feed, int64_t index, hr_error *err) {
    uint64_t seed;
    json_t *row;
    if ((!feed->zeros.size && !make_zeros(feed, err)) ||
        !hr_task_source_get(&feed->source, index, &seed, &row, err))
        return false;
    feed->place = hr_task_source_place(&feed->source);
    feed->group =
        (hr_episode_group){.id = index, .temperature = 1, .episodes = feed->group.episodes};
    feed->counts.rows++;
    bool ok = decode_cells(feed, row, err) &&
              (feed->form == HR_PAIR ? hr_encode_pair : hr_encode_row)(&feed->encoder, row,
                                                                       feed->examples, err);
    json_decref(row);
    return (ok && fit(feed, err)) || hr_fail_in(err, "%s", feed->place.text);
}

bool hr_feed_report(const hr_feed *feed, hr_error *err) {
    const hr_row_counts *counts = &feed->counts;
    const char *some = counts->rows < (int64_t)feed->source.count ? " sampled" : "";
    if (counts->empty == counts->rows)
        return hr_reject(err, "%s: none of %" PRId64 "%s rows has a token to train on", feed->path,
                         counts->rows, some);
    if (counts->skipped + counts->empty == counts->rows)
        return hr_reject(err,
                         "%s: all %" PRId64 "%s rows are skipped, as their prompts alone fill "
                         "rollout.max_length, %d; raise it (the longest row has %zu tokens)",
                         feed->path, counts->rows, some, feed->max_length, counts->longest);
    if (counts->cut || counts->skipped)
        hr_log("%s: of %" PRId64 "%s rows, %" PRId64 " cut to %d tokens, and %" PRId64
               " skipped as the prompt alone fills that; raise rollout.max_length to keep "
               "them whole (the longest has %zu)",
               feed->path, counts->rows, some, counts->cut, feed->max_length, counts->skipped,
               counts->longest);
    if (counts->empty)
        hr_log("%s: of %" PRId64 "%s rows, %" PRId64 " skipped with no token to train on",
               feed->path, counts->rows, some, counts->empty);
    return true;
}
