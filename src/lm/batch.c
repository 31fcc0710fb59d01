#include "lm/batch.h"

#include "base/buf.h"

#include <stdlib.h>

// Enough for all but very long or very branched contexts, for which the list grows.
enum { RUNS_A_ROW = 32 };

bool hr_batch_open(hr_batch *batch, int capacity, hr_error *err) {
    size_t rows = (size_t)capacity;
    *batch = (hr_batch){.capacity = capacity,
                        .tokens = malloc(rows * sizeof *batch->tokens),
                        .positions = malloc(rows * sizeof *batch->positions),
                        .slots = malloc(rows * sizeof *batch->slots),
                        .blocks = malloc(rows * sizeof *batch->blocks)};
    if (batch->tokens && batch->positions && batch->slots && batch->blocks &&
        hr_grow(&batch->runs, &batch->run_capacity, rows * RUNS_A_ROW, sizeof *batch->runs))
        return true;
    hr_batch_close(batch);
    return hr_no_memory(err);
}

void hr_batch_close(hr_batch *batch) {
    free(batch->tokens);
    free(batch->positions);
    free(batch->slots);
    free(batch->blocks);
    free(batch->runs);
    *batch = (hr_batch){0};
}

void hr_batch_clear(hr_batch *batch) {
    batch->rows = batch->block_count = 0;
    batch->run_count = 0;
}

int hr_batch_add_row(hr_batch *batch, int32_t token, int32_t position, int32_t slot) {
    batch->tokens[batch->rows] = token;
    batch->positions[batch->rows] = position;
    batch->slots[batch->rows] = slot;
    return batch->rows++;
}

hr_key_run *hr_batch_end_segment(hr_batch *batch, int first_row, int run_count) {
    size_t first_run = batch->run_count;
    if (!hr_grow(&batch->runs, &batch->run_capacity, first_run + run_count, sizeof *batch->runs))
        return NULL;
    batch->run_count += run_count;
    for (int row = first_row; row < batch->rows; row += HR_QUERY_ROWS)
        batch->blocks[batch->block_count++] =
            (hr_query_block){row, hr_min(HR_QUERY_ROWS, batch->rows - row), batch->positions[row],
                             (int32_t)first_run};
    return batch->runs + first_run;
}
