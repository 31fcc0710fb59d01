#include "store/sqlite.h"

#include "base/clock.h"
#include "store/weights_file.h"

#include <inttypes.h>

bool hr_sqlite_begin_as_learner(hr_sqlite_store *self, hr_sql_mode mode, hr_store_queue *queue,
                                hr_error *err) {
    sqlite3_stmt *row;
    self->sql.urgent = true;
    if (!hr_sql_begin(&self->sql, mode, err) ||
        !hr_sqlite_read_queue(&self->sql, hr_wall_time(), queue, err) ||
        !hr_sql_one(&self->sql, "SELECT shut_epoch FROM run", NULL, &row, err))
        return false;
    if (sqlite3_column_int64(row, 0) >= self->base.epoch)
        return hr_fail(err, "another learner has taken over %s, as this one's lease had ended",
                       self->folder.text);
    return queue->now.epoch == self->base.epoch ||
           hr_fail(err,
                   "another learner has taken over %s (epoch %" PRId64 "; this one has %" PRId64
                   ")",
                   self->folder.text, queue->now.epoch, self->base.epoch);
}

static bool roll_back(hr_sql *sql, int64_t checkpoint_step, int64_t *epoch, hr_error *err) {
    hr_store_queue queue;
    if (!hr_sqlite_read_queue(sql, hr_wall_time(), &queue, err))
        return false;
    *epoch = queue.now.epoch + 1;
    // A checkpoint ahead of the store must not strand the groups that were taken.
    int64_t last_kept = checkpoint_step < queue.now.step ? checkpoint_step : queue.now.step;
    hr_sql_value run[] = {HR_SQL_INT(*epoch), HR_SQL_INT(checkpoint_step),
                          HR_SQL_INT(HR_RUN_RUNNING)};
    return hr_sql_run(
               sql,
               "UPDATE groups SET stage = 0, fate_step = 0 WHERE fate_step > ? AND fate_step > 0",
               &HR_SQL_INT(last_kept), err) &&
           hr_sql_run(sql, "UPDATE claims SET expires = 0", NULL, err) &&
           hr_sql_run(sql, "DELETE FROM line", NULL, err) &&
           hr_sql_run(sql, HR_SQLITE_END_STREAK, NULL, err) &&
           hr_sql_run(sql,
                      "UPDATE run SET epoch = ?, step = ?, state = ?, reason = '',"
                      " weights_step = NULL",
                      run, err);
}

static bool check_lease(hr_sqlite_store *self, hr_error *err) {
    sqlite3_stmt *row;
    return !self->base.worker ||
           (hr_sql_one(&self->sql, "SELECT worker FROM lease", NULL, &row, err) &&
            ((uint64_t)sqlite3_column_int64(row, 0) == self->base.worker ||
             hr_fail(err, "another learner has taken over %s", self->folder.text)));
}

bool hr_sqlite_begin_epoch(hr_store *store, int64_t checkpoint_step, int64_t *epoch,
                           hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    bool ok = hr_sql_begin(&self->sql, HR_SQL_WRITE_SYNCED, err) && check_lease(self, err) &&
              roll_back(&self->sql, checkpoint_step, epoch, err);
    if (!hr_sql_end(&self->sql, ok, err))
        return false;
    hr_weights_file_sweep_all(self->folder.text, *epoch);
    return true;
}

// Only the learner moves the step, so it cannot change unless the epoch does.
static bool read_version(hr_sqlite_store *self, hr_weights_version *version, hr_error *err) {
    hr_store_queue queue = {0};
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_READ, &queue, err);
    *version = queue.now;
    return hr_sql_end(&self->sql, ok, err);
}

static bool name_weights(hr_sql *sql, int64_t step, hr_error *err) {
    return hr_sql_run(sql, "UPDATE run SET weights_step = ?1, published_step = ?1",
                      &HR_SQL_INT(step), err);
}

// The file is written before the lock is taken, as that can last seconds.
bool hr_sqlite_publish(hr_store *store, const int64_t *step, const void *weights, size_t size,
                       hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_weights_version version;
    if (!read_version(self, &version, err))
        return false;
    version.step = step ? *step : version.step;
    if (!hr_weights_file_write(self->folder.text, version, weights, size, err))
        return hr_sql_note_errno(&self->sql);
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
              name_weights(&self->sql, version.step, err);
    if (!hr_sql_end(&self->sql, ok, err))
        return false;
    hr_weights_file_sweep(self->folder.text, version);
    return true;
}

static bool advance(hr_sql *sql, const hr_step_commit *commit, hr_error *err) {
    hr_sql_value fates[] = {HR_SQL_INT(commit->skipped ? HR_FATE_FAILED : HR_FATE_TRAINED),
                            HR_SQL_INT(commit->step), HR_SQL_INT(HR_STAGE_TAKEN)};
    hr_sql_value run[] = {HR_SQL_INT(commit->step), HR_SQL_REAL(commit->busy_s),
                          HR_SQL_REAL(commit->wall_s)};
    return hr_sql_run(
               sql,
               "UPDATE groups SET stage = ? WHERE fate_step = ? AND fate_step > 0 AND stage = ?",
               fates, err) &&
           hr_sql_run(sql, "UPDATE run SET step = ?, busy_s = busy_s + ?, wall_s = wall_s + ?", run,
                      err) &&
           (commit->weights_follow ||
            hr_sql_run(sql, "UPDATE run SET published_step = step", NULL, err));
}

// Not synced: a resume undoes every commit after the last checkpoint anyway.
bool hr_sqlite_commit(hr_store *store, const hr_step_commit *commit, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
              (commit->step == queue.now.step + 1 ||
               hr_fail(err, "cannot commit step %" PRId64 ": the next step of %s is %" PRId64,
                       commit->step, self->folder.text, queue.now.step + 1)) &&
              advance(&self->sql, commit, err);
    return hr_sql_end(&self->sql, ok, err);
}

static bool set_stage(hr_sql *sql, int64_t id, int stage, int64_t fate_step, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_INT(stage), HR_SQL_INT(fate_step), HR_SQL_INT(id)};
    // A damaged index can list a group as ready that is not, and would do so for ever.
    return hr_sql_run(sql, "UPDATE groups SET stage = ?, fate_step = ? WHERE id = ? AND stage = 0",
                      values, err) &&
           (sqlite3_changes(sql->db) == 1 ||
            hr_sql_fail_damaged(sql, "its index of ready groups is wrong", err));
}

// Reads the oldest `batch` ready groups that are not stale, or as many as there are.
static bool read_oldest(hr_sql *sql, int64_t least_version, int64_t batch, hr_stored_group *groups,
                        int64_t *count, hr_error *err) {
    sqlite3_stmt *row;
    bool ok = hr_sql_first(sql,
                           HR_SQLITE_SELECT_GROUPS
                           "WHERE stage = 0 AND oldest_version >= ? ORDER BY oldest_version, id",
                           &HR_SQL_INT(least_version), &row, err);
    for (*count = 0; ok && row; ok = hr_sql_next(sql, &row, err)) {
        if (!hr_sqlite_read_group(sql, row, &groups[*count], err))
            return false;
        if (++*count == batch)
            break;
    }
    return ok;
}

typedef struct {
    int64_t batch, max_staleness;
    hr_stored_group *groups;
    int64_t count;         // that were read
    bool has_work, damage; // the second: among those
} taking;

// Needs no write lock, as only the learner changes a ready group. One that waits asks all the time.
static bool look(hr_sqlite_store *self, taking *take, hr_error *err) {
    hr_sql *sql = &self->sql;
    hr_store_queue queue = {0};
    sqlite3_stmt *stale = NULL;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_READ, &queue, err) &&
              (queue.taken == 0 || hr_fail(err, "commit the last batch before taking another"));
    int64_t least_version = queue.now.step - take->max_staleness;
    ok = ok && hr_sql_first(sql, "SELECT 1 FROM groups WHERE stage = 0 AND oldest_version < ?",
                            &HR_SQL_INT(least_version), &stale, err);
    take->has_work = stale || queue.ready >= take->batch || take->damage;
    ok = ok && (!take->has_work ||
                read_oldest(sql, least_version, take->batch, take->groups, &take->count, err));
    take->damage = false;
    for (int64_t i = 0; ok && take->has_work && i < take->count; i++)
        take->damage |= take->groups[i].damaged;
    return hr_sql_end(sql, ok, err);
}

static bool retire_stale(hr_sql *sql, int64_t step, int64_t max_staleness, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_INT(HR_FATE_STALE), HR_SQL_INT(step + 1),
                             HR_SQL_INT(step - max_staleness)};
    return hr_sql_run(
        sql, "UPDATE groups SET stage = ?, fate_step = ? WHERE stage = 0 AND oldest_version < ?",
        values, err);
}

static bool settle(hr_sqlite_store *self, const taking *take, hr_error *err) {
    hr_sql *sql = &self->sql;
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
              retire_stale(sql, queue.now.step, take->max_staleness, err);
    for (int64_t i = 0; ok && i < take->count; i++) {
        int64_t id = take->groups[i].header.id;
        // No rollback mends a record, so this fate belongs to no step.
        if (take->groups[i].damaged)
            ok = set_stage(sql, id, HR_FATE_FAILED, 0, err);
        else if (!take->damage && take->count == take->batch)
            ok = set_stage(sql, id, HR_STAGE_TAKEN, queue.now.step + 1, err);
    }
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_take(hr_store *store, int64_t batch, int64_t max_staleness, hr_stored_group *groups,
                    bool *taken, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    taking take = {.batch = batch, .max_staleness = max_staleness, .groups = groups};
    do {
        if (!look(self, &take, err) || (take.has_work && !settle(self, &take, err)))
            return false;
    } while (take.damage);
    *taken = take.has_work && take.count == batch;
    return true;
}

bool hr_sqlite_set_state(hr_store *store, hr_run_state state, const char *reason, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_sql_value values[] = {HR_SQL_INT(state), HR_SQL_TEXT(reason)};
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE_SYNCED, &queue, err) &&
              hr_sql_run(&self->sql, "UPDATE run SET state = ?, reason = ?", values, err);
    return hr_sql_end(&self->sql, ok, err);
}

bool hr_sqlite_drop_weights(hr_store *store, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE_SYNCED, &queue, err) &&
              hr_sql_run(&self->sql, "UPDATE run SET weights_step = NULL", NULL, err);
    if (!hr_sql_end(&self->sql, ok, err))
        return false;
    hr_weights_file_sweep_all(self->folder.text, store->epoch);
    return true;
}
