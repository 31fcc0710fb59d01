#include "store/sqlite.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <math.h>
#include <stdio.h>

static bool read_header(hr_sql *sql, sqlite3_stmt *row, hr_stored_group *group, hr_error *err) {
    int64_t verdict = sqlite3_column_int64(row, 3), stage = sqlite3_column_int64(row, 10);
    if (verdict < 0 || verdict > HR_VERDICT_FAILED || stage < 0 || stage >= HR_STAGE_COUNT)
        return hr_sql_fail_damaged(sql, "a group has an unknown fate", err);
    group->header = (hr_group_header){
        .id = sqlite3_column_int64(row, 0),
        .episodes = sqlite3_column_int64(row, 1),
        .failed = sqlite3_column_int64(row, 2),
        .verdict = (hr_verdict)verdict,
        .oldest_version = sqlite3_column_int64(row, 4),
        .reward_sum = sqlite3_column_double(row, 5),
        .lowest_reward = sqlite3_column_double(row, 12),
        .highest_reward = sqlite3_column_double(row, 13),
        .successes = sqlite3_column_int64(row, 6),
        .judged = sqlite3_column_int64(row, 7),
        .cut = sqlite3_column_int64(row, 8),
        .sampled_tokens = sqlite3_column_int64(row, 9),
    };
    group->fate = stage == HR_STAGE_TAKEN ? HR_FATE_WAITING : (hr_fate)stage;
    group->trained_step = stage == HR_FATE_TRAINED ? sqlite3_column_int64(row, 11) : 0;
    return true;
}

bool hr_sqlite_read_group(hr_sql *sql, sqlite3_stmt *row, hr_stored_group *group, hr_error *err) {
    if (!read_header(sql, row, group, err))
        return false;
    const void *record = sqlite3_column_blob(row, 15);
    if (!record && sqlite3_errcode(sql->db) == SQLITE_NOMEM)
        return hr_no_memory(err);
    size_t size = (size_t)sqlite3_column_bytes(row, 15);
    group->damaged = (uint64_t)sqlite3_column_int64(row, 14) !=
                     hr_store_checksum(group->header.id, record, size);
    hr_buf_truncate(&group->record, 0);
    hr_buf_append(&group->record, record, size);
    return hr_buf_check(&group->record, err);
}

bool hr_sqlite_read_queue(hr_sql *sql, double time, hr_store_queue *queue, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_REAL(time), HR_SQL_INT(HR_FATE_WAITING),
                             HR_SQL_INT(HR_STAGE_TAKEN)};
    sqlite3_stmt *row;
    if (!hr_sql_one(sql,
                    "SELECT epoch, step, (SELECT count(*) FROM claims WHERE expires > ?),"
                    " (SELECT groups FROM tallies WHERE stage = ?),"
                    " (SELECT groups FROM tallies WHERE stage = ?) FROM run",
                    values, &row, err))
        return false;
    *queue = (hr_store_queue){
        .now = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)},
        .claimed = sqlite3_column_int64(row, 2),
        .ready = sqlite3_column_int64(row, 3),
        .taken = sqlite3_column_int64(row, 4),
    };
    return true;
}

static double real_or_nan(sqlite3_stmt *row, int column) {
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}

static bool read_run(hr_sql *sql, hr_store_summary *summary, hr_error *err) {
    hr_store_queue queue;
    sqlite3_stmt *row;
    if (!hr_sqlite_read_queue(sql, hr_wall_time(), &queue, err) ||
        !hr_sql_one(sql,
                    "SELECT state, reason, produced, lowest_mean, highest_mean, busy_s, wall_s,"
                    " trimmed, trimmed_step, (SELECT max(id) FROM claims)"
                    " FROM run",
                    NULL, &row, err))
        return false;
    int64_t state = sqlite3_column_int64(row, 0);
    const char *reason = (const char *)sqlite3_column_text(row, 1);
    if (state < 0 || state > HR_RUN_FAILED)
        return hr_sql_fail_damaged(sql, "the run has an unknown state", err);
    summary->epoch = queue.now.epoch;
    summary->step = queue.now.step;
    summary->claimed = queue.claimed;
    summary->ready = queue.ready;
    summary->taken = queue.taken;
    summary->state = (hr_run_state)state;
    snprintf(summary->reason, sizeof summary->reason, "%s", reason ? reason : "");
    summary->ledger.produced = sqlite3_column_int64(row, 2);
    summary->lowest_mean = real_or_nan(row, 3);
    summary->highest_mean = real_or_nan(row, 4);
    summary->busy_s = sqlite3_column_double(row, 5);
    summary->wall_s = sqlite3_column_double(row, 6);
    summary->trimmed = sqlite3_column_int64(row, 7);
    summary->trimmed_step = sqlite3_column_int64(row, 8);
    summary->next_id = sqlite3_column_int64(row, 9);
    return true;
}

// `produced` is counted apart from the tallies, so comparing them is a real check.
static bool read_ledger(hr_sql *sql, hr_ledger *ledger, hr_error *err) {
    int64_t *const accounts[HR_STAGE_COUNT] = {
        [HR_FATE_WAITING] = &ledger->waiting, [HR_FATE_TRAINED] = &ledger->trained,
        [HR_FATE_STALE] = &ledger->stale,     [HR_FATE_NO_SIGNAL] = &ledger->no_signal,
        [HR_FATE_FAILED] = &ledger->failed,   [HR_STAGE_TAKEN] = &ledger->waiting,
    };
    int64_t left = ledger->produced;
    for (int stage = 0; stage < HR_STAGE_COUNT; stage++) {
        sqlite3_stmt *row;
        if (!hr_sql_one(sql, "SELECT scored, failed FROM tallies WHERE stage = ?",
                        &HR_SQL_INT(stage), &row, err))
            return false;
        int64_t scored = sqlite3_column_int64(row, 0), failed = sqlite3_column_int64(row, 1);
        if (scored < 0 || failed < 0 || scored > left || failed > left - scored)
            return hr_sql_fail_damaged(sql, "its ledger does not balance", err);
        *accounts[stage] += scored;
        ledger->failed += failed;
        left -= scored + failed;
    }
    return left == 0 || hr_sql_fail_damaged(sql, "its ledger does not balance", err);
}

static bool read_sums(hr_sql *sql, bool streak, hr_group_sums *sums, hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql,
                    "SELECT groups, usable, scored, successes, judged, cut, sampled_tokens,"
                    " reward_sum FROM sums WHERE streak = ?",
                    &HR_SQL_INT(streak), &row, err))
        return false;
    *sums = (hr_group_sums){
        .groups = sqlite3_column_int64(row, 0),
        .usable = sqlite3_column_int64(row, 1),
        .scored = sqlite3_column_int64(row, 2),
        .successes = sqlite3_column_int64(row, 3),
        .judged = sqlite3_column_int64(row, 4),
        .cut = sqlite3_column_int64(row, 5),
        .sampled_tokens = sqlite3_column_int64(row, 6),
        .reward_sum = sqlite3_column_double(row, 7),
    };
    return true;
}

static bool read_named(hr_sql *sql, hr_named_sums *named, hr_error *err) {
    sqlite3_stmt *row;
    bool ok = hr_sql_first(sql, "SELECT name, sum, count FROM named_sums ORDER BY name LIMIT ?",
                           &HR_SQL_INT(HR_MAX_NAMES), &row, err);
    while (ok && row) {
        const char *name = (const char *)sqlite3_column_text(row, 0);
        size_t size = (size_t)sqlite3_column_bytes(row, 0);
        if (!name || size > HR_MAX_NAME_BYTES || hr_utf8_valid_prefix(name, size) != size)
            return hr_sql_fail_damaged(sql, "a sum has no proper name", err);
        ok = hr_named_sums_add(named, name, sqlite3_column_double(row, 1),
                               sqlite3_column_int64(row, 2), err) &&
             hr_sql_next(sql, &row, err);
    }
    return ok;
}

bool hr_sqlite_summarize(hr_store *store, hr_store_summary *summary, hr_named_sums *named,
                         hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && read_run(sql, summary, err) &&
              read_ledger(sql, &summary->ledger, err) &&
              read_sums(sql, false, &summary->delivered, err) &&
              read_sums(sql, true, &summary->streak, err) &&
              (!named || read_named(sql, named, err));
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                    hr_error *err) {
    return hr_sqlite_scan_with(store, HR_SQLITE_SELECT_GROUPS "WHERE id >= ? ORDER BY id LIMIT 1",
                               &HR_SQL_INT(from), from, group, found, err);
}

bool hr_sqlite_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                    hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    sqlite3_stmt *row = NULL;
    bool ok =
        hr_sql_begin(sql, HR_SQL_READ, err) &&
        hr_sql_first(sql, HR_SQLITE_SELECT_HEADERS " FROM groups WHERE id < ? ORDER BY id DESC",
                     &HR_SQL_INT(before), &row, err);
    while (ok && row && *count < HR_MOST_LISTED) {
        hr_stored_group *group = &groups[(*count)++];
        ok = read_header(sql, row, group, err) &&
             (group->header.id < before ||
              hr_sql_fail_damaged(sql, "its groups are out of order", err)) &&
             hr_sql_next(sql, &row, err);
        before = group->header.id;
    }
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_scan_with(hr_store *store, const char *query, const hr_sql_value *values,
                         int64_t from, hr_stored_group *group, bool *found, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    sqlite3_stmt *row = NULL;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && hr_sql_first(sql, query, values, &row, err) &&
              (!row || hr_sqlite_read_group(sql, row, group, err));
    // A damaged table can answer out of order, which would make a scan go round for ever.
    if (ok && row && (group->header.id < from || group->header.id == INT64_MAX))
        ok = hr_sql_fail_damaged(sql, "its groups are out of order", err);
    ok = hr_sql_end(sql, ok, err);
    *found = ok && row;
    return ok;
}
