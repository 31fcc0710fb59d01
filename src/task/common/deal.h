// Deals a step's sequences out to the ranks, and cuts this rank's share into batches. All ranks
// get the same number of batches, of which the first may be empty.
#ifndef HR_TASK_COMMON_DEAL_H
#define HR_TASK_COMMON_DEAL_H

#include "comm/comm.h"
#include "lm/packer.h"

// Start from {0}.
typedef struct {
    hr_comm *comm;
    bool pairs;         // each two sequences must lie in one batch
    bool whole_batches; // the ranks get a lone learner's batches, for a loss that depends on them

    hr_packed_sequence *sequences;
    size_t *bounds; // batch i has the sequences from bounds[i] up to bounds[i + 1]
    size_t count, capacity;
    size_t left; // batches, with the empty ones
} hr_deal;

// Every rank gives the same sequences, which it reorders. The same ones give the same shares.
bool hr_deal_start(hr_deal *deal, hr_packer *packer, hr_packed_sequence *sequences, size_t count,
                   hr_error *err);
// While any are left, packs the next batch.
bool hr_deal_next(hr_deal *deal, hr_packer *packer, hr_error *err);
void hr_deal_free(hr_deal *deal);

// The first of the sorted sequences, or pairs, that falls to `rank`; `count` for the rank after the
// last. No other cuts would leave the busiest rank fewer rows to compute.
size_t hr_deal_cut(const hr_packed_sequence *sequences, size_t count, bool pairs, int rank,
                   int ranks);

#endif
