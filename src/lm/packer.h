// Packs sequences into batches as a prefix tree, so that tokens which sequences share (a group's
// prompt, a system message, the start of an answer) get one row, and their summed gradient.
#ifndef HR_LM_PACKER_H
#define HR_LM_PACKER_H

#include "lm/targets.h"

typedef struct {
    const int32_t *tokens;
    const uint8_t *mask; // 1 for each token to predict; NULL for all but the first
    int length;
    float temperature;
    // A group is split between batches only if it fills more than one, or if another group starts
    // with its prompt: then the two are packed as one tree.
    int64_t group;
    int32_t index; // passed on as each target's `sequence`
} hr_packed_sequence;

typedef struct {
    hr_batch batch;
    hr_target *targets;
    size_t target_count, target_capacity;
    hr_packed_sequence *sequences;
    size_t count, next;
    // If set, a batch of at least this many rows ends before the next group, unless that would
    // share much with it. Rows that are never filled take no memory.
    int enough;
    size_t most_targets; // if set, of a batch; no fewer than its rows
    int32_t *path;       // the rows of the sequence that was added last
} hr_packer;

// A batch holds up to `bucket` rows. Rows that stay empty are never computed.
bool hr_packer_open(hr_packer *packer, int bucket, hr_error *err);
void hr_packer_close(hr_packer *packer);

// The rows that a sequence adds to a batch after `before`, which may be NULL.
int hr_packer_rows(const hr_packed_sequence *sequence, const hr_packed_sequence *before);
// Sorts the sequences, and cuts each after its last target. None may then be longer than the
// bucket plus one, as the last token needs no row.
void hr_packer_start(hr_packer *packer, hr_packed_sequence *sequences, size_t count);
// Fills the batch and its targets. There are no rows once all sequences were packed.
bool hr_packer_next(hr_packer *packer, hr_error *err);

#endif
