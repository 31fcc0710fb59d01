// What the files of the Redis store share.
#ifndef HR_STORE_REDIS_HANDLE_H
#define HR_STORE_REDIS_HANDLE_H

#include "base/file.h"
#include "store/backend.h"
#include "store/redis/link.h"
#include "store/redis/scripts.h"

enum { HR_REDIS_MAX_ID = 64, HR_REDIS_SIDE_LINKS = 7 };

typedef struct {
    hr_store base;
    hr_redis_link link;
    hr_redis_link side_links[HR_REDIS_SIDE_LINKS]; // opened once a batch is large enough
    hr_path title, name_key;
    hr_path weights_folder; // this run's own; empty if the address has none
    char id[HR_REDIS_MAX_ID + 1];
    char prefix[HR_REDIS_MAX_ID + 16], run_key[HR_REDIS_MAX_ID + 20];
    char records_key[HR_REDIS_MAX_ID + 24];
    char token[17]; // random: the server's name for this handle
    double patience_s;
    const atomic_bool *stop;
    redisReply *reply;   // the last one
    int64_t revision;    // the latest state of the run that this handle has seen
    int64_t call_number; // of the last numbered call
    uint64_t unanswered; // a hash of that call if it was cut off, or 0
    bool take_unseen;    // the server may hold a batch as taken that the caller never got
} hr_redis_store;

static inline hr_redis_store *hr_redis_of(hr_store *store) {
    return (hr_redis_store *)store;
}

// call.c

typedef struct {
    const void *bytes;
    size_t size;
} hr_redis_text;

// A script finds the numbers through `numbers`, and the texts from ARGV[3] on.
typedef struct {
    hr_lua_script script;
    double numbers[12];
    hr_redis_text texts[3];
    const hr_redis_command *first; // runs before the script, in one transaction; may be NULL
} hr_redis_call;

// Both try again for as long as the handle has patience. The result lasts until the next call.
// `shape` describes it: i for an integer, s for a string, a for an array, * for any, or several of
// these in brackets for an array that has exactly those.
const redisReply *hr_redis_run(hr_store *store, const hr_redis_call *call, const char *shape,
                               hr_error *err);
const redisReply *hr_redis_ask(hr_store *store, const hr_redis_command *command, hr_error *err);
// For a script whose result is an integer. `result` may be NULL.
bool hr_redis_run_for_integer(hr_store *store, const hr_redis_call *call, int64_t *result,
                              hr_error *err);
bool hr_redis_has_shape(const redisReply *reply, const char *shape);
bool hr_redis_fail_damaged(hr_store *store, const char *what, hr_error *err);

// claims.c

bool hr_redis_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                    hr_error *err);
bool hr_redis_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s, hr_error *err);
bool hr_redis_release(hr_store *store, int64_t id, hr_error *err);

// group.c

bool hr_redis_deliver(hr_store *store, const hr_group_header *header, const void *record,
                      size_t size, hr_error *err);
// From the result of a script that ends in `show`, fills in up to `most` groups.
bool hr_redis_read_groups(hr_store *store, const redisReply *shown, hr_stored_group *groups,
                          size_t most, size_t *count, hr_error *err);
bool hr_redis_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                   hr_error *err);
bool hr_redis_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                   hr_error *err);
bool hr_redis_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                        bool *found, hr_error *err);

// records.c

// Where a group's record is in the stream.
typedef struct {
    char id[24];
    size_t size;
    uint64_t checksum;
    bool fetched;
} hr_redis_entry;

// `name` is the group's id as text. The command only points to it and to the record.
hr_redis_command hr_redis_add_record(hr_store *store, const char *name, const void *record,
                                     size_t size);
// Fills in each group's record, or marks it as damaged if that is gone or fails its checksum.
bool hr_redis_fetch_records(hr_store *store, hr_redis_entry *entries, hr_stored_group *groups,
                            size_t count, hr_error *err);

// learner.c

bool hr_redis_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch, hr_error *err);
bool hr_redis_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                   bool *taken, hr_error *err);
bool hr_redis_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err);
bool hr_redis_fail_group(hr_store *store, int64_t id, hr_error *err);
bool hr_redis_commit(hr_store *store, const hr_step_commit *commit, hr_error *err);
bool hr_redis_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err);
bool hr_redis_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err);

// weights.c

bool hr_redis_publish(hr_store *store, const int64_t *step, const void *weights, size_t size,
                      hr_error *err);
bool hr_redis_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                            bool *fetched, hr_error *err);
bool hr_redis_drop_weights(hr_store *store, hr_error *err);
// Removes the files of that epoch and earlier ones, if the handle has a folder for weights.
void hr_redis_sweep_folder(hr_store *store, int64_t epoch);

// read.c

bool hr_redis_summarize(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                        hr_error *err);
bool hr_redis_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err);
bool hr_redis_size(hr_store *store, int64_t *bytes, hr_error *err);

// workers.c

bool hr_redis_report(hr_store *store, const hr_worker *worker, hr_error *err);
bool hr_redis_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err);
bool hr_redis_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err);
bool hr_redis_write_manifest(hr_store *store, const char *text, hr_error *err);
bool hr_redis_read_manifest(hr_store *store, hr_buf *text, hr_error *err);

#endif
