// The calls of a learner that keeps a replay window.
#include "store/sqlite.h"

static bool read_backlog(hr_sql *sql, hr_store_backlog *backlog, hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql, "SELECT step, samples FROM run, tallies WHERE stage = 0", NULL, &row, err))
        return false;
    *backlog = (hr_store_backlog){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return true;
}

bool hr_sqlite_read_backlog(hr_store *store, hr_store_backlog *backlog, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && read_backlog(sql, backlog, err);
    return hr_sql_end(sql, ok, err);
}

static bool take_first(hr_sql *sql, int64_t step, int64_t samples, hr_error *err) {
    sqlite3_stmt *row;
    bool ok = hr_sql_first(sql,
                           "SELECT oldest_version, id, sampled_tokens FROM groups WHERE stage = 0"
                           " ORDER BY oldest_version, id",
                           NULL, &row, err);
    while (ok && row && (samples -= sqlite3_column_int64(row, 2)) > 0)
        ok = hr_sql_next(sql, &row, err);
    if (!ok)
        return false;
    if (!row)
        return hr_sql_fail_damaged(sql, "its count of waiting samples is wrong", err);
    hr_sql_value values[] = {HR_SQL_INT(HR_STAGE_TAKEN), HR_SQL_INT(step),
                             HR_SQL_INT(sqlite3_column_int64(row, 0)),
                             HR_SQL_INT(sqlite3_column_int64(row, 1))};
    return hr_sql_run(sql,
                      "UPDATE groups SET stage = ?, fate_step = ?"
                      " WHERE stage = 0 AND (oldest_version, id) <= (?, ?)",
                      values, err);
}

// Only the learner makes the backlog smaller, so it can look before it takes the write lock.
bool hr_sqlite_take_samples(hr_store *store, int64_t samples, bool *taken, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_store_queue queue;
    hr_store_backlog backlog = {0};
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_READ, &queue, err) &&
              (queue.taken == 0 || hr_fail(err, "commit the last batch before taking another")) &&
              read_backlog(&self->sql, &backlog, err);
    if (!hr_sql_end(&self->sql, ok, err))
        return false;
    if (backlog.samples < samples)
        return true;
    ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
         take_first(&self->sql, queue.now.step + 1, samples, err);
    *taken = hr_sql_end(&self->sql, ok, err);
    return *taken;
}

bool hr_sqlite_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                         bool *found, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_INT(step), HR_SQL_INT(from), HR_SQL_INT(HR_FATE_TRAINED),
                             HR_SQL_INT(HR_STAGE_TAKEN)};
    return hr_sqlite_scan_with(store,
                               HR_SQLITE_SELECT_GROUPS "WHERE fate_step = ? AND fate_step > 0"
                                                       " AND id >= ?"
                                                       " AND stage IN (?, ?) ORDER BY id LIMIT 1",
                               values, from, group, found, err);
}

// No rollback mends a record, so this fate belongs to no step.
bool hr_sqlite_fail_group(hr_store *store, int64_t id, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_sql_value values[] = {HR_SQL_INT(HR_FATE_FAILED), HR_SQL_INT(id)};
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
              hr_sql_run(&self->sql, "UPDATE groups SET stage = ?, fate_step = 0 WHERE id = ?",
                         values, err);
    return hr_sql_end(&self->sql, ok, err);
}
