#include "task/common/deal.h"

#include <stdlib.h>
#include <string.h>

static int pair_rows(const hr_packed_sequence pair[2]) {
    return hr_packer_rows(&pair[0], NULL) + hr_packer_rows(&pair[1], &pair[0]);
}

// Where the share that begins at `first` ends. A cut repeats the prefix that lies across it.
static size_t share_end(const hr_packed_sequence *sequences, size_t count, bool pairs, size_t first,
                        int64_t most_rows) {
    int64_t rows = 0;
    size_t end = first;
    for (; end < count; end += pairs ? 2 : 1) {
        const hr_packed_sequence *next = &sequences[end];
        rows += pairs ? pair_rows(next) : hr_packer_rows(next, end > first ? next - 1 : NULL);
        if (rows > most_rows)
            break;
    }
    return end;
}

static size_t after_shares(const hr_packed_sequence *sequences, size_t count, bool pairs,
                           int shares, int64_t most_rows) {
    size_t end = 0;
    for (int i = 0; i < shares; i++)
        end = share_end(sequences, count, pairs, end, most_rows);
    return end;
}

size_t hr_deal_cut(const hr_packed_sequence *sequences, size_t count, bool pairs, int rank,
                   int ranks) {
    if (rank == 0 || rank == ranks)
        return rank ? count : 0;
    int64_t low = 0, high = 0;
    for (size_t i = 0; i < count; i++)
        high += sequences[i].length;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (after_shares(sequences, count, pairs, ranks, middle) == count)
            high = middle;
        else
            low = middle + 1;
    }
    return after_shares(sequences, count, pairs, rank, high);
}

static bool set_bound(hr_deal *deal, size_t bound, hr_error *err) {
    if (!hr_grow(&deal->bounds, &deal->capacity, deal->count + 1, sizeof *deal->bounds))
        return hr_no_memory(err);
    deal->bounds[deal->count] = bound;
    return true;
}

static bool end_batch(hr_deal *deal, size_t end, hr_error *err) {
    deal->count++;
    return set_bound(deal, end, err);
}

static bool cut_sequences(hr_deal *deal, hr_packer *packer, size_t first, size_t end,
                          hr_error *err) {
    hr_packer_start(packer, deal->sequences + first, end - first);
    while (hr_packer_next(packer, err)) {
        if (packer->batch.rows == 0)
            return true;
        if (!end_batch(deal, first + packer->next, err))
            return false;
    }
    return false;
}

static bool has_room(const hr_packer *packer, int rows, const hr_packed_sequence pair[2]) {
    return rows + pair_rows(pair) <= packer->batch.capacity &&
           (!packer->enough || rows < packer->enough);
}

static bool cut_pairs(hr_deal *deal, const hr_packer *packer, size_t next, size_t end,
                      hr_error *err) {
    hr_packed_sequence *sequences = deal->sequences;
    while (next < end) {
        size_t first = next;
        int rows = pair_rows(&sequences[next]);
        for (next += 2; next < end && has_room(packer, rows, &sequences[next]); next += 2)
            rows += pair_rows(&sequences[next]);
        // The packer never splits a group that fits.
        for (size_t i = first; i < next; i++)
            sequences[i].group = sequences[first].group;
        if (!end_batch(deal, next, err))
            return false;
    }
    return true;
}

static void keep_own_batches(hr_deal *deal, size_t rank, size_t ranks) {
    size_t first = deal->count * rank / ranks;
    deal->count = deal->count * (rank + 1) / ranks - first;
    memmove(deal->bounds, deal->bounds + first, (deal->count + 1) * sizeof *deal->bounds);
}

bool hr_deal_start(hr_deal *deal, hr_packer *packer, hr_packed_sequence *sequences, size_t count,
                   hr_error *err) {
    static hr_packed_sequence none;
    int rank = hr_comm_rank(deal->comm), ranks = hr_comm_count(deal->comm);
    deal->sequences = count ? sequences : &none;
    deal->count = deal->left = 0;
    if (!deal->pairs)
        hr_packer_start(packer, sequences, count);
    bool all = deal->whole_batches;
    size_t first = all ? 0 : hr_deal_cut(sequences, count, deal->pairs, rank, ranks);
    size_t end = all ? count : hr_deal_cut(sequences, count, deal->pairs, rank + 1, ranks);
    if (!set_bound(deal, first, err) ||
        !(deal->pairs ? cut_pairs(deal, packer, first, end, err)
                      : cut_sequences(deal, packer, first, end, err)))
        return false;
    if (all)
        keep_own_batches(deal, (size_t)rank, (size_t)ranks);
    deal->left = (size_t)hr_comm_max(deal->comm, (double)deal->count);
    return hr_comm_check(deal->comm, err);
}

bool hr_deal_next(hr_deal *deal, hr_packer *packer, hr_error *err) {
    if (deal->left > deal->count) {
        hr_packer_start(packer, deal->sequences, 0);
    } else {
        const size_t *bounds = deal->bounds + deal->count - deal->left;
        hr_packer_start(packer, deal->sequences + bounds[0], bounds[1] - bounds[0]);
    }
    deal->left--;
    return hr_comm_check(deal->comm, err) && hr_packer_next(packer, err);
}

void hr_deal_free(hr_deal *deal) {
    free(deal->bounds);
}
