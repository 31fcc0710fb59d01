#include "task/agent/arrays.h"

#include <stdlib.h>

// Attention grows with a bucket's square, so only a longer sequence gets more.
enum { USUAL_BUCKET = 1024 };

typedef struct {
    int32_t *tokens, *positions, *ends, *rows, *targets, *episodes;
    float *mask, *temperatures, *advantages, *logprobs, *shares, *episode_shares;
} columns;

typedef struct {
    hr_policy *policy;
    hr_packed_sequence *sequences;
    size_t count;
    int lanes;
    hr_packer packer;
    int64_t rows;
} packing;

static int bucket_for(int64_t rows) {
    int bucket = HR_LEAST_BUCKET;
    while (bucket < rows)
        bucket *= 2;
    return bucket;
}

static bool restart(packing *self, int bucket, hr_error *err) {
    hr_packer_close(&self->packer);
    if (!hr_packer_open(&self->packer, bucket, err))
        return false;
    self->packer.most_targets = (size_t)bucket;
    hr_packer_start(&self->packer, self->sequences, self->count);
    return true;
}

// The bucket that the next part needs. Leaves the packer after that part.
static bool measure_part(packing *self, int *bucket, hr_error *err) {
    hr_packer *packer = &self->packer;
    *bucket = HR_LEAST_BUCKET;
    for (int lane = 0; lane < self->lanes && packer->next < packer->count; lane++) {
        if (!hr_packer_next(packer, err))
            return false;
        *bucket =
            hr_max(*bucket, bucket_for(hr_max(packer->batch.rows, (int)packer->target_count)));
    }
    return true;
}

// The least with which the step is one part, so that every lane has work.
static bool choose_bucket(packing *self, int most, hr_error *err) {
    int longest = 0, needed;
    for (size_t i = 0; i < self->count; i++)
        longest = hr_max(longest, self->sequences[i].length - 1);
    int bucket = bucket_for(longest);
    for (; bucket < most; bucket *= 2) {
        if (!restart(self, bucket, err) || !measure_part(self, &needed, err))
            return false;
        if (self->packer.next == self->count)
            break;
    }
    return restart(self, bucket, err);
}

static columns add_columns(hr_arrays *arrays, int lanes, int bucket) {
    columns all;
    all.tokens = hr_arrays_add_integers(arrays, "tokens", lanes, bucket);
    all.positions = hr_arrays_add_integers(arrays, "positions", lanes, bucket);
    all.ends = hr_arrays_add_integers(arrays, "ends", lanes, bucket);
    all.rows = hr_arrays_add_integers(arrays, "rows", lanes, bucket);
    all.targets = hr_arrays_add_integers(arrays, "targets", lanes, bucket);
    all.episodes = hr_arrays_add_integers(arrays, "episodes", lanes, bucket);
    all.mask = hr_arrays_add_reals(arrays, "mask", lanes, bucket);
    all.temperatures = hr_arrays_add_reals(arrays, "temperatures", lanes, bucket);
    all.advantages = hr_arrays_add_reals(arrays, "advantages", lanes, bucket);
    all.logprobs = hr_arrays_add_reals(arrays, "logprobs", lanes, bucket);
    all.shares = hr_arrays_add_reals(arrays, "shares", lanes, bucket);
    all.episode_shares = hr_arrays_add_reals(arrays, "episode_shares", lanes, bucket);
    for (size_t i = 0; !arrays->failed && i < (size_t)lanes * bucket; i++) {
        all.ends[i] = (int32_t)(i % bucket) + 1;
        all.temperatures[i] = 1;
    }
    return all;
}

// The rows are a tree in depth-first order, so those that attend to a row follow it without a
// break.
static void fill_lane(const packing *self, const columns *all, size_t first) {
    const hr_batch *batch = &self->packer.batch;
    int32_t *ends = all->ends + first;
    for (int row = batch->rows - 1; row >= 0; row--) {
        all->tokens[first + row] = batch->tokens[row];
        all->positions[first + row] = batch->positions[row];
        while (ends[row] < batch->rows && batch->positions[ends[row]] > batch->positions[row])
            ends[row] = ends[ends[row]];
    }
    for (size_t i = 0, at = first; i < self->packer.target_count; i++, at++) {
        const hr_target *target = &self->packer.targets[i];
        hr_target_terms terms = hr_policy_terms(self->policy, target);
        all->rows[at] = target->row;
        all->targets[at] = target->token;
        all->episodes[at] = terms.episode;
        all->mask[at] = 1;
        all->temperatures[at] = target->temperature;
        all->advantages[at] = terms.advantage;
        all->logprobs[at] = terms.recorded;
        all->shares[at] = terms.share;
        all->episode_shares[at] = terms.episode_share;
    }
}

static bool add_part(packing *self, hr_arrays *arrays, hr_error *err) {
    hr_packer *packer = &self->packer;
    size_t first = packer->next;
    int bucket;
    if (!measure_part(self, &bucket, err))
        return false;
    packer->next = first;
    columns all = add_columns(arrays, self->lanes, bucket);
    arrays->part++;
    if (arrays->failed)
        return hr_no_memory(err);
    for (int lane = 0; lane < self->lanes && packer->next < packer->count; lane++) {
        if (!hr_packer_next(packer, err))
            return false;
        fill_lane(self, &all, (size_t)lane * bucket);
        self->rows += packer->batch.rows;
    }
    return true;
}

bool hr_policy_pack(hr_policy *policy, int lanes, int bucket, hr_arrays *arrays, json_t *metrics,
                    hr_error *err) {
    packing self = {policy, .lanes = lanes};
    self.sequences = hr_policy_sequences(policy, &self.count);
    bool ok = choose_bucket(&self, bucket ? bucket : USUAL_BUCKET, err);
    while (ok && self.packer.next < self.count)
        ok = add_part(&self, arrays, err);
    hr_packer_close(&self.packer);
    return ok && hr_policy_report_step(policy, self.rows, metrics, err);
}
