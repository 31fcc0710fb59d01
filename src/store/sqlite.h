// The store as an SQLite database in the run folder. sqlite.c has the tables.
#ifndef HR_STORE_SQLITE_H
#define HR_STORE_SQLITE_H

#include "store/backend.h"
#include "store/sql.h"

bool hr_sqlite_open(hr_store **out, const char *folder, hr_store_access access,
                    const atomic_bool *stop, hr_error *err);

// The rest is shared by the backend's files.

typedef struct {
    hr_store base;
    hr_path folder;
    hr_sql sql;
    bool absent;      // why a read-only open failed
    bool was_granted; // the last claim
} hr_sqlite_store;

static inline hr_sqlite_store *hr_sqlite_of(hr_store *store) {
    return (hr_sqlite_store *)store;
}

#define HR_SQLITE_END_STREAK "REPLACE INTO sums (streak) VALUES (1)"

// sqlite_read.c

#define HR_SQLITE_SELECT_HEADERS                                                                   \
    "SELECT id, episodes, failed, verdict, oldest_version, reward_sum, successes, judged, cut, "   \
    "sampled_tokens, stage, fate_step, lowest_reward, highest_reward"
// Selects the rows that hr_sqlite_read_group reads.
#define HR_SQLITE_SELECT_GROUPS                                                                    \
    HR_SQLITE_SELECT_HEADERS ", checksum, record FROM groups LEFT JOIN records USING (id) "

bool hr_sqlite_read_group(hr_sql *sql, sqlite3_stmt *row, hr_stored_group *group, hr_error *err);
// `time` decides which claims are live.
bool hr_sqlite_read_queue(hr_sql *sql, double time, hr_store_queue *queue, hr_error *err);
bool hr_sqlite_summarize(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                         hr_error *err);
bool hr_sqlite_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                    hr_error *err);
bool hr_sqlite_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                    hr_error *err);
// With a query for one group, whose id is `from` or more.
bool hr_sqlite_scan_with(hr_store *store, const char *query, const hr_sql_value *values,
                         int64_t from, hr_stored_group *group, bool *found, hr_error *err);

// sqlite_claim.c

bool hr_sqlite_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                     hr_error *err);
bool hr_sqlite_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s,
                     hr_error *err);
bool hr_sqlite_release(hr_store *store, int64_t id, hr_error *err);

// sqlite_actor.c

bool hr_sqlite_deliver(hr_store *store, const hr_group_header *header, const void *record,
                       size_t size, hr_error *err);
bool hr_sqlite_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                             bool *fetched, hr_error *err);

// sqlite_learner.c

// Begins a transaction, provided that this handle is still the run's learner.
bool hr_sqlite_begin_as_learner(hr_sqlite_store *self, hr_sql_mode mode, hr_store_queue *queue,
                                hr_error *err);
bool hr_sqlite_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch, hr_error *err);
bool hr_sqlite_publish(hr_store *store, const int64_t *step, const void *weights, size_t size,
                       hr_error *err);
bool hr_sqlite_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                    bool *taken, hr_error *err);
bool hr_sqlite_commit(hr_store *store, const hr_step_commit *commit, hr_error *err);
bool hr_sqlite_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err);
bool hr_sqlite_drop_weights(hr_store *store, hr_error *err);

// sqlite_window.c

bool hr_sqlite_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err);
bool hr_sqlite_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                         bool *found, hr_error *err);
bool hr_sqlite_fail_group(hr_store *store, int64_t id, hr_error *err);
bool hr_sqlite_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err);

// sqlite_workers.c

bool hr_sqlite_report(hr_store *store, const hr_worker *worker, hr_error *err);
bool hr_sqlite_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err);
bool hr_sqlite_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err);
bool hr_sqlite_write_manifest(hr_store *store, const char *text, hr_error *err);
bool hr_sqlite_read_manifest(hr_store *store, hr_buf *text, hr_error *err);

// sqlite_trim.c

bool hr_sqlite_size(hr_store *store, int64_t *bytes, hr_error *err);
bool hr_sqlite_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err);

#endif
