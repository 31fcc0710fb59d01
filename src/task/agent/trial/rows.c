// Finds held-out rows that also train. A few played tasks would seldom meet, so the files are read.
#include "task/agent/trial/state.h"

#include <stdlib.h>
#include <xxhash.h>

enum { MOST_ROWS = 50000 };

typedef struct {
    uint64_t *items;
    size_t count;
} hashes;

static bool hash_row(hr_task_source *source, size_t index, uint64_t *hash, hr_error *err) {
    uint64_t seed;
    json_t *row;
    if (!hr_task_source_get(source, (int64_t)index, &seed, &row, err))
        return false;
    char *text = json_dumps(row, JSON_SORT_KEYS | JSON_COMPACT);
    bool ok = text || hr_no_memory(err);
    *hash = ok ? XXH3_64bits(text, strlen(text)) : 0;
    free(text);
    json_decref(row);
    return ok;
}

static int by_value(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static bool hash_split(hr_task_source *source, hashes *out, hr_error *err) {
    out->count = source->count < MOST_ROWS ? source->count : MOST_ROWS;
    out->items = calloc(out->count + 1, sizeof *out->items);
    bool ok = out->items || hr_no_memory(err);
    for (size_t i = 0; ok && i < out->count; i++)
        ok = hash_row(source, i, &out->items[i], err);
    if (ok)
        qsort(out->items, out->count, sizeof *out->items, by_value);
    return ok;
}

bool hr_trial_judge_rows(hr_trial *trial, hr_task_source *training, hr_task_source *held_out,
                         hr_error *err) {
    hashes trained = {0}, tested = {0};
    bool ok = hash_split(training, &trained, err) && hash_split(held_out, &tested, err);
    size_t shared = 0;
    for (size_t i = 0; ok && i < tested.count; i++)
        shared += bsearch(&tested.items[i], trained.items, trained.count, sizeof(uint64_t),
                          by_value) != NULL;
    if (shared)
        hr_trial_find(trial, 2 * shared > tested.count ? HR_MISTAKE : HR_ADVICE,
                      "eval_not_held_out",
                      "Success on them would measure memory. Remove the repeated rows, or set "
                      "eval.data to a file of other rows.",
                      "%zu of %zu held-out rows are also training rows.", shared, tested.count);
    free(trained.items);
    free(tested.items);
    return ok;
}
