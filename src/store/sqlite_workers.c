// Workers' reports, the learner's lease and the manifest.
#include "store/sqlite.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool add_worker(hr_sql *sql, const hr_sql_value *values, hr_error *err) {
    return hr_sql_run(sql,
                      "DELETE FROM workers WHERE arrival IN (SELECT arrival FROM workers"
                      " ORDER BY seen, arrival LIMIT max(0, (SELECT count(*) FROM workers) - ?))",
                      &HR_SQL_INT(HR_MAX_WORKERS - 1), err) &&
           hr_sql_run(
               sql,
               "INSERT INTO workers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               values, err);
}

bool hr_sqlite_report(hr_store *store, const hr_worker *worker, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    bool ok = hr_sql_begin(sql, HR_SQL_WRITE, err);
    hr_sql_value values[] = {
        HR_SQL_INT((int64_t)worker->id),   HR_SQL_TEXT(worker->name),
        HR_SQL_INT(worker->role),          HR_SQL_INT(worker->ranks),
        HR_SQL_INT(worker->version.epoch), HR_SQL_INT(worker->version.step),
        HR_SQL_INT(worker->done),          HR_SQL_REAL(worker->rate),
        HR_SQL_INT(worker->left),          HR_SQL_REAL(hr_wall_time()),
        HR_SQL_REAL(worker->load.busy),    HR_SQL_REAL(worker->load.generating),
        HR_SQL_REAL(worker->load.waiting), HR_SQL_REAL(worker->load.held),
        HR_SQL_REAL(worker->load.full),
    };
    ok = ok &&
         hr_sql_run(
             sql,
             "UPDATE workers SET (name, role, ranks, epoch, step, done, rate, has_left, seen,"
             " busy, generating, waiting, held, no_room)"
             " = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15) WHERE id = ?1",
             values, err) &&
         (sqlite3_changes(sql->db) > 0 || add_worker(sql, values, err)) &&
         (!worker->left || hr_sql_run(sql, "DELETE FROM line WHERE worker = ?", values, err));
    return hr_sql_end(sql, ok, err);
}

static bool read_worker(hr_sql *sql, sqlite3_stmt *row, hr_worker *worker, hr_error *err) {
    const char *name = (const char *)sqlite3_column_text(row, 1);
    size_t size = (size_t)sqlite3_column_bytes(row, 1);
    int64_t role = sqlite3_column_int64(row, 2);
    if (!name || size >= sizeof worker->name || hr_utf8_valid_prefix(name, size) != size ||
        role < 0 || role > HR_ROLE_STANDBY)
        return hr_sql_fail_damaged(sql, "a worker has no proper name or role", err);
    *worker = (hr_worker){
        .id = (uint64_t)sqlite3_column_int64(row, 0),
        .role = (hr_role)role,
        .ranks = sqlite3_column_int64(row, 3),
        .version = {sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)},
        .done = sqlite3_column_int64(row, 6),
        .rate = sqlite3_column_double(row, 7),
        .load = {sqlite3_column_double(row, 10), sqlite3_column_double(row, 11),
                 sqlite3_column_double(row, 12), sqlite3_column_double(row, 13),
                 sqlite3_column_double(row, 14)},
        .left = sqlite3_column_int64(row, 8) != 0,
        .silent_s = fmax(0, hr_wall_time() - sqlite3_column_double(row, 9)),
    };
    memcpy(worker->name, name, size + 1);
    return true;
}

bool hr_sqlite_list_workers(hr_store *store, hr_worker **workers, size_t *count, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    hr_worker *list = NULL;
    size_t listed = 0, capacity = 0;
    sqlite3_stmt *row = NULL;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) &&
              hr_sql_first(
                  sql,
                  "SELECT id, name, role, ranks, epoch, step, done, rate, has_left, seen,"
                  " busy, generating, waiting, held, no_room FROM workers ORDER BY arrival LIMIT ?",
                  &HR_SQL_INT(HR_MAX_WORKERS), &row, err);
    while (ok && row)
        ok = (hr_grow(&list, &capacity, listed + 1, sizeof *list) || hr_no_memory(err)) &&
             read_worker(sql, row, &list[listed++], err) && hr_sql_next(sql, &row, err);
    if (!hr_sql_end(sql, ok, err)) {
        free(list);
        return false;
    }
    *workers = list;
    *count = listed;
    return true;
}

typedef enum { LEASE_REFUSED, LEASE_KEPT, LEASE_TAKEN_OVER } lease_outcome;

static bool judge_lease(hr_sql *sql, uint64_t worker, double ttl_s, lease_outcome *outcome,
                        hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql, "SELECT worker, expires FROM lease", NULL, &row, err))
        return false;
    if ((uint64_t)sqlite3_column_int64(row, 0) == worker)
        *outcome = LEASE_KEPT;
    else if (ttl_s > 0 && sqlite3_column_double(row, 1) <= hr_wall_time())
        *outcome = LEASE_TAKEN_OVER;
    else
        *outcome = LEASE_REFUSED;
    return true;
}

static bool set_lease(hr_sql *sql, uint64_t worker, double ttl_s, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_INT((int64_t)worker),
                             HR_SQL_REAL(ttl_s > 0 ? hr_wall_time() + ttl_s : 0)};
    return hr_sql_run(sql, "UPDATE lease SET worker = ?, expires = ?", values, err);
}

// A standby asks all the time, so a refusal only reads. Nothing is synced, as a power cut ends
// every learner that could use this store.
bool hr_sqlite_lease(hr_store *store, uint64_t worker, double ttl_s, bool *held, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    lease_outcome outcome = LEASE_REFUSED;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && judge_lease(sql, worker, ttl_s, &outcome, err);
    if (!hr_sql_end(sql, ok, err))
        return false;
    if (outcome == LEASE_REFUSED)
        return true;
    ok = hr_sql_begin(sql, HR_SQL_WRITE, err) && judge_lease(sql, worker, ttl_s, &outcome, err) &&
         (outcome == LEASE_REFUSED || set_lease(sql, worker, ttl_s, err)) &&
         (outcome != LEASE_TAKEN_OVER ||
          hr_sql_run(sql, "UPDATE run SET shut_epoch = epoch", NULL, err));
    ok = hr_sql_end(sql, ok, err);
    *held = ok && outcome != LEASE_REFUSED && ttl_s > 0;
    return ok;
}

bool hr_sqlite_write_manifest(hr_store *store, const char *text, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_store_queue queue;
    bool ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE_SYNCED, &queue, err) &&
              hr_sql_run(&self->sql, "UPDATE manifest SET text = ?", &HR_SQL_TEXT(text), err);
    return hr_sql_end(&self->sql, ok, err);
}

bool hr_sqlite_read_manifest(hr_store *store, hr_buf *text, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    sqlite3_stmt *row = NULL;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) &&
              hr_sql_one(sql, "SELECT text FROM manifest", NULL, &row, err);
    const char *stored = ok ? (const char *)sqlite3_column_text(row, 0) : NULL;
    if (stored)
        hr_buf_puts(text, stored);
    ok = ok && (stored || hr_sql_fail_damaged(sql, "its manifest is gone", err)) &&
         hr_buf_check(text, err);
    return hr_sql_end(sql, ok, err);
}
