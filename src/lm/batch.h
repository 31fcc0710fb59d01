// A ragged batch of token rows, as plain arrays. It is built a segment at a time: rows at
// consecutive positions, which share one list of runs as their context.
#ifndef HR_LM_BATCH_H
#define HR_LM_BATCH_H

#include "nn/attention.h"

typedef struct {
    int rows, capacity;
    int32_t *tokens, *positions;
    int32_t *slots; // where each row's key and value go
    hr_query_block *blocks;
    int block_count;
    hr_key_run *runs;
    size_t run_count, run_capacity;
} hr_batch;

bool hr_batch_open(hr_batch *batch, int capacity, hr_error *err);
void hr_batch_close(hr_batch *batch);
void hr_batch_clear(hr_batch *batch);

// The batch must have room. Returns the row.
int hr_batch_add_row(hr_batch *batch, int32_t token, int32_t position, int32_t slot);
// Ends the segment that began at `first_row`. Returns its `run_count` runs for the caller to fill
// in, or NULL if memory ran out.
hr_key_run *hr_batch_end_segment(hr_batch *batch, int first_row, int run_count);

#endif
