#include "task/common/source.h"

#include "base/log.h"
#include "base/random.h"

#include <stdlib.h>

enum { HELD_OUT_ONE_IN = 10 };
enum { KEY_HOLD_OUT = 1, KEY_SHUFFLE, KEY_TRAIN, KEY_EVAL };

// One row of every ten, so that rows added to the file later move no earlier one across.
static bool is_held_out(size_t row, size_t total) {
    size_t choices = total < HELD_OUT_ONE_IN ? total : HELD_OUT_ONE_IN;
    return row % HELD_OUT_ONE_IN == hr_random_key(KEY_HOLD_OUT, row / HELD_OUT_ONE_IN) % choices;
}

bool hr_task_source_open(hr_task_source *source, const hr_run_config *config, hr_split split,
                         hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    bool eval = split == HR_SPLIT_EVAL;
    *source =
        (hr_task_source){.split = split,
                         .seed = eval ? KEY_EVAL : hr_random_key((uint64_t)config->seed, KEY_TRAIN),
                         .pass = -1};
    const char *path = eval && settings->eval_data ? settings->eval_data : settings->data;
    if (!path)
        return true;
    source->path = path;
    if (!hr_rows_open(&source->rows, path, err))
        return false;
    bool divided = !settings->eval_data && hr_settings_given(config->settings, "eval");
    if (eval && !divided && !settings->eval_data)
        hr_log("the config has no `eval`, so these are the rows that train, not held-out ones");
    size_t total = hr_rows_count(source->rows);
    if (total > UINT32_MAX)
        return hr_reject(err, "%s has more than 4 billion rows; use a part of it", path);
    if (divided && total < 2)
        return hr_reject(err, "%s has one row, so none can be held out; add rows or set eval.data",
                         path);
    source->chosen = malloc(total * sizeof *source->chosen);
    source->order = malloc(total * sizeof *source->order);
    if (!source->chosen || !source->order)
        return hr_no_memory(err);
    for (size_t row = 0; row < total; row++)
        if (!divided || is_held_out(row, total) == eval)
            source->chosen[source->count++] = (uint32_t)row;
    return true;
}

void hr_task_source_close(hr_task_source *source) {
    hr_rows_close(source->rows);
    free(source->chosen);
    free(source->order);
}

static void shuffle(hr_task_source *source, int64_t pass) {
    hr_random random = {hr_random_key(hr_random_key(source->seed, KEY_SHUFFLE), (uint64_t)pass)};
    for (size_t i = 0; i < source->count; i++) {
        size_t other = (size_t)hr_random_between(&random, 0, (int64_t)i);
        source->order[i] = source->chosen[i];
        source->order[i] = source->order[other];
        source->order[other] = source->chosen[i];
    }
    source->pass = pass;
}

bool hr_task_source_get(hr_task_source *source, int64_t index, uint64_t *seed, json_t **row,
                        hr_error *err) {
    *seed = hr_random_key(source->seed, (uint64_t)index);
    *row = NULL;
    if (!source->rows)
        return true;
    int64_t count = (int64_t)source->count;
    if (source->pass != index / count)
        shuffle(source, index / count);
    source->line = hr_rows_line(source->rows, source->order[index % count]);
    return hr_rows_get(source->rows, source->order[index % count], row, err);
}

bool hr_task_source_open_chunked(hr_task_source *source, const hr_run_config *config,
                                 hr_split split, size_t chunk_bytes, hr_error *err) {
    (void)chunk_bytes; // JSON Lines has no chunks
    return hr_task_source_open(source, config, split, err);
}

hr_path hr_task_source_place(const hr_task_source *source) {
    return hr_path_format("%s:%zu", source->path, source->line);
}
