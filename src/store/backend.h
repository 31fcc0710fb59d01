// What a kind of store implements. store.c checks the arguments, and the rules that need no data.
#ifndef HR_STORE_BACKEND_H
#define HR_STORE_BACKEND_H

#include "store/store.h"

// Each entry is the function of that name in store.h. A learner's call must compare the handle's
// epoch with the store's in the same atomic step as its change.
typedef struct {
    void (*close)(hr_store *);
    bool (*claim)(hr_store *, const hr_claim_request *, hr_claim *, hr_error *);
    bool (*renew)(hr_store *, const int64_t *ids, size_t count, double ttl_s, hr_error *);
    bool (*release)(hr_store *, int64_t id, hr_error *);
    bool (*deliver)(hr_store *, const hr_group_header *, const void *, size_t, hr_error *);
    bool (*fetch_weights)(hr_store *, hr_weights_version *, hr_buf *, bool *fetched, hr_error *);
    bool (*begin_epoch)(hr_store *, int64_t checkpoint_step, int64_t *epoch, hr_error *);
    bool (*publish)(hr_store *, const int64_t *step_or_null, const void *weights, size_t size,
                    hr_error *);
    bool (*take)(hr_store *, int64_t batch, int64_t max_staleness, hr_stored_group *, bool *taken,
                 hr_error *);
    bool (*take_samples)(hr_store *, int64_t samples, bool *taken, hr_error *);
    bool (*scan_step)(hr_store *, int64_t step, int64_t from, hr_stored_group *, bool *found,
                      hr_error *);
    bool (*fail_group)(hr_store *, int64_t id, hr_error *);
    bool (*read_backlog)(hr_store *, hr_store_backlog *, hr_error *);
    bool (*commit)(hr_store *, const hr_step_commit *, hr_error *);
    bool (*sync)(hr_store *, hr_error *);
    bool (*trim)(hr_store *, const hr_trim_request *, bool *trimmed, hr_error *);
    bool (*limit_log)(hr_store *, int64_t most_bytes, hr_error *);
    bool (*set_state)(hr_store *, hr_run_state, const char *reason, hr_error *);
    bool (*drop_weights)(hr_store *, hr_error *);
    bool (*summarize)(hr_store *, hr_store_summary *, hr_named_sums *or_null, hr_error *);
    bool (*size)(hr_store *, int64_t *bytes, hr_error *);
    bool (*scan)(hr_store *, int64_t from, hr_stored_group *, bool *found, hr_error *);
    bool (*list)(hr_store *, int64_t before, hr_stored_group *, size_t *count, hr_error *);
    bool (*report)(hr_store *, const hr_worker *, hr_error *);
    bool (*list_workers)(hr_store *, hr_worker **, size_t *count, hr_error *);
    bool (*lease)(hr_store *, uint64_t worker, double ttl_s, bool *held, hr_error *);
    bool (*write_manifest)(hr_store *, const char *text, hr_error *);
    bool (*read_manifest)(hr_store *, hr_buf *text, hr_error *);
    bool (*is_cut_off)(const hr_store *);
    // These two may be NULL.
    bool (*take_name)(hr_store *, bool replace, hr_error *);
    void (*warn_of_risks)(hr_store *);
} hr_store_backend;

// The first member of a backend's own handle.
struct hr_store {
    const hr_store_backend *backend;
    int64_t epoch;          // that this handle began or joined, or 0
    uint64_t worker;        // if not 0, begin_epoch must find it the last to have held the lease
    const char *title, *id; // the backend's, for as long as the handle
    bool refused;           // store.c ended the last call
};

// The part of the store's state that decides whether a group may start or a batch is there.
typedef struct {
    hr_weights_version now;
    int64_t claimed, ready, taken;
} hr_store_queue;

hr_claim_answer hr_store_admit(const hr_store_queue *queue, const hr_claim_request *request);

// A group's stage is its hr_fate, or this while it waits in the learner's hands.
enum { HR_STAGE_TAKEN = HR_FATE_FAILED + 1, HR_STAGE_COUNT };

hr_fate hr_store_first_fate(hr_verdict verdict);
// Seeded with the id, so that a record in another's place counts as damaged.
uint64_t hr_store_checksum(int64_t id, const void *record, size_t size);

static inline bool hr_weights_are_newer(hr_weights_version a, hr_weights_version b) {
    return a.epoch != b.epoch ? a.epoch > b.epoch : a.step > b.step;
}

#endif
