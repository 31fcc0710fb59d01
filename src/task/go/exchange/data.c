#include "task/go/exchange/data.h"

#include "base/random.h"

#include <stdlib.h>

// Neighbouring records are mostly of one game, so they are held out together.
enum { HELD_OUT_ONE_IN = 10, RECORDS_A_LOT = 64 };
enum { KEY_HOLD_OUT = 1, KEY_SHUFFLE };

static size_t lot_of(const hr_go_corpus *corpus, size_t item, size_t *records) {
    size_t games = item - *records;
    bool is_game = corpus->items[item].game;
    size_t lot = games + (*records + (is_game ? RECORDS_A_LOT - 1 : 0)) / RECORDS_A_LOT;
    *records += !is_game;
    return lot;
}

// One lot of every ten, so that games added at the end move no earlier one across.
static bool is_held_out(size_t lot, size_t lots) {
    size_t choices = lots < HELD_OUT_ONE_IN ? lots : HELD_OUT_ONE_IN;
    return lot % HELD_OUT_ONE_IN == hr_random_key(KEY_HOLD_OUT, lot / HELD_OUT_ONE_IN) % choices;
}

bool hr_go_has_exam(const hr_run_config *config) {
    const hr_go_settings *settings = config->task_settings;
    return settings->eval_data || (settings->data && hr_settings_given(config->settings, "eval"));
}

bool hr_go_data_open(hr_go_data *data, const hr_run_config *config, const hr_go_shape *shape,
                     bool held_out, bool quiet, hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    const char *path = held_out && settings->eval_data ? settings->eval_data : settings->data;
    const hr_go_corpus *corpus = &data->corpus;
    data->seed = hr_random_key(held_out ? 0 : (uint64_t)config->seed, KEY_SHUFFLE);
    data->komi = shape->komi;
    if (!hr_go_corpus_open(&data->corpus, path, shape->size, quiet, err))
        return false;
    data->members = calloc(corpus->count, sizeof *data->members);
    if (!data->members)
        return hr_no_memory(err);
    bool divided = hr_go_has_exam(config) && !settings->eval_data;
    size_t lots = 1;
    for (size_t i = 0, records = 0; i < corpus->count; i++)
        lots = 1 + lot_of(corpus, i, &records);
    for (size_t i = 0, records = 0; i < corpus->count; i++)
        if (!divided || is_held_out(lot_of(corpus, i, &records), lots) == held_out)
            data->members[data->count++] = i;
    if (divided && (data->count == 0 || data->count == corpus->count))
        return hr_reject(err, "%s has too little to hold any out; add games or set eval.data",
                         path);
    return hr_row_order_init(&data->order, data->count, err);
}

void hr_go_data_close(hr_go_data *data) {
    hr_go_corpus_close(&data->corpus);
    hr_row_order_free(&data->order);
    free(data->members);
    *data = (hr_go_data){0};
}

bool hr_go_data_get(hr_go_data *data, int64_t index, hr_go_episode *episode, hr_error *err) {
    uint64_t key = hr_random_key(data->seed, (size_t)index / data->count);
    size_t member = hr_row_order_at(&data->order, key, (size_t)index % data->count);
    return hr_go_item_episode(&data->corpus.items[data->members[member]], data->komi, episode, err);
}
