#include "task/common/source.h"

#include "base/log.h"
#include "base/random.h"
#include "base/rows/columns.h"
#include "run/folder.h"
#include "run/formats.h"
#include "task/common/dataset.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HELD_OUT_ONE_IN = 10 };
enum { KEY_HOLD_OUT = 1, KEY_SHUFFLE, KEY_TRAIN, KEY_EVAL };
// An evaluation wants few rows and a long run many, so each read ahead is longer than the last.
enum { FIRST_READ_AHEAD = 256, READ_AHEAD_GROWTH = 8 };

// One row of every ten, so that rows added to the file later move no earlier one across.
static size_t held_out_row(size_t ten, size_t total) {
    size_t choices = total < HELD_OUT_ONE_IN ? total : HELD_OUT_ONE_IN;
    return ten * HELD_OUT_ONE_IN + hr_random_key(KEY_HOLD_OUT, ten) % choices;
}

static size_t held_out_count(size_t total) {
    return total / HELD_OUT_ONE_IN + (held_out_row(total / HELD_OUT_ONE_IN, total) < total);
}

// The row of the file that is the nth of this split.
static size_t row_of_split(const hr_task_source *source, size_t nth) {
    size_t total = hr_rows_count(source->rows);
    if (!source->divided)
        return nth;
    if (source->split == HR_SPLIT_EVAL)
        return held_out_row(nth, total);
    size_t ten = nth / (HELD_OUT_ONE_IN - 1), row = nth + ten;
    return row + (row >= held_out_row(ten, total));
}

hr_row_use hr_task_row_use(const hr_run_config *config) {
    return hr_settings_given(config->settings, "eval") ? HR_ROWS_DIVIDED : HR_ROWS_ALL_TRAIN;
}

// Two sets of one run get different tasks, and a set's do not depend on its place among them.
static uint64_t training_seed(const hr_run_config *config, const char *name) {
    uint64_t seed = hr_random_key((uint64_t)config->seed, KEY_TRAIN);
    for (const char *c = name; c && *c; c++)
        seed = hr_random_key(seed, (unsigned char)*c);
    return seed;
}

static void warn_of_no_eval(const hr_task_data *data) {
    if (data->use == HR_ROWS_ALL_TRAIN)
        hr_log("%s%sthe config has no `eval`, so these are the rows that train, not held-out ones",
               data->name ? data->name : "", data->name ? ": " : "");
}

bool hr_task_source_open_data(hr_task_source *source, const hr_run_config *config,
                              const hr_task_data *data, hr_split split, size_t chunk_bytes,
                              hr_error *err) {
    const hr_lm_settings *settings = data->settings;
    bool eval = split == HR_SPLIT_EVAL, own_file = eval && settings->eval_data;
    *source = (hr_task_source){.name = data->name,
                               .split = split,
                               .seed = eval ? KEY_EVAL : training_seed(config, data->name),
                               .path = own_file ? settings->eval_data : settings->data,
                               .divided = !settings->eval_data && data->use == HR_ROWS_DIVIDED};
    if (!source->path)
        return true;
    // Rows that are held out of `data` come from the hub's split that trains.
    hr_split origin = own_file ? HR_SPLIT_EVAL : HR_SPLIT_TRAIN;
    if (!hr_dataset_open(&source->rows, source->path, origin, chunk_bytes, err) ||
        !hr_columns_choose(&source->columns, settings->columns, source->rows, own_file, err))
        return false;
    if (eval && !source->divided && !own_file)
        warn_of_no_eval(data);
    size_t total = hr_rows_count(source->rows);
    if (source->divided && total < 2)
        return hr_reject(err, "%s has one row, so none can be held out; add rows or set eval.data",
                         source->path);
    size_t held_out = source->divided ? held_out_count(total) : 0;
    source->count = eval && source->divided ? held_out : total - held_out;
    return hr_row_order_init(&source->order, source->count, err);
}

bool hr_task_source_open(hr_task_source *source, const hr_run_config *config, hr_split split,
                         size_t chunk_bytes, hr_error *err) {
    hr_task_data data = {NULL, hr_lm_settings_of(config), hr_task_row_use(config)};
    return hr_task_source_open_data(source, config, &data, split, chunk_bytes, err);
}

// Only a courtesy, so a note that cannot be read does not stop the run.
static void tell_of_change(const hr_task_source *source, const char *path, const json_t *note) {
    json_t *last = NULL;
    hr_error ignored;
    if (hr_json_load(path, &last, &ignored) &&
        json_integer_value(json_object_get(last, "format")) == HR_DATA_NOTE_FORMAT) {
        json_int_t count = json_integer_value(json_object_get(last, "rows"));
        if (count != (json_int_t)source->count)
            hr_log("%s has %zu rows to train on, and the last start had %lld; so their order is "
                   "another, and this pass may repeat some and miss others",
                   source->path, source->count, count);
        else if (!json_equal(last, note))
            hr_log("%s has as many rows as at the last start, but they have changed", source->path);
    }
    json_decref(last);
}

bool hr_task_source_enroll(const hr_task_source *source, const char *run, hr_error *err) {
    if (!source->rows || !hr_run_exists(run))
        return true;
    hr_path path = source->name ? hr_path_format("%s/data-checksum-%s.json", run, source->name)
                                : hr_path_join(run, "data-checksum.json");
    json_t *note =
        json_pack("{si sI so}", "format", HR_DATA_NOTE_FORMAT, "rows", (json_int_t)source->count,
                  "checksum", json_sprintf("%016" PRIx64, hr_rows_checksum(source->rows)));
    if (!note)
        return hr_no_memory(err);
    tell_of_change(source, path.text, note);
    bool ok = hr_json_save(path.text, note, err);
    json_decref(note);
    return ok;
}

void hr_task_source_close(hr_task_source *source) {
    hr_rows_close(source->rows);
    json_decref(source->columns);
    hr_row_order_free(&source->order);
    hr_row_batch_free(&source->ahead);
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

// No further than the window of the shuffle, as the next one lies elsewhere in the file.
static bool read_ahead(hr_task_source *source, int64_t index, hr_error *err) {
    size_t pass = (size_t)index / source->count, position = (size_t)index % source->count;
    size_t window = source->order.window_rows, last = source->ahead.count;
    bool goes_on = index >= source->first && (size_t)(index - source->first) < 2 * last;
    size_t wanted = FIRST_READ_AHEAD + (goes_on ? last * READ_AHEAD_GROWTH : 0);
    size_t count = smaller(smaller(wanted, HR_WINDOW_ROWS),
                           smaller(source->count - position, window - position % window));
    size_t *numbers = calloc(count, sizeof *numbers);
    if (!numbers)
        return hr_no_memory(err);
    uint64_t key = hr_random_key(hr_random_key(source->seed, KEY_SHUFFLE), pass);
    for (size_t i = 0; i < count; i++)
        numbers[i] = row_of_split(source, hr_row_order_at(&source->order, key, position + i));
    source->first = index;
    bool ok = hr_rows_fetch(source->rows, numbers, count, &source->ahead, err);
    free(numbers);
    return ok;
}

bool hr_task_source_get(hr_task_source *source, int64_t index, uint64_t *seed, json_t **row,
                        hr_error *err) {
    *seed = hr_random_key(source->seed, (uint64_t)index);
    *row = NULL;
    if (!source->rows)
        return true;
    bool at_hand = index >= source->first && (size_t)(index - source->first) < source->ahead.count;
    return (at_hand || read_ahead(source, index, err)) &&
           hr_rows_parse(source->rows, &source->ahead, (size_t)(index - source->first), row,
                         &source->line, err) &&
           hr_columns_rename(source->columns, row, err);
}

hr_path hr_task_source_place(const hr_task_source *source) {
    return hr_path_format("%s:%zu", source->path, source->line);
}
