// Where actors and the learner meet: a durable log of groups, and a channel of weights.
// A record is opaque here. One thread uses a handle; any number of handles, in any processes,
// share a store. Each call is atomic, and survives the process once it returns. A power cut may
// undo what the next epoch would undo or make again. docs/store.md has the rules.
#ifndef HR_STORE_STORE_H
#define HR_STORE_STORE_H

#include "store/named.h"

#include <stdatomic.h>

typedef struct hr_store hr_store;

typedef enum { HR_STORE_READ_WRITE, HR_STORE_READ_ONLY } hr_store_access;

// Read-write makes the folder and the store if they are missing. Read-only creates nothing.
bool hr_store_open(hr_store **out, const char *folder, hr_store_access access, hr_error *err);

// A store of either kind. The strings are copied.
typedef struct {
    const char *folder; // of the run, which holds the store unless there is a `url`
    const char *url;    // redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or NULL
    // A server keeps each run under its id, and a name leads to one id. SQLite asks only whether
    // there is an id, and heeds `stop` once it has waited some seconds for a lock.
    const char *name;
    const char *id;             // NULL for whichever run has the name, which is then not made
    const char *weights_folder; // that all hosts share, or NULL to keep weights on the server
    double patience_s;          // for which a call is tried again while the server is cut off
    const atomic_bool *stop;    // ends that wait; may be NULL
} hr_store_address;

// Read-write with an id makes that run if the server lacks it. *out is NULL, and the call succeeds,
// if there is no such run yet and none is made. Opening has no patience: it fails within seconds.
bool hr_store_open_at(hr_store **out, const hr_store_address *address, hr_store_access access,
                      hr_error *err);
void hr_store_close(hr_store *store);
// Whether the last call failed for a cause that may pass: a server that is out of reach, loading
// or full, or a full disk. That call may have taken effect. The handle stays usable.
bool hr_store_is_cut_off(const hr_store *store);
// For messages: the folder, or the URL without its password and the run's name.
const char *hr_store_title(const hr_store *store);
// Of the run that the handle has; empty for SQLite.
const char *hr_store_id(const hr_store *store);
// Makes the address's name lead to this run. Refused if it leads to another, unless `replace`.
bool hr_store_take_name(hr_store *store, bool replace, hr_error *err);
// Logs each setting of the server that could lose data.
void hr_store_warn_of_risks(hr_store *store);
// False too for a store that is still being made, or whose making was cut short.
bool hr_store_exists(const char *folder);

// The values of these enums are stored.
typedef enum { HR_VERDICT_USABLE, HR_VERDICT_NO_SIGNAL, HR_VERDICT_FAILED } hr_verdict;
typedef enum {
    HR_FATE_WAITING,
    HR_FATE_TRAINED,
    HR_FATE_STALE,
    HR_FATE_NO_SIGNAL,
    HR_FATE_FAILED
} hr_fate;
typedef enum { HR_RUN_RUNNING, HR_RUN_FINISHED, HR_RUN_STOPPED, HR_RUN_FAILED } hr_run_state;

const char *hr_fate_name(hr_fate fate);
const char *hr_run_state_name(hr_run_state state);

// Epochs start at 1, so {0} is older than any published weights.
typedef struct {
    int64_t epoch, step;
} hr_weights_version;

// The oldest version of a group that never goes stale: a row of data, or one for a replay window.
enum { HR_NO_VERSION = INT32_MAX };

typedef struct {
    int64_t id;
    int64_t episodes, failed; // the second is part of the first
    hr_verdict verdict;
    int64_t oldest_version; // the learner step behind its oldest sampled token
    // Over the episodes that did not fail, and finite. The bounds spare a search most records.
    double reward_sum, lowest_reward, highest_reward;
    int64_t successes, judged, cut;
    int64_t sampled_tokens; // for a replay window, the group's samples
    // May be NULL. They go into the totals, which take no more than HR_MAX_NAMES names, and are not
    // kept with the group.
    const hr_named_sums *named;
} hr_group_header;

// Start from {0}. Calls that fill one in reuse `record`, which the caller frees.
typedef struct {
    hr_group_header header;
    hr_fate fate;         // of the episodes that did not fail
    int64_t trained_step; // from 1; 0 unless the fate is trained
    bool damaged;         // the record fails its checksum
    hr_buf record;
} hr_stored_group;

// Actors.

typedef struct {
    hr_weights_version weights; // what the actor holds
    int64_t batch, max_staleness;
    int64_t lead; // the most groups claimed or ready at once; below `batch` no batch can fill
    double ttl_s;
    // The id of a worker, or 0. One that is refused a place joins a line, and leaves it with its
    // next claim or after HR_LINE_SECONDS without asking. Each in line before the caller counts as
    // a claim, so places go round all who want them. It does not count as asking if only the
    // caller's old weights are in the way, as it would hold a place that it cannot take.
    uint64_t worker;
} hr_claim_request;

enum { HR_LINE_SECONDS = 2 };

typedef enum {
    HR_CLAIM_GRANTED,
    HR_CLAIM_CEILING, // the group would arrive stale
    HR_CLAIM_LEAD,    // the learner has enough coming
    HR_CLAIM_OLD_EPOCH
} hr_claim_answer;

typedef struct {
    hr_claim_answer answer;
    int64_t id; // if granted
} hr_claim;

// Ids count up from 0, and the lowest whose claim lapsed undelivered is reissued first. That can
// be one which the caller is still playing, if its claim expired or an epoch began.
bool hr_store_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                    hr_error *err);
// Extends those of the claims that are still live.
bool hr_store_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s, hr_error *err);
bool hr_store_release(hr_store *store, int64_t id, hr_error *err);
// The id must have been granted; its claim may have lapsed. A second delivery changes nothing.
bool hr_store_deliver(hr_store *store, const hr_group_header *header, const void *record,
                      size_t size, hr_error *err);
// If weights newer than *version are published, replaces *version and the content of `weights`,
// and sets *fetched. Otherwise it touches neither, and is cheap. After a failure `weights` is junk.
bool hr_store_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                            bool *fetched, hr_error *err);

// The learner. The handle remembers its epoch, and these calls fail once a later one has begun.

// Rolls back to the checkpoint, frees all claims, withdraws the weights and sets the state to
// running. Commit and sync a step before writing its checkpoint, or its groups could train twice.
bool hr_store_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch, hr_error *err);
// From now on this handle begins an epoch only if `worker` was the last to hold the lease.
void hr_store_bind_to_lease(hr_store *store, uint64_t worker);
// Lets another of the learner's threads make these calls, through a handle of its own.
void hr_store_join_epoch(hr_store *store, int64_t epoch);
// Publishes weights for the present step, which no commit may change meanwhile. Size 0 means the
// untrained model.
bool hr_store_publish(hr_store *store, const void *weights, size_t size, hr_error *err);
// The same for an earlier step, while commits go on. It must be later than the last one published.
bool hr_store_publish_as(hr_store *store, int64_t step, const void *weights, size_t size,
                         hr_error *err);
// Retires stale and damaged groups. Then, if `batch` groups are ready, takes them into `groups`,
// ordered by oldest version and id, and sets *taken. Never waits. Commit before taking again.
bool hr_store_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                   bool *taken, hr_error *err);

typedef struct {
    int64_t step; // the store's step plus 1
    bool skipped; // the gradient was not finite: the taken groups fail
    // Actors keep the last weights, under their old step, until a publication follows. Without
    // this, those weights count as the new step's.
    bool weights_follow;
    double busy_s, wall_s; // added to the totals
} hr_step_commit;

bool hr_store_commit(hr_store *store, const hr_step_commit *commit, hr_error *err);
// Makes all calls so far, by any handle, survive a power cut. It holds up no other handle.
bool hr_store_sync(hr_store *store, hr_error *err);
// `reason` may be NULL, and is cut to fit the summary.
bool hr_store_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err);
// For the end of a run, when the checkpoints hold the weights.
bool hr_store_drop_weights(hr_store *store, hr_error *err);

typedef struct {
    int64_t resume_step;   // spares what a rollback to this step would return to waiting
    int64_t played_before; // of groups that no step took or retired, spares those of later weights
    int64_t bytes;         // of records, that are wanted gone
} hr_trim_request;

// Removes the oldest groups that have met their fate, and shrinks the store. The ledger stays as it
// is. One call does so little that nobody waits for it: call it until it leaves *trimmed false.
bool hr_store_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err);
// Empties the write-ahead log if it has more than `most_bytes`, unless a reader is in the way.
bool hr_store_limit_log(hr_store *store, int64_t most_bytes, hr_error *err);

// A replay window. Its learner takes in this way, and then commits as any other.

// If the ready groups have `samples` in all, takes the first that make up so many, and sets *taken.
bool hr_store_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err);
// As hr_store_scan, among the groups that `step` trained or is taking.
bool hr_store_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                        bool *found, hr_error *err);
// Counts a group whose record cannot be used as failed, whatever its fate was.
bool hr_store_fail_group(hr_store *store, int64_t id, hr_error *err);

typedef struct {
    int64_t step;
    int64_t samples; // of the ready groups
} hr_store_backlog;

// For actors too, and cheap.
bool hr_store_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err);

// Workers, and what they must agree on. Times are by the store's clock.

typedef enum { HR_ROLE_ACTOR, HR_ROLE_LEARNER, HR_ROLE_STANDBY } hr_role;

// Means since a worker's last report.
typedef struct {
    double busy;                // the share of the time in which it computed
    double generating, waiting; // an actor's episodes: with the model, and with the environment
    double held, full; // the shares in which max_staleness, or a lack of room, let no group start
} hr_load;

typedef struct {
    uint64_t id;    // random and not 0, for one life of a process
    char name[128]; // UTF-8, such as HOST:PID
    hr_role role;
    int64_t ranks;
    hr_weights_version version; // that it holds
    int64_t done;               // an actor's delivered episodes, or a learner's steps
    double rate;                // of those, a second, of late
    hr_load load;
    bool left;       // it ended in good order
    double silent_s; // since its last report; set by the store
} hr_worker;

// Beyond this many, the store forgets those that have been silent for longest.
enum { HR_MAX_WORKERS = 4096 };

const char *hr_role_name(hr_role role);
// Replaces the worker's last report. Not synced.
bool hr_store_report(hr_store *store, const hr_worker *worker, hr_error *err);
// In the order in which they first reported. The caller frees *workers.
bool hr_store_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err);

// Gives `worker` the right to be the learner for `ttl_s`, and sets *held, if it has that right
// already or nobody else's still runs. 0 seconds give it up, and never take it. To take the lease
// over also shuts out the present epoch's handles, in the same atomic step, as a new epoch would.
bool hr_store_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err);

// The manifest is opaque text, by which actors tell whether they fit the run. Only a learner
// writes it, and that is synced. Reading replaces `text`, with nothing if there is none yet.
bool hr_store_write_manifest(hr_store *store, const char *text, hr_error *err);
bool hr_store_read_manifest(hr_store *store, hr_buf *text, hr_error *err);

// Anyone.

// In episodes. `produced` equals the sum of the rest.
typedef struct {
    int64_t produced, trained, stale, no_signal, failed, waiting;
} hr_ledger;

// Sums over delivered headers. `scored` counts the episodes that did not fail.
typedef struct {
    int64_t groups, usable, scored, successes, judged, cut, sampled_tokens;
    double reward_sum;
} hr_group_sums;

typedef struct {
    int64_t epoch, step;
    hr_run_state state; // stopped before the first epoch; a killed learner leaves it running
    char reason[512];
    hr_ledger ledger;
    int64_t claimed, ready, taken; // in groups
    int64_t next_id;               // no group from it on was ever claimed
    hr_group_sums delivered;
    hr_group_sums streak;             // since the last usable group or the start of the epoch
    double lowest_mean, highest_mean; // of any group's rewards; NaN before the first
    double busy_s, wall_s;
    int64_t trimmed;      // episodes of the ledger that are no longer stored
    int64_t trimmed_step; // the last step that took or retired one of them
} hr_store_summary;

bool hr_store_summarize(hr_store *store, hr_store_summary *summary, hr_error *err);
// Also replaces `named` with the totals of the same moment, in the order of their names.
bool hr_store_summarize_named(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                              hr_error *err);
// On disk, without the log and the weights.
bool hr_store_size(hr_store *store, int64_t *bytes, hr_error *err);
// Reads the group with the lowest id at or above `from`, and sets *found. To scan, start at 0 and
// go on from header.id + 1. Nothing is locked between calls.
bool hr_store_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                   hr_error *err);

enum { HR_MOST_LISTED = 512 };

// Fills `groups` with up to HR_MOST_LISTED of those below the id `before`, the highest first, and
// without their records.
bool hr_store_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                   hr_error *err);

#endif
