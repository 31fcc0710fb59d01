// Claims, and the line of the workers who wait for one.
#include "store/sqlite.h"

#include "base/clock.h"

// A place in the line lasts this much longer than it must, and is renewed no more often.
static const double line_slack_s = 0.5;

typedef struct {
    int64_t ahead;
    double expires; // 0 for a caller who is not in the line
} standing;

static bool find_in_line(hr_sql *sql, uint64_t worker, double time, standing *found,
                         hr_error *err) {
    sqlite3_stmt *row;
    bool ok = hr_sql_first(sql, "SELECT worker, expires FROM line WHERE expires > ? ORDER BY place",
                           &HR_SQL_REAL(time), &row, err);
    while (ok && row && (uint64_t)sqlite3_column_int64(row, 0) != worker) {
        found->ahead++;
        ok = hr_sql_next(sql, &row, err);
    }
    if (ok && row)
        found->expires = sqlite3_column_double(row, 1);
    return ok;
}

// Sets *lags if the ceiling would let the caller through with the published weights.
static bool check_lag(hr_sql *sql, const hr_store_queue *queue, hr_claim_request request,
                      bool *lags, hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql,
                    "SELECT published_step FROM run WHERE weights_step NOT NULL"
                    " UNION ALL SELECT 0",
                    NULL, &row, err))
        return false;
    request.weights.step = sqlite3_column_int64(row, 0);
    *lags = hr_store_admit(queue, &request) != HR_CLAIM_CEILING;
    return true;
}

typedef struct {
    double time;
    hr_claim_answer answer;
    bool in_line, waits; // the second: it must join the line, or renew its place
} decision;

static bool decide(hr_sql *sql, const hr_claim_request *request, decision *out, hr_error *err) {
    double time = hr_wall_time();
    hr_store_queue queue;
    standing place = {0};
    if (!hr_sqlite_read_queue(sql, time, &queue, err) ||
        !find_in_line(sql, request->worker, time, &place, err))
        return false;
    queue.claimed += place.ahead;
    hr_claim_answer answer = hr_store_admit(&queue, request);
    bool due = request->worker && place.expires < time + HR_LINE_SECONDS, lags = false;
    if (due && answer == HR_CLAIM_CEILING && !check_lag(sql, &queue, *request, &lags, err))
        return false;
    bool refused = answer == HR_CLAIM_CEILING || answer == HR_CLAIM_LEAD;
    *out = (decision){time, answer, place.expires > 0, due && refused && !lags};
    return true;
}

static bool wait_in_line(hr_sql *sql, uint64_t worker, const decision *made, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_REAL(made->time + HR_LINE_SECONDS + line_slack_s),
                             HR_SQL_INT((int64_t)worker)};
    if (made->in_line)
        return hr_sql_run(sql, "UPDATE line SET expires = ? WHERE worker = ?", values, err);
    return hr_sql_run(sql, "DELETE FROM line WHERE expires <= ?", &HR_SQL_REAL(made->time), err) &&
           hr_sql_run(sql, "INSERT INTO line (expires, worker) VALUES (?, ?)", values, err);
}

static bool grant(hr_sql *sql, const hr_claim_request *request, const decision *made, int64_t *id,
                  hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql,
                    "SELECT id, id = (SELECT max(id) FROM claims) FROM claims WHERE expires <= ?"
                    " ORDER BY id",
                    &HR_SQL_REAL(made->time), &row, err))
        return false;
    *id = sqlite3_column_int64(row, 0);
    bool is_new = sqlite3_column_int(row, 1);
    hr_sql_value values[] = {HR_SQL_INT(*id), HR_SQL_REAL(made->time + request->ttl_s)};
    return hr_sql_run(sql, "UPDATE claims SET expires = ?2 WHERE id = ?1", values, err) &&
           (!is_new || hr_sql_run(sql, "INSERT INTO claims VALUES (? + 1, 0)", values, err)) &&
           (!made->in_line || hr_sql_run(sql, "DELETE FROM line WHERE worker = ?",
                                         &HR_SQL_INT((int64_t)request->worker), err));
}

static bool claim_under_lock(hr_sql *sql, const hr_claim_request *request, decision *made,
                             int64_t *id, hr_error *err) {
    bool ok = hr_sql_begin(sql, HR_SQL_WRITE, err) && decide(sql, request, made, err) &&
              (made->answer != HR_CLAIM_GRANTED || grant(sql, request, made, id, err)) &&
              (!made->waits || wait_in_line(sql, request->worker, made, err));
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_claim(hr_store *store, const hr_claim_request *request, hr_claim *claim,
                     hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_sql *sql = &self->sql;
    decision made = {0};
    // After a grant a worker writes in either case: it claims again, or it joins the line.
    bool writes = request->worker && self->was_granted;
    self->was_granted = false;
    if (!writes) {
        bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && decide(sql, request, &made, err);
        if (!hr_sql_end(sql, ok, err))
            return false;
        writes = made.answer == HR_CLAIM_GRANTED || made.waits;
    }
    int64_t id = -1;
    if (writes && !claim_under_lock(sql, request, &made, &id, err))
        return false;
    *claim = (hr_claim){made.answer, id};
    self->was_granted = made.answer == HR_CLAIM_GRANTED;
    return true;
}

bool hr_sqlite_renew(hr_store *store, const int64_t *ids, size_t count, double ttl_s,
                     hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    bool ok = hr_sql_begin(sql, HR_SQL_WRITE, err);
    double time = hr_wall_time();
    for (size_t i = 0; ok && i < count; i++) {
        hr_sql_value values[] = {HR_SQL_REAL(time + ttl_s), HR_SQL_INT(ids[i]), HR_SQL_REAL(time)};
        ok = hr_sql_run(sql, "UPDATE claims SET expires = ? WHERE id = ? AND expires > ?", values,
                        err);
    }
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_release(hr_store *store, int64_t id, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    bool ok = hr_sql_begin(sql, HR_SQL_WRITE, err) &&
              hr_sql_run(sql, "UPDATE claims SET expires = 0 WHERE id = ?", &HR_SQL_INT(id), err);
    return hr_sql_end(sql, ok, err);
}
