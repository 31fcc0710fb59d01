#include "lm/packer.h"

#include <stdlib.h>

enum { ROWS_A_REPEATED_ROW = 8 };

bool hr_packer_open(hr_packer *packer, int bucket, hr_error *err) {
    *packer = (hr_packer){.path = malloc(bucket * sizeof *packer->path)};
    if (packer->path && hr_batch_open(&packer->batch, bucket, err) &&
        hr_grow(&packer->targets, &packer->target_capacity, 8 * (size_t)bucket, sizeof(hr_target)))
        return true;
    hr_packer_close(packer);
    return hr_no_memory(err);
}

void hr_packer_close(hr_packer *packer) {
    hr_batch_close(&packer->batch);
    free(packer->targets);
    free(packer->path);
    *packer = (hr_packer){0};
}

static int row_count(const hr_packed_sequence *sequence) {
    return hr_max(0, sequence->length - 1);
}

// A row has one softmax, so sequences at different temperatures share nothing.
static int shared_rows(const hr_packed_sequence *a, const hr_packed_sequence *b) {
    int most = a->temperature == b->temperature ? hr_min(row_count(a), row_count(b)) : 0;
    int shared = 0;
    while (shared < most && a->tokens[shared] == b->tokens[shared])
        shared++;
    return shared;
}

int hr_packer_rows(const hr_packed_sequence *sequence, const hr_packed_sequence *before) {
    return row_count(sequence) - (before ? shared_rows(sequence, before) : 0);
}

static int compare(double a, double b) {
    return (a > b) - (a < b);
}

// In dictionary order, no earlier sequence shares more with one than its neighbour does.
static int compare_sequences(const void *left, const void *right) {
    const hr_packed_sequence *a = left, *b = right;
    if (a->temperature != b->temperature)
        return compare(a->temperature, b->temperature);
    int shared = shared_rows(a, b);
    if (shared < row_count(a) && shared < row_count(b))
        return compare(a->tokens[shared], b->tokens[shared]);
    return a->length != b->length ? compare(a->length, b->length) : compare(a->index, b->index);
}

void hr_packer_start(hr_packer *packer, hr_packed_sequence *sequences, size_t count) {
    for (size_t i = 0; i < count; i++)
        while (sequences[i].mask && sequences[i].length > 0 &&
               !sequences[i].mask[sequences[i].length - 1])
            sequences[i].length--;
    if (count > 1)
        qsort(sequences, count, sizeof *sequences, compare_sequences);
    packer->sequences = sequences;
    packer->count = count;
    packer->next = 0;
}

static bool add_segment(hr_packer *packer, int first_row, int rows) {
    const int32_t *path = packer->path;
    int count = 1;
    for (int i = 1; i < rows; i++)
        count += path[i] != path[i - 1] + 1;
    hr_key_run *run = hr_batch_end_segment(&packer->batch, first_row, count);
    if (!run)
        return false;
    *run = (hr_key_run){path[0], 0, 1};
    for (int i = 1; i < rows; i++) {
        if (path[i] == path[i - 1] + 1)
            run->length++;
        else
            *++run = (hr_key_run){path[i], i, 1};
    }
    return true;
}

static bool add_sequence(hr_packer *packer, const hr_packed_sequence *sequence, int shared) {
    hr_batch *batch = &packer->batch;
    int rows = row_count(sequence), first_row = batch->rows;
    for (int i = shared; i < rows; i++)
        packer->path[i] = hr_batch_add_row(batch, sequence->tokens[i], i, batch->rows);
    if ((rows > shared && !add_segment(packer, first_row, rows)) ||
        !hr_grow(&packer->targets, &packer->target_capacity, packer->target_count + rows,
                 sizeof(hr_target)))
        return false;
    for (int i = 1; i <= rows; i++)
        if (!sequence->mask || sequence->mask[i])
            packer->targets[packer->target_count++] = (hr_target){packer->path[i - 1],
                                                                  sequence->tokens[i],
                                                                  sequence->temperature,
                                                                  sequence->index,
                                                                  i,
                                                                  0};
    return true;
}

// Whether this batch has enough, or its end would cut the next group, which would fit the next.
static bool group_should_wait(const hr_packer *packer, int shared) {
    const hr_packed_sequence *first = &packer->sequences[packer->next];
    if (first->group == first[-1].group)
        return false;
    if (packer->enough &&
        packer->batch.rows >= hr_max(packer->enough, ROWS_A_REPEATED_ROW * shared))
        return true;
    int64_t rows = row_count(first);
    for (const hr_packed_sequence *other = first + 1;
         other < packer->sequences + packer->count && other->group == first->group; other++)
        rows += row_count(other) - shared_rows(other, other - 1);
    return rows <= packer->batch.capacity &&
           packer->batch.rows + rows - shared > packer->batch.capacity;
}

static bool has_too_many_targets(const hr_packer *packer, const hr_packed_sequence *sequence) {
    size_t count = packer->target_count;
    for (int i = 1; packer->most_targets && i < sequence->length; i++)
        count += !sequence->mask || sequence->mask[i];
    return packer->most_targets && count > packer->most_targets;
}

static int compare_targets(const void *left, const void *right) {
    const hr_target *a = left, *b = right;
    return a->row != b->row ? compare(a->row, b->row) : compare(a->sequence, b->sequence);
}

bool hr_packer_next(hr_packer *packer, hr_error *err) {
    hr_batch *batch = &packer->batch;
    hr_batch_clear(batch);
    packer->target_count = 0;
    for (; packer->next < packer->count; packer->next++) {
        const hr_packed_sequence *sequence = &packer->sequences[packer->next];
        if (row_count(sequence) > batch->capacity)
            return hr_reject(err, "a sequence of %d tokens does not fit a batch of %d",
                             sequence->length, batch->capacity);
        int shared = batch->rows ? shared_rows(sequence, sequence - 1) : 0;
        if (batch->rows &&
            (batch->rows + row_count(sequence) - shared > batch->capacity ||
             has_too_many_targets(packer, sequence) || group_should_wait(packer, shared)))
            break;
        if (!add_sequence(packer, sequence, shared))
            return hr_no_memory(err);
    }
    qsort(packer->targets, packer->target_count, sizeof(hr_target), compare_targets);
    return true;
}
